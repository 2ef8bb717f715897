//! What can go wrong in the store.

use crate::domain::{
    ids::{JobId, StepId},
    job::transition::Refusal,
};

/// Why a call of the store failed. After any of these errors, nothing was written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no job {0}")]
    NoJob(JobId),
    #[error("there is no step {0}")]
    NoStep(StepId),
    /// The event cannot happen to the job as it is now.
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the repository has {0} jobs in the queue, which is the limit")]
    QueueFull(u32),
    #[error("the database failed: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("the database thread has stopped")]
    Stopped,
}

/// The result of a call of the store.
pub type Result<T> = std::result::Result<T, Error>;
