//! A job, as the store holds it.

use jiff::Timestamp;

use super::{origin::Origin, progress::Progress, state::Outcome, verification::Verification};
use crate::domain::{
    ids::{JobId, RunId},
    proof::record::{Proof, ProofVerdict},
};

/// One piece of work that Cordon was asked to do.
#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub origin: Origin,
    pub progress: Progress,
    pub created_at: Timestamp,
    /// When the progress last changed.
    pub updated_at: Timestamp,
}

impl Job {
    /// Returns the id of the latest run. Its number is 0 before the first run.
    pub fn run(&self) -> RunId {
        RunId {
            job: self.id,
            number: self.progress.run,
        }
    }

    /// Returns the time at which the job may go on, if that time is still to come.
    pub fn waits_until(&self, now: Timestamp) -> Option<Timestamp> {
        let until = self.progress.wait.as_ref()?.until;
        // A wait that began in the future is over, or it could last as long as the clock was off.
        let clock_was_set_back = self.updated_at > now;
        if until <= now || clock_was_set_back {
            return None;
        }
        Some(until)
    }

    /// Returns the verdict on the job's change. There is none without a change, or if it fails.
    pub fn proof(&self) -> Option<Proof> {
        let progress = &self.progress;
        let has_a_commit =
            progress.next_run.work.is_some() || progress.outcome == Some(Outcome::Published);
        if !self.origin.kind.changes_code()
            || progress.gate.plan.is_none()
            || progress.gate.only_answers
        {
            return None;
        }

        match self.verification() {
            None => has_a_commit.then(|| Proof::bare(ProofVerdict::Untested)),
            Some(checks) if checks.failure.is_some() => None,
            Some(checks) => Some(match &checks.proof {
                Some(proof) => Proof::clone(proof),
                None => Proof::bare(ProofVerdict::Unproven),
            }),
        }
    }

    /// Returns the result of the checks, if it is the latest run's and not an earlier run's.
    pub fn verification(&self) -> Option<&Verification> {
        let verification = self.progress.latest_run.verification.as_ref();
        verification.filter(|verification| verification.step.run == self.run())
    }
}
