//! Why an operator's request was not carried out.

use crate::{
    domain::{ids::JobId, job::transition::Refusal},
    store,
};

/// Why a decision had no effect. A message's second line, if it has one, says what to do next.
#[derive(Debug, thiserror::Error)]
pub enum DecisionError {
    /// The request is wrong in itself.
    #[error("{0}")]
    Invalid(String),
    /// The request could succeed at another time.
    #[error("{0}")]
    NotNow(String),
    /// A change cannot be moved, since it conflicts with its new base.
    #[error("{0}")]
    Conflict(String),
    /// The decision does not fit the job as it is now.
    #[error("cannot {decision} job {job}: {refusal}{after}")]
    Refused {
        decision: &'static str,
        job: JobId,
        refusal: Refusal,
        /// The last thing that a person did to the job, in brackets. It is often the reason.
        after: String,
    },
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// The result of a decision.
pub type Result<T> = std::result::Result<T, DecisionError>;
