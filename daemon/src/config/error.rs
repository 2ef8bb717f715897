//! Describes what is wrong with a config: where each problem is, its cause and its remedy.
//!
//! No message quotes a value or a line of the file, since that may be a secret in the wrong place.

use std::{
    fmt,
    path::{Path, PathBuf},
};

/// Every problem that was found in a config file, in the order of their lines.
///
/// Each problem is displayed as two lines: `FILE:LINE: KEY: CAUSE`, and then the remedy.
#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    file: PathBuf,
    problems: Vec<Problem>,
}

/// A fault, and the place in the file that has it.
#[derive(Debug, PartialEq)]
pub(super) struct Problem {
    pub place: Place,
    fault: Fault,
}

/// A position in the config file.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Place {
    /// Lines count from 1. Line 0 stands for the whole file.
    pub line: usize,
    /// The key's dotted path, such as `repo.sandbox.image`. It is empty if no key is at fault.
    pub key: String,
}

/// What is wrong with a value, and what the operator can do about it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{cause}. {remedy}")]
pub struct Fault {
    cause: String,
    remedy: String,
}

impl ConfigError {
    /// Makes an error from problems in any order. Problems on the same line keep their order.
    pub(super) fn new(file: &Path, mut problems: Vec<Problem>) -> Self {
        problems.sort_by_key(|problem| problem.place.line);
        Self {
            file: file.to_owned(),
            problems,
        }
    }

    /// Makes an error that belongs to no line, such as a file that cannot be read.
    pub(super) fn of_whole_file(file: &Path, fault: Fault) -> Self {
        Self::new(file, vec![fault.at(&Place::default())])
    }

    /// Returns an error if there is any problem.
    pub(super) fn fail_on_any(file: &Path, problems: Vec<Problem>) -> Result<(), Self> {
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Self::new(file, problems))
        }
    }

    /// Adds more problems, each at the position that its line gives it.
    pub(super) fn with(mut self, more: Vec<Problem>) -> Self {
        self.problems.extend(more);
        Self::new(&self.file, self.problems)
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Problem { place, fault }) in self.problems.iter().enumerate() {
            if index > 0 {
                writeln!(f)?;
            }

            write!(f, "{}:", self.file.display())?;
            if place.line > 0 {
                write!(f, "{}:", place.line)?;
            }
            if !place.key.is_empty() {
                write!(f, " {}:", place.key)?;
            }
            write!(f, " {}\n  {}", fault.cause, fault.remedy)?;
        }
        Ok(())
    }
}

impl Place {
    /// Makes a place from a line's number and a key's dotted path.
    pub(super) fn new(line: usize, key: impl Into<String>) -> Self {
        Self {
            line,
            key: key.into(),
        }
    }
}

impl Fault {
    /// Makes a fault. The cause is shown after the key's name, and has no full stop. The remedy is
    /// one or more whole sentences.
    pub(super) fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            remedy: remedy.into(),
        }
    }

    /// Ties the fault to a place in the file, so that it can be reported.
    pub(super) fn at(self, place: &Place) -> Problem {
        Problem {
            place: place.clone(),
            fault: self,
        }
    }
}
