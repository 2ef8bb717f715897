//! The writes that are in no plan. Each is fixed here, and holds no outside word.

use strum::{Display, EnumString};

use super::{Outcome, Progress, State};
use crate::domain::{
    ids::JobId,
    plan::{Action, MARKER},
};

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Notice {
    Taken,
    Failed,
    Discarded,
    NoChange,
    RoundsUsed,
    /// The one that is no comment.
    Reopen,
    Reopened,
}

impl Notice {
    /// For a job that has just come to this state.
    pub fn of(progress: &Progress) -> Option<Self> {
        match (progress.state, progress.outcome) {
            (State::Failed, _) => Some(Self::Failed),
            (State::Discarded, _) => Some(Self::Discarded),
            (State::Done, Some(Outcome::NoChange)) => Some(Self::NoChange),
            _ => None,
        }
    }

    /// `id` tells it from the installation's other notices.
    pub fn action(self, job: JobId, number: u64, (installation, id): (&str, u64)) -> Action {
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
        Action::Comment {
            number,
            body: format!("Cordon {text} (job {job}).\n\n{MARKER}notice:{installation}:{id} -->"),
        }
    }
}
