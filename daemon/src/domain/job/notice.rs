//! The writes to a forge that end no job. Apart from an approved question, their text is fixed.

use strum::{Display, EnumString};

use super::{
    progress::Progress,
    state::{Outcome, State},
};
use crate::domain::{
    ids::JobId,
    plan::{action::Action, marker::MARKER},
};

/// Something that Cordon tells people on the forge, outside the publishing of a job's plan.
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
    /// The pull request has come to conflict with its base.
    Conflicts,
    /// Reopens the issue.
    Reopen,
    /// Says why the issue was reopened.
    Reopened,
    /// A worker's question that has been approved. It is stored with its write.
    Question,
    /// The reaction or the reply to somebody's command. It is stored with its write.
    Response,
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

    /// Returns the write that gives the notice on issue or pull request `number`, if that is fixed.
    ///
    /// `id` tells the notice from the installation's other notices.
    pub fn action(self, job: JobId, number: u64, installation: &str, id: u64) -> Option<Action> {
        let text = match self {
            Self::Question | Self::Response => return None,
            Self::Reopen => return Some(Action::ReopenIssue { number }),
            Self::Conflicts => {
                "sees that this pull request conflicts with its base. A comment `/cordon rebase` \
                 brings it up to date"
            }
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
        Some(Action::Comment { number, body })
    }
}
