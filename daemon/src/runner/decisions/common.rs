//! What all decisions share. The other files of this folder add the decisions themselves.

use std::{path::Path, sync::Arc};

use tokio::sync::Mutex;

use super::{
    error::{DecisionError, Result},
    stop_all::StopAll,
};
use crate::{
    config::Source,
    domain::{
        ids::{Digest, JobId},
        job::{Event, Job, transition::Refusal},
    },
    runner::{
        intake::Intake,
        shared::{Repo, Shared},
    },
    store::{self, Actor, Entry},
};

/// A digest is shown with this many digits, wherever it is not shown whole.
pub(super) const SHORTEST_DIGEST: usize = 12;

/// Carries out an operator's decisions. Each is put into the audit log under the operator's name.
pub struct Decisions {
    pub(super) shared: Arc<Shared>,
    pub(super) intake: Arc<Intake>,
    pub(super) stop_all: Arc<StopAll>,
    /// It is locked while a preview is made, since that reads a whole workspace.
    pub(super) previewing: Mutex<()>,
}

impl Decisions {
    /// Some decisions end with a poll, and `resume` lifts a stop, so this needs those two parts.
    pub fn new(shared: Arc<Shared>, intake: Arc<Intake>, stop_all: Arc<StopAll>) -> Self {
        Self {
            shared,
            intake,
            stop_all,
            previewing: Mutex::default(),
        }
    }

    /// Returns the repository that an operator means: by its name, or a local one by its full path.
    pub fn repo_named(&self, name: &str) -> Result<Arc<Repo>> {
        if let Some(repo) = self.shared.config.repo(name) {
            return Ok(repo);
        }

        let settings = self.shared.config.settings();
        if let Some(repo) = settings
            .repos
            .iter()
            .find(|repo| is_at(repo, Path::new(name)))
        {
            return Ok(repo.clone());
        }

        let names: Vec<_> = settings
            .repos
            .iter()
            .map(|repo| &*repo.config.name)
            .collect();
        Err(DecisionError::Invalid(format!(
            "the daemon's config has no repository {name}\nIt has: {}. After a change to the \
             config, run `cordon reload`.",
            names.join(", ")
        )))
    }

    /// Returns the digest that an operator means: a whole one, or the start of one of the job's.
    pub(super) async fn digest_named(
        &self,
        job: JobId,
        typed: &str,
        decision: &'static str,
    ) -> Result<Digest> {
        let digits = typed.trim().to_lowercase();
        if let Ok(whole) = Digest::try_from(digits.clone()) {
            return Ok(whole);
        }

        let advice = format!("`cordon show {job}` prints the plan and its digest.");
        let is_hex = digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_hex || !(SHORTEST_DIGEST..64).contains(&digits.len()) {
            return Err(DecisionError::Invalid(format!(
                "{typed:?} is not a digest, or its first {SHORTEST_DIGEST} hex digits\n{advice}"
            )));
        }

        match &self.shared.store.plans_starting_with(job, digits).await?[..] {
            [only] => Ok(only.clone()),
            [] => Err(self.refused(job, decision, Refusal::OtherPlan).await),
            _ => Err(DecisionError::Invalid(format!(
                "two plans of job {job} start with {typed}\nGive the whole digest. {advice}"
            ))),
        }
    }

    /// Applies `event` to a job. A refusal reads "cannot `decision` job N".
    pub(super) async fn decide(
        &self,
        actor: Actor,
        job: JobId,
        decision: &'static str,
        event: Event,
    ) -> Result<Job> {
        let stored = self.shared.store.apply(actor, job, event).await;
        self.conclude(job, decision, stored).await
    }

    /// Ends a decision that the store has taken or refused.
    pub(super) async fn conclude(
        &self,
        job: JobId,
        decision: &'static str,
        stored: store::Result<Job>,
    ) -> Result<Job> {
        // The job may no longer need its workspace.
        self.shared.wake_sweeper.notify_one();
        match stored {
            Err(store::Error::Refused(refusal)) => Err(self.refused(job, decision, refusal).await),
            stored => Ok(stored?),
        }
    }

    /// Returns the error for a refusal. It names whoever acted last, since that is often the
    /// reason.
    pub(super) async fn refused(
        &self,
        job: JobId,
        decision: &'static str,
        refusal: Refusal,
    ) -> DecisionError {
        let timeline = self.shared.store.timeline(job).await.unwrap_or_default();
        let is_a_decision =
            |entry: &&Entry| entry.actor != Actor::Daemon.name() && entry.event != "created";

        let after = match timeline.iter().rfind(is_a_decision) {
            Some(Entry {
                event, actor, at, ..
            }) => {
                format!(" ({event} by {actor} at {})", at.strftime("%F %T UTC"))
            }
            None => String::new(),
        };
        DecisionError::Refused {
            decision,
            job,
            refusal,
            after,
        }
    }
}

/// A relative path would start from the daemon's directory, which is not what an operator means.
fn is_at(repo: &Repo, wanted: &Path) -> bool {
    let Source::Local(path) = &repo.config.source else {
        return false;
    };
    wanted.is_absolute()
        && wanted
            .canonicalize()
            .is_ok_and(|wanted| path.canonicalize().ok() == Some(wanted))
}
