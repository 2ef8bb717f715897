//! The decisions about one job: approve, retry, allow, answer, discard and kill.

use std::time::Duration;

use tokio::time::timeout;

use super::{
    common::Decisions,
    error::{DecisionError, Result},
    input::{MAX_LINE, check_has_no_secret, check_length, checked_note},
};
use crate::{
    domain::{
        ids::{JobId, RunId},
        job::{Event, Job},
    },
    runner::shared::AnswerError,
    store::Actor,
};

/// How long `kill` waits for the worker to die.
const KILL_TIME: Duration = Duration::from_secs(30);

impl Decisions {
    /// Approves the plan that has the digest `plan`. A job that needs attention needs a reason too.
    pub async fn approve(
        &self,
        actor: Actor,
        job: JobId,
        plan: &str,
        override_reason: Option<String>,
    ) -> Result<Job> {
        if self.shared.stop.is_set() {
            let message =
                "nothing is published after `cordon stop-all`\nLift that with `cordon resume`.";
            return Err(DecisionError::NotNow(message.into()));
        }
        let plan = self.digest_named(job, plan, "approve").await?;
        check_length(
            "reason",
            override_reason.as_deref().unwrap_or_default(),
            MAX_LINE,
        )?;
        check_has_no_secret(&self.shared.config.scanner(), override_reason.as_deref())?;

        self.decide(
            actor,
            job,
            "approve",
            Event::Approved {
                plan,
                override_reason,
            },
        )
        .await
    }

    /// Queues a job again. If it `continues`, its next run starts from its latest changes.
    pub async fn retry(
        &self,
        actor: Actor,
        id: JobId,
        note: Option<String>,
        continues: bool,
    ) -> Result<Job> {
        let note = checked_note(&self.shared.config.scanner(), note)?;

        let store = &self.shared.store;
        let latest_review = store
            .reviews_of_the_same_pull(&store.job(id).await?, 1)
            .await?
            .pop();
        if let Some(Job { id: newer, .. }) = latest_review
            && newer > id
        {
            return Err(DecisionError::NotNow(format!(
                "job {newer} is about a newer revision than job {id}\nDecide on job {newer}, and \
                 discard this one."
            )));
        }

        self.decide(actor, id, "retry", Event::Retried { note, continues })
            .await
    }

    /// Lets a job reach a destination that the proxy denied it.
    pub async fn allow(&self, actor: Actor, job: JobId, destination: &str) -> Result<Job> {
        let destination = destination.trim().to_lowercase();
        self.decide(actor, job, "allow that for", Event::Allowed { destination })
            .await
    }

    /// Approves or denies a held write.
    ///
    /// Do not cancel this: the answer could be on record, and never reach the gateway.
    pub async fn answer(
        &self,
        actor: Actor,
        job: JobId,
        write: &str,
        approved: bool,
    ) -> Result<Job> {
        match self
            .shared
            .held_writes
            .answer(actor, job, write.trim(), approved)
            .await
        {
            Ok(job) => Ok(job),
            Err(AnswerError::NotStored(error)) => self.conclude(job, "answer", Err(error)).await,
            Err(AnswerError::Lapsed) => Err(DecisionError::NotNow(
                "the request lapsed just now, and was not sent\nThe worker may ask again.".into(),
            )),
        }
    }

    /// Ends a job that is not under way, and lets its workspace go.
    pub async fn discard(&self, actor: Actor, job: JobId) -> Result<Job> {
        self.decide(actor, job, "discard", Event::Discarded).await
    }

    /// Ends a job that is under way, and returns when its worker is dead.
    pub async fn kill(&self, actor: Actor, id: JobId) -> Result<Job> {
        let job = self.decide(actor, id, "kill", Event::Killed).await?;

        let killed = timeout(KILL_TIME, self.kill_steps(job.run())).await;
        match killed.map_err(anyhow::Error::from).flatten() {
            Ok(()) => Ok(job),
            Err(error) => Err(DecisionError::NotNow(format!(
                "job {id} is marked as killed, but its worker may still run: {error:#}\nThe \
                 daemon keeps trying to remove it."
            ))),
        }
    }

    async fn kill_steps(&self, run: RunId) -> anyhow::Result<()> {
        for step in self.shared.store.steps_of(run).await? {
            // A worker that has not been released by now never will be, but its services run.
            if step.started_at.is_some() || !step.spec.confinement.services().is_empty() {
                self.shared
                    .executors
                    .of(&step.spec.confinement)
                    .kill(step.id)
                    .await?;
            }
        }
        Ok(())
    }
}
