//! A finding's `reproduce` command, and what running it showed.
//!
//! A plan's digest covers the JSON of these types, so the order of their fields must not change.

use serde::{Deserialize, Serialize};

use crate::domain::text::{
    printable::printable, secrets::scanner::Scanner, shorten::shorten, untrusted::Untrusted,
};

/// How many commands of one review are run.
pub const MAX_COMMANDS: usize = 5;
/// The length of the longest command that is run.
pub const MAX_COMMAND_BYTES: usize = 4000;
/// How much is kept of a command that is too long.
const START_BYTES: usize = 200;

/// A shell command that is said to fail because of a defect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reproduction {
    pub command: Untrusted,
    pub result: Shown,
}

/// What became of a command.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shown {
    /// The command is fit to run, and has not run yet.
    Pending,
    /// It fails with the change, and passes on the merge base.
    Reproduced,
    PassesWithTheChange,
    FailsOnBoth,
    /// It gave no exit status of its own with the change.
    UnclearWithTheChange(Unclear),
    /// It fails with the change, and gave no exit status of its own on the merge base.
    UnclearOnTheBase(Unclear),
    NotRun(NotRun),
}

/// Why a command has neither passed nor failed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unclear {
    SetupFailed,
    TimedOut,
    /// The sandbox ran out of memory, disk or processes.
    ReachedALimit,
    /// The image has no shell, or the infrastructure kept failing.
    CouldNotRun,
}

/// Why a command was never started.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotRun {
    TooLong,
    TooMany,
    /// A reader would not see the command that ran.
    Unprintable,
    HadASecret,
    TierRunsNoCode,
    ReviewerMutated,
}

impl Reproduction {
    /// Takes a reviewer's `command`, and finds out whether it is fit to run.
    pub fn of(command: &str) -> Self {
        let command = command.trim().replace("\r\n", "\n");
        let result = if command.len() > MAX_COMMAND_BYTES {
            Shown::NotRun(NotRun::TooLong)
        } else if printable(&command) != command {
            Shown::NotRun(NotRun::Unprintable)
        } else {
            Shown::Pending
        };
        Self {
            command: command.into(),
            result,
        }
    }

    /// Masks the command's secrets, and returns the kind of one. Such a command is not run.
    ///
    /// A command that is too long is shortened here, since a cut could hide a secret from the scan.
    pub fn mask(&mut self, scanner: &Scanner) -> Option<&'static str> {
        let secret = self.command.mask(scanner);
        if self.result == Shown::NotRun(NotRun::TooLong) {
            self.command = shorten(self.command.raw(), START_BYTES).into();
        } else if secret.is_some() {
            self.result = Shown::NotRun(NotRun::HadASecret);
        }
        secret
    }
}

impl Shown {
    /// Returns whether the change makes the command fail, if that was shown either way.
    pub fn reproduced(self) -> Option<bool> {
        match self {
            Self::Reproduced => Some(true),
            Self::PassesWithTheChange => Some(false),
            Self::Pending
            | Self::FailsOnBoth
            | Self::UnclearWithTheChange(_)
            | Self::UnclearOnTheBase(_)
            | Self::NotRun(_) => None,
        }
    }

    /// Says what was shown. The text holds nothing from outside.
    pub fn sentence(self) -> String {
        match self {
            Self::Pending => "Not run.".into(),
            Self::Reproduced => {
                "Reproduced: the command fails with the change, and passes on the merge base."
                    .into()
            }
            Self::PassesWithTheChange => {
                "Not reproduced: the command passes with the change.".into()
            }
            Self::FailsOnBoth => {
                "Inconclusive: the command fails with the change, and on the merge base too.".into()
            }
            Self::UnclearWithTheChange(why) => {
                format!("Inconclusive: with the change, {}.", why.clause())
            }
            Self::UnclearOnTheBase(why) => format!(
                "Inconclusive: the command fails with the change. On the merge base, {}.",
                why.clause()
            ),
            Self::NotRun(why) => format!("Not run: {}.", why.clause()),
        }
    }
}

impl Unclear {
    fn clause(self) -> &'static str {
        match self {
            Self::SetupFailed => "`setup` failed, so the command did not run",
            Self::TimedOut => "the command ran out of time",
            Self::ReachedALimit => "the command reached a limit of its sandbox",
            Self::CouldNotRun => "Cordon could not run the command",
        }
    }
}

impl NotRun {
    fn clause(self) -> String {
        match self {
            Self::TooLong => format!("the command is longer than {MAX_COMMAND_BYTES} bytes"),
            Self::TooMany => format!("Cordon runs only {MAX_COMMANDS} commands of a review"),
            Self::Unprintable => "the command has characters that a reader cannot see".into(),
            Self::HadASecret => "the command had a secret, which is now masked".into(),
            Self::TierRunsNoCode => "tier 0 runs no code".into(),
            Self::ReviewerMutated => "the reviewer changed files".into(),
        }
    }
}
