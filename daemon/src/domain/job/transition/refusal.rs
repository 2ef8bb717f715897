//! Why an event cannot happen to a job.

use crate::domain::job::state::{Reason, State};

/// The reason that `transition` refused an event. Each message follows "cannot approve job 7: ".
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("it is {0}")]
    WrongState(State),
    #[error("it has no plan")]
    NoPlan,
    #[error("its plan only answers, and changes no file")]
    OnlyAnswers,
    #[error("that is not its current plan")]
    OtherPlan,
    #[error("it needs attention ({0}), so an approval must give a reason to override that")]
    NeedsOverride(Reason),
    #[error("nothing about it needs an override")]
    NothingToOverride,
    #[error("it has written to the forge, or may have")]
    HasPublished,
    #[error("it was not denied that destination")]
    NotAsked,
    #[error("that gives the plan that it has already")]
    Unchanged,
    #[error("its question has been approved already")]
    HasAsked,
    #[error("no such request is waiting")]
    NotHeld,
    #[error("it has no changes to go on from, or they are stale or touched a boundary")]
    NothingToContinue,
}
