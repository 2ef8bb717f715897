//! The writes to a forge that are in no plan. Their text is fixed, and has no outside word.

use strum::{Display, EnumString};

use super::{
    progress::Progress,
    state::{Outcome, State},
};
use crate::domain::{
    ids::JobId,
    plan::{action::Action, marker::MARKER},
};

/// Something that Cordon tells people on the forge about a job, with no approval.
#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Notice {
    /// Cordon has made a job of the request.
    Taken,
    /// Every attempt failed.
    Failed,
    /// An operator threw the job away.
    Discarded,
    /// The worker changed nothing.
    NoChange,
    /// The pull request has had all the revisions that the config allows.
    RoundsUsed,
    /// Reopens the issue. This is the only notice that is not a comment.
    Reopen,
    /// Says why the issue was reopened.
    Reopened,
}

impl Notice {
    /// Returns the notice for a job that has just come to its state, if that state has one.
    pub fn of(progress: &Progress) -> Option<Self> {
        match (progress.state, progress.outcome) {
            (State::Failed, _) => Some(Self::Failed),
            (State::Discarded, _) => Some(Self::Discarded),
            (State::Done, Some(Outcome::NoChange)) => Some(Self::NoChange),
            _ => None,
        }
    }

    /// Returns the write that gives the notice on issue or pull request `number`.
    ///
    /// `id` tells the notice from the installation's other notices.
    pub fn action(self, job: JobId, number: u64, installation: &str, id: u64) -> Action {
        let text = match self {
            Self::Reopen => return Action::ReopenIssue { number },
            Self::Taken => "has taken this on",
            Self::Failed => "could not finish this. Its operator can see why, and can try again",
            Self::Discarded => "has stopped work on this, since its operator discarded the job",
            Self::NoChange => "ran a coding agent on this, which changed nothing",
            Self::RoundsUsed => "has made as many revisions of this pull request as it may",
            Self::Reopened => {
                "reopened this issue, since its pull request was closed without being merged"
            }
        };

        let marker = format!("{MARKER}notice:{installation}:{id} -->");
        let body = format!("Cordon {text} (job {job}).\n\n{marker}");
        Action::Comment { number, body }
    }
}
