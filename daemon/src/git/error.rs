//! The ways in which a git command fails, and what git's messages say about the cause.

use std::{io, time::Duration};

use crate::domain::text::shorten::shorten;

/// A failure to run git, or to use what it printed. A `&'static str` names git's subcommand.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    /// Git ran, and ended with a status that the caller does not accept.
    #[error("git {verb} failed: {message}")]
    Failed {
        /// The subcommand, such as `fetch`.
        verb: &'static str,
        /// The exit status, or `None` if a signal ended git.
        status: Option<i32>,
        /// Git's standard error on one line, with secrets masked.
        message: String,
    },
    /// Git was stopped at its deadline.
    #[error("git {verb} took more than {deadline:?}")]
    TimedOut {
        /// The subcommand, such as `fetch`.
        verb: &'static str,
        /// How long git was allowed to run.
        deadline: Duration,
    },
    /// Git's output did not have the expected form.
    #[error("git {0} printed something that Cordon cannot read")]
    Unreadable(&'static str),
    /// The repository uses the SHA-256 object format.
    #[error("the repository has SHA-256 object ids, which Cordon does not support")]
    Sha256,
    /// Git was stopped because its output passed the caller's limit.
    #[error("git {0} gives more than {1}, which is the most that Cordon takes")]
    TooMuchOutput(&'static str, bytesize::ByteSize),
    /// The program could not be started.
    #[error("cannot run git: {0}")]
    NotRun(io::Error),
    /// One of the daemon's own file or pipe operations failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl GitError {
    /// Returns true if a damaged mirror could have caused this error.
    ///
    /// Checking a mirror reads all of it, which is in vain if the network or the disk is at fault.
    pub fn may_be_from_a_damaged_mirror(&self) -> bool {
        const OTHER_CAUSES: [&str; 5] = [
            "unable to access",
            "could not read Username",
            "RPC failed",
            "early EOF",
            "No space left",
        ];
        matches!(self, Self::Failed { .. }) && !self.says_any(&OTHER_CAUSES)
    }

    /// Returns true if the data is at fault, so that the command would fail on a healthy host too.
    ///
    /// The answer holds only for a command that uses no network.
    pub fn is_about_the_data(&self) -> bool {
        const HOST_FAULTS: [&str; 6] = [
            "No space left",
            "quota exceeded",
            "Input/output error",
            "Read-only file system",
            "Too many open",
            "Cannot allocate memory",
        ];
        match self {
            Self::Failed { status, .. } => status.is_some() && !self.says_any(&HOST_FAULTS),
            Self::Io(error) => error.kind() == io::ErrorKind::InvalidFilename,
            Self::TimedOut { .. }
            | Self::Unreadable(_)
            | Self::Sha256
            | Self::TooMuchOutput(..)
            | Self::NotRun(_) => false,
        }
    }

    /// Returns true if git found no repository at a remote's path.
    pub fn is_not_a_repository(&self) -> bool {
        self.says("does not appear to be")
    }

    /// Returns true if a fetch of one commit failed because the remote does not have the commit.
    pub fn is_missing_commit(&self) -> bool {
        self.says_any(&["not our ref", "unadvertised object"])
    }

    /// Returns true if git ran and its message contains `words`.
    pub(super) fn says(&self, words: &str) -> bool {
        matches!(self, Self::Failed { message, .. } if message.contains(words))
    }

    fn says_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|words| self.says(words))
    }
}

/// Puts git's standard error on one line, without its hints.
///
/// A long message loses its middle, because the reason that git gave up is at the end.
pub(super) fn one_line(stderr: &[u8]) -> String {
    const KEPT_AT_EACH_END: usize = 500;

    let stderr = String::from_utf8_lossy(stderr);
    let lines: Vec<_> = stderr
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with("hint:"))
        .collect();
    let text = lines.join(" ");

    let head_end = KEPT_AT_EACH_END.min(text.len());
    let tail_start = text.len().saturating_sub(KEPT_AT_EACH_END).max(head_end);
    let (head, tail) = text.split_at(text.ceil_char_boundary(tail_start));
    shorten(head, KEPT_AT_EACH_END) + tail
}
