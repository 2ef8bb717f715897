//! A job, as the store holds it.

use jiff::Timestamp;

use super::{origin::Origin, progress::Progress, verification::Verification};
use crate::domain::ids::{JobId, RunId};

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub origin: Origin,
    pub progress: Progress,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Job {
    pub fn run(&self) -> RunId {
        RunId {
            job: self.id,
            number: self.progress.run,
        }
    }

    /// When it may go on, if that is still to come. A wait that began in the future is over: the clock was set back.
    pub fn waits_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.progress
            .wait
            .as_ref()
            .map(|wait| wait.until)
            .filter(|until| *until > now && self.updated_at <= now)
    }

    /// Of the latest run.
    pub fn verification(&self) -> Option<&Verification> {
        self.progress
            .latest_run
            .verification
            .as_ref()
            .filter(|verification| verification.step.run == self.run())
    }
}
