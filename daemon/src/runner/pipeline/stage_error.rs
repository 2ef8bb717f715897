//! The ways in which a stage can fail to pass its job on.

use jiff::Timestamp;

use crate::{
    domain::job::{Event, Reason},
    forge,
    runner::shared::repair_mirror,
    store,
};

/// The result of a stage, or of any part of a stage.
pub type StageResult<T> = Result<T, StageError>;

/// Why a stage did not pass its job on to the next stage.
///
/// `?` turns any ordinary error into one of these. Whatever a stage does not blame on the worker is
/// the infrastructure's fault.
#[derive(Debug)]
pub enum StageError {
    /// The run ends with this event, which is not on record yet.
    Ends(Box<Event>),
    /// The job has been ended from outside, or the daemon is stopping all work.
    Cancelled,
    /// Something outside the worker failed. The job waits, and spends no attempt.
    Infrastructure {
        cause: anyhow::Error,
        not_before: Option<Timestamp>,
    },
    /// A damaged mirror could be the real cause. If the mirror is sound, `otherwise` holds.
    SuspectMirror { otherwise: Box<StageError> },
}

impl StageError {
    /// Ends the run with `event`.
    pub fn ends(event: Event) -> Self {
        Self::Ends(Box::new(event))
    }

    /// Ends the run, and hands the job to an operator.
    pub fn needs_attention(reason: Reason, detail: impl Into<String>) -> Self {
        Self::ends(Event::flag(reason, detail))
    }

    /// Returns the cause in words, for work that stands outside any run of a job.
    pub fn into_message(self) -> String {
        match self {
            Self::Infrastructure { cause, .. } => format!("{cause:#}"),
            Self::SuspectMirror { otherwise } => otherwise.into_message(),
            Self::Ends(event) => match *event {
                Event::Flagged { detail: why, .. } | Event::Withdrawn { why } => why,
                _ => "there is nothing to work on".into(),
            },
            Self::Cancelled => "it was stopped".into(),
        }
    }

    /// Has the mirror checked before this error is believed.
    pub fn suspecting_the_mirror(self) -> Self {
        Self::SuspectMirror {
            otherwise: Box::new(self),
        }
    }
}

impl<E: Into<anyhow::Error>> From<E> for StageError {
    fn from(error: E) -> Self {
        let cause = error.into();
        // The store refuses a stage's event only if somebody has ended the job meanwhile.
        if let Some(store::Error::Refused(_)) = cause.downcast_ref() {
            return Self::Cancelled;
        }

        let not_before = match cause.downcast_ref() {
            Some(forge::Error::Unavailable { until, .. }) => *until,
            _ => None,
        };
        let is_suspect = repair_mirror::is_suspect(&cause);
        let error = Self::Infrastructure { cause, not_before };
        if is_suspect {
            error.suspecting_the_mirror()
        } else {
            error
        }
    }
}
