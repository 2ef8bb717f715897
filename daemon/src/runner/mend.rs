//! Rebuilds a damaged mirror. A plan has a pack of its own, so all that is lost can be fetched again.

use anyhow::{Result, anyhow};
use serde_json::json;

use super::{Repo, Runner, queue::Stage};
use crate::{
    domain::{
        job::{Job, Reason, State},
        transition::Event,
    },
    store::Actor,
};

/// What git says when the fault is the network's or the disk's. Reading a whole mirror would then be in vain.
const INNOCENT: [&str; 5] =
    ["unable to access", "could not read Username", "RPC failed", "early EOF", "No space left"];

impl Runner {
    /// A stage that git failed may have blamed the worker, the commit or the branch. If it was the mirror, this is an error instead.
    pub(super) async fn unless_damaged(
        &self,
        repo: &Repo,
        job: &Job,
        outcome: Result<Stage>,
    ) -> Result<Stage> {
        let is_suspect = match &outcome {
            Err(error) => blames_git(&format!("{error:#}")),
            Ok(Stage::Ended(Event::WorkerFailed { cause, .. })) => blames_git(cause),
            Ok(Stage::Ended(Event::Flagged { reason, detail, .. })) => match reason {
                Reason::Stale | Reason::UnusableCommit => detail.contains("history") || blames_git(detail),
                _ => false,
            },
            Ok(_) => false,
        };
        if !is_suspect {
            return outcome;
        }
        let was_damaged = self.mend(repo).await?;
        // A finished worker's files are read against the mirror, and no later stage fetches for them.
        let base = &job.progress.base;
        let is_needed = job.progress.state == State::Inspecting;
        let mut was_fetched = false;
        if is_needed
            && (was_damaged || !job.origin.is_fork() && !repo.mirror.pin(job.id, &base.commit).await?)
        {
            let remote = repo.identify(&self.store).await?.remote;
            repo.mirror.fetch(&remote, &base.branch).await?;
            was_fetched =
                !job.origin.is_fork() && repo.mirror.fetch_commit(&remote, job.id, &base.commit).await?;
        }
        if was_damaged || was_fetched {
            Err(anyhow!("the mirror was damaged, and is fetched anew"))
        } else {
            outcome
        }
    }

    /// Empties each of the repository's mirrors that is damaged, and returns whether one was.
    pub(super) async fn mend(&self, repo: &Repo) -> Result<bool> {
        let mut mended = false;
        for mirror in repo.mirrors() {
            if let Some(damage) = mirror.damage().await? {
                tracing::warn!(repo = repo.config.name, damage, "a mirror is damaged, and is made anew");
                mirror.empty().await?;
                self.store
                    .note(Actor::Daemon, json!({ "event": "mirror_rebuilt", "repo": repo.config.name }))
                    .await?;
                mended = true;
            }
        }
        Ok(mended)
    }
}

pub(super) fn blames_git(complaint: &str) -> bool {
    complaint.contains("git ")
        && complaint.contains(" failed: ")
        && !INNOCENT.iter().any(|words| complaint.contains(words))
}
