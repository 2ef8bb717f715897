//! What an operator can decide.

use std::{path::Path, sync::Arc, time::Duration};

use super::{Repo, Runner};
use crate::{
    config::Source,
    domain::{
        ids::{Digest, JobId},
        job::{Event, Job, transition::Refusal},
    },
    store::{
        Actor, {self},
    },
};

pub(super) const MAX_TITLE: usize = 1 << 10;
pub(super) const MAX_TEXT: usize = 256 << 10;
const KILL_TIME: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum DecisionError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotNow(String),
    #[error("cannot {decision} job {job}: {refusal}{after}")]
    Refused {
        decision: &'static str,
        job: JobId,
        refusal: Refusal,
        after: String,
    },
    #[error(transparent)]
    Store(#[from] store::Error),
}

pub(super) type Result<T> = std::result::Result<T, DecisionError>;

impl Runner {
    pub async fn approve(
        &self,
        actor: Actor,
        job: JobId,
        plan: &str,
        override_reason: Option<String>,
    ) -> Result<Job> {
        if self.is_stopped() {
            return Err(DecisionError::NotNow(
                "nothing is published after `cordon stop-all`\nLift that with `cordon resume`."
                    .into(),
            ));
        }
        let plan = digest(job, plan)?;
        check_length(
            "reason",
            override_reason.as_deref().unwrap_or_default(),
            MAX_TITLE,
        )?;
        self.refuse_secrets([&override_reason])?;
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

    pub async fn retry(
        &self,
        actor: Actor,
        job: JobId,
        note: Option<String>,
        continues: bool,
    ) -> Result<Job> {
        check_length("note", note.as_deref().unwrap_or_default(), MAX_TEXT)?;
        self.refuse_secrets([&note])?;
        let note = note.filter(|note| !note.trim().is_empty());
        let latest = self
            .revisions_of(&self.store.job(job).await?, 1)
            .await?
            .pop();
        if let Some(newer) = latest.filter(|latest| latest.id > job) {
            let id = newer.id;
            return Err(DecisionError::NotNow(format!(
                "job {id} is about a newer revision than job {job}\nDecide on job {id}, and discard this one."
            )));
        }
        self.decide(actor, job, "retry", Event::Retried { note, continues })
            .await
    }

    /// Lets this job reach a destination that it was denied.
    pub async fn allow(&self, actor: Actor, job: JobId, destination: &str) -> Result<Job> {
        self.decide(
            actor,
            job,
            "allow that for",
            Event::Allowed {
                destination: destination.trim().to_lowercase(),
            },
        )
        .await
    }

    pub async fn discard(&self, actor: Actor, job: JobId) -> Result<Job> {
        self.decide(actor, job, "discard", Event::Discarded).await
    }

    pub async fn kill(&self, actor: Actor, id: JobId) -> Result<Job> {
        let job = self.decide(actor, id, "kill", Event::Killed).await?;
        let dead = async {
            // A worker that was not released by now never will be.
            for (step, spec, _) in self
                .store
                .steps_of(job.run())
                .await?
                .into_iter()
                .filter(|(.., started)| started.is_some())
            {
                self.executors.of(&spec.confinement).kill(step).await?;
            }
            anyhow::Ok(())
        };
        match tokio::time::timeout(KILL_TIME, dead)
            .await
            .unwrap_or_else(|late| Err(late.into()))
        {
            Ok(()) => Ok(job),
            Err(error) => Err(DecisionError::NotNow(format!(
                "job {id} is marked as killed, but its worker may still run: {error:#}\nThe daemon keeps trying to remove it."
            ))),
        }
    }

    pub async fn set_paused(&self, actor: Actor, repo: Option<&str>, paused: bool) -> Result<()> {
        let name = repo
            .map(|repo| self.named(repo))
            .transpose()?
            .map(|repo| repo.config.name.clone());
        if !paused && name.is_none() && self.is_stopped() {
            self.lift_stop(actor.clone()).await.map_err(|error| {
                DecisionError::NotNow(format!(
                    "cannot lift the stop: {error:#}\nCheck the state directory."
                ))
            })?;
            // A daemon that started while stopped has looked at no repository.
            self.poll_all().await;
        }
        let settings = self.settings();
        let resumed = settings
            .repos
            .iter()
            .filter(|repo| !paused && name.as_ref().is_none_or(|name| *name == repo.config.name));
        resumed.for_each(|repo| repo.set_outage(None));
        Ok(self.store.set_paused(actor, name, paused).await?)
    }

    async fn decide(
        &self,
        actor: Actor,
        job: JobId,
        decision: &'static str,
        event: Event,
    ) -> Result<Job> {
        self.decided(job, decision, self.store.apply(actor, job, event).await)
            .await
    }

    pub(super) async fn decided(
        &self,
        job: JobId,
        decision: &'static str,
        stored: store::Result<Job>,
    ) -> Result<Job> {
        self.sweep.notify_one();
        match stored {
            Err(store::Error::Refused(refusal)) => Err(self.refusal(job, decision, refusal).await),
            other => Ok(other?),
        }
    }

    /// Names whoever acted last, since that is the usual reason.
    pub(super) async fn refusal(
        &self,
        job: JobId,
        decision: &'static str,
        refusal: Refusal,
    ) -> DecisionError {
        let timeline = self.store.timeline(job).await.unwrap_or_default();
        let last = timeline
            .iter()
            .rfind(|entry| entry.actor != Actor::Daemon.name() && entry.event != "created");
        let after = last.map(|entry| {
            format!(
                " ({} by {} at {})",
                entry.event,
                entry.actor,
                entry.at.strftime("%F %T UTC")
            )
        });
        DecisionError::Refused {
            decision,
            job,
            refusal,
            after: after.unwrap_or_default(),
        }
    }

    /// What an operator types is stored, and may be posted or reach a worker.
    pub(super) fn refuse_secrets<'a>(
        &self,
        texts: impl IntoIterator<Item = &'a Option<String>>,
    ) -> Result<()> {
        let scanner = self.scanner();
        match texts
            .into_iter()
            .flatten()
            .find_map(|text| scanner.find(text.as_bytes()).pop())
        {
            Some(hit) => Err(DecisionError::Invalid(format!(
                "that text has {} in it\nRemove it.",
                hit.what
            ))),
            None => Ok(()),
        }
    }

