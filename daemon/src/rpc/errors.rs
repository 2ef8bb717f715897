//! Turns the daemon's errors into gRPC statuses, each with a line that says what to do next.

use std::fmt::Display;

use tonic::Status;

use crate::{
    domain::{ids::JobId, job::transition::Refusal},
    runner::DecisionError,
    store,
};

/// Returns the status for a failure that is not the client's fault.
pub fn internal(error: impl Display) -> Status {
    Status::internal(format!(
        "{error:#}\nCheck the state directory's disk, and read the daemon's log."
    ))
}

impl From<store::Error> for Status {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::NoJob(_) => {
                Self::not_found(format!("{error}\n`cordon jobs` lists them."))
            }
            store::Error::QueueFull(_) => {
                Self::resource_exhausted(format!("{error}\nWait for some to run, or discard some."))
            }
            _ => internal(error),
        }
    }
}

impl From<DecisionError> for Status {
    fn from(error: DecisionError) -> Self {
        match error {
            DecisionError::Invalid(message) => Self::invalid_argument(message),
            DecisionError::NotNow(message) => Self::failed_precondition(message),
            DecisionError::Conflict(message) => Self::aborted(message),
            DecisionError::Store(error) => error.into(),
            DecisionError::Refused {
                job, ref refusal, ..
            } => Self::failed_precondition(format!("{error}\n{}", next_step(job, refusal))),
        }
    }
}

fn next_step(job: JobId, refusal: &Refusal) -> String {
    match refusal {
        Refusal::WrongState(_)
        | Refusal::NoPlan
        | Refusal::NotAsked
        | Refusal::Unchanged
        | Refusal::OnlyAnswers
        | Refusal::HasAsked
        | Refusal::NotHeld => format!("`cordon show {job}` says what can be done."),
        Refusal::NothingToContinue => "Retry it without --continue, to start clean.".into(),
        Refusal::OtherPlan => format!("Read the current one with `cordon show {job}`."),
        Refusal::NeedsOverride(_) => "Add --override REASON.".into(),
        Refusal::NothingToOverride => "Approve it without --override.".into(),
        Refusal::HasPublished => {
            "Approve its plan again if it is unfinished. For another run, make a new job.".into()
        }
    }
}
