//! All that a stage works with.

use std::{sync::Arc, time::SystemTime};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::stage_error::{StageError, StageResult};
use crate::{
    config::Worker,
    domain::{
        ids::Step,
        job::{Event, Job},
        policy::spend::Spend,
        sandbox::StepSpec,
        text::{secrets::Scanner, untrusted::Untrusted},
    },
    git::GitError,
    runner::shared::{Repo, Shared},
    sandbox::{Executor, Volume},
    store::{self, Actor},
};

/// After an outage has cost it a run, a job waits this many times `retry_backoff`.
const OUTAGE_BACKOFFS: u32 = 12;
/// How often an inspection is put off for a part that its plan can do without. It is well below
/// the number of delays that would cost the run.
const MAX_DELAYS_FOR_AN_EXTRA: u32 = 6;

/// One run of one job, as a stage sees it. Each stage gets a new context.
pub struct RunContext<'a> {
    pub shared: &'a Shared,
    /// The repository, under the config that was in force when the stage began.
    pub repo: Arc<Repo>,
    pub job: Job,
    /// The spec of the run's agent, which was fixed when the run was scheduled.
    pub spec: StepSpec,
    /// The volume that the agent works in.
    pub volume: Volume,
    /// The part of the run's spend that does not count against this agent's budget.
    pub spend_of_others: Spend,
    /// When the stage began. Every checkout that it makes is newer, unless it had a spare.
    pub began_at: SystemTime,

    cancel: &'a CancellationToken,
}

impl<'a> RunContext<'a> {
    /// Makes the context for the job's latest run.
    pub async fn load(
        shared: &'a Shared,
        repo: Arc<Repo>,
        job: Job,
        cancel: &'a CancellationToken,
    ) -> store::Result<Self> {
        let agent = shared.store.step(job.run().agent()).await?;
        Ok(Self {
            volume: shared.layout.volume(agent.id),
            spec: agent.spec,
            spend_of_others: Spend::default(),
            began_at: SystemTime::now(),
            shared,
            repo,
            job,
            cancel,
        })
    }

    /// Returns a token that is cancelled with the job, and that can also be cancelled alone.
    pub fn child_token(&self) -> CancellationToken {
        self.cancel.child_token()
    }

    /// Returns this context for a part of the stage, which `stop` ends.
    pub fn stopped_by<'b>(&'b self, stop: &'b CancellationToken) -> RunContext<'b> {
        RunContext {
            shared: self.shared,
            repo: self.repo.clone(),
            job: self.job.clone(),
            spec: self.spec.clone(),
            volume: self.volume.clone(),
            spend_of_others: self.spend_of_others,
            began_at: self.began_at,
            cancel: stop,
        }
    }

    /// Returns this context with another agent of the same run, which works in `step`.
    pub fn with_agent(&self, step: Step, spec: StepSpec, spend_of_others: Spend) -> Self {
        Self {
            shared: self.shared,
            repo: self.repo.clone(),
            job: self.job.clone(),
            spec,
            volume: self.shared.layout.volume(self.job.run().step(step)),
            spend_of_others,
            began_at: self.began_at,
            cancel: self.cancel,
        }
    }

    /// Returns today's config for the run's agent.
    pub fn worker(&self) -> &Worker {
        self.repo.config.worker_for(self.spec.kind)
    }

    /// Returns the executor of the run's steps.
    ///
    /// Publishing must not ask for it. The run's engine may be gone by then, and `stop-all` must
    /// reach every executor that has been asked for.
    pub fn executor(&self) -> Arc<dyn Executor> {
        self.shared.executors.of(&self.spec.confinement)
    }

    /// Runs `work`, and drops it if the job is ended meanwhile.
    pub async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = StageResult<T>>,
    ) -> StageResult<T> {
        let outcome = self.cancel.run_until_cancelled(work).await;
        outcome.unwrap_or(Err(StageError::Cancelled))
    }

    /// Returns when the job has been ended from outside.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }

    /// Returns an error if the job has been ended, or `stop-all` is in force.
    pub fn check_is_wanted(&self) -> StageResult<()> {
        if self.cancel.is_cancelled() || self.shared.stop.is_set() {
            return Err(StageError::Cancelled);
        }
        Ok(())
    }

    /// Records `event`, and returns the job as it is afterwards.
    pub async fn apply(&self, event: Event) -> StageResult<Job> {
        Ok(self
            .shared
            .store
            .apply(Actor::Daemon, self.job.id, event)
            .await?)
    }

    /// Returns the event for a failure of the worker, with the config's attempts and backoff.
    pub fn worker_failed(&self, cause: String, summary: Option<Untrusted>) -> Event {
        let worker = self.worker();
        Event::WorkerFailed {
            cause,
            summary,
            attempts: worker.attempts,
            backoff: worker.retry_backoff,
        }
    }

    /// Returns when the job may run again, if an outage of the provider or the proxy ends this run.
    ///
    /// Each such run counts as lost, so the wait must give the service time to recover.
    pub fn end_of_wait_for_an_outage(&self) -> Timestamp {
        let backoff = self.worker().retry_backoff;
        let runs_lost = self.job.progress.counts.runs_lost;
        Timestamp::now() + backoff * OUTAGE_BACKOFFS * (runs_lost + 1)
    }

    /// Returns `blame`, which blames the worker or the commit for `error`.
    ///
    /// If a damaged mirror could be the real cause, the mirror is checked first. Anybody can
    /// provoke such an error with a bad patch or a bad fork, so a recent check is not repeated.
    pub fn blame_unless_damaged(&self, blame: StageError, error: &GitError) -> StageError {
        if error.may_be_from_a_damaged_mirror() && !self.repo.mirror_was_just_checked() {
            blame.suspecting_the_mirror()
        } else {
            blame
        }
    }

    /// Takes the `error` of a part that the plan can do without, such as a second opinion.
    ///
    /// Returns its cause if the infrastructure has been waited for long enough, and otherwise the
    /// error itself. So such a part never makes the agent run again.
    pub fn give_up_on(&self, error: StageError) -> StageResult<String> {
        if self.job.progress.counts.setbacks < MAX_DELAYS_FOR_AN_EXTRA {
            return Err(error);
        }
        match error {
            StageError::Infrastructure { cause, .. } => Ok(format!("{cause:#}")),
            StageError::SuspectMirror { otherwise } => self.give_up_on(*otherwise),
            StageError::Ends(_) | StageError::Cancelled => Err(error),
        }
    }

    /// Returns true if a failure of this run would spend the job's last attempt.
    pub fn is_the_last_attempt(&self) -> bool {
        self.job.progress.counts.attempts_spent + 1 >= self.worker().attempts
    }

    /// Returns a scanner that knows every secret of the daemon.
    pub fn scanner(&self) -> Arc<Scanner> {
        self.shared.config.scanner()
    }
}