    /// By its name, or a local one by its absolute path.
    pub(super) fn named(&self, name: &str) -> Result<Arc<Repo>> {
        let settings = self.settings();
        let wanted = Some(Path::new(name))
            .filter(|path| path.is_absolute())
            .and_then(|path| path.canonicalize().ok());
        let at_path = |repo: &&Arc<Repo>| match &repo.config.source {
            Source::Local(path) => wanted.is_some() && path.canonicalize().ok() == wanted,
            Source::GitHub { .. } => false,
        };
        self.repo(name).or_else(|| settings.repos.iter().find(at_path).cloned()).ok_or_else(|| {
            let names: Vec<_> = settings.repos.iter().map(|repo| repo.config.name.as_str()).collect();
            DecisionError::Invalid(format!(
                "the daemon's config has no repository {name}\nIt has: {}. After a change to the config, run `cordon reload`.",
                names.join(", ")
            ))
        })
    }
}

pub(super) fn check_length(what: &str, text: &str, limit: usize) -> Result<()> {
    if text.len() > limit {
        return Err(DecisionError::Invalid(format!(
            "the {what} has {} bytes\nShorten it to {limit}.",
            text.len()
        )));
    }
    Ok(())
}

pub(super) fn digest(job: JobId, plan: &str) -> Result<Digest> {
    Digest::try_from(plan.trim().to_owned()).map_err(|error| {
        DecisionError::Invalid(format!(
            "{error}\n`cordon show {job}` prints the plan and its digest."
        ))
    })
}
