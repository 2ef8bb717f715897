//! Rebuilds a damaged mirror. A plan has a pack of its own, so all that is lost can be fetched again.

use anyhow::{Result, anyhow};
use serde_json::json;

use super::{Repo, Runner, publish::LEFT_THE_HISTORY, stage::Stage};
use crate::{
    domain::job::{Event, Job, Reason},
    store::Actor,
};

/// What git says when the fault is the network's or the disk's. Reading a whole mirror would then be in vain.
const INNOCENT: [&str; 5] = [
    "unable to access",
    "could not read Username",
    "RPC failed",
    "early EOF",
    "No space left",
];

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
                Reason::Stale | Reason::UnusableCommit => {
                    detail.contains(LEFT_THE_HISTORY) || blames_git(detail)
                }
                _ => false,
            },
            Ok(_) => false,
        };
        if !is_suspect {
            return outcome;
        }
        let was_damaged = self.mend(repo).await?;
        // Something else may have emptied it, and a finished worker's files are read against it with no further fetch.
        let (base, is_fork) = (&job.progress.base, job.origin.is_fork());
        let needed = if is_fork {
            job.progress.latest_run.merge_base.as_ref()
        } else {
            Some(&base.commit)
        };
        let mut was_fetched = false;
        if let Some(commit) = needed.filter(|_| job.progress.state.is_in_a_run())
            && !repo.mirror.pin(job.id, commit).await?
        {
            let remote = repo.identify(&self.store).await?.remote;
            repo.mirror.fetch(&remote, &base.branch).await?;
            was_fetched = repo.mirror.fetch_commit(&remote, job.id, commit).await?;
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
                tracing::warn!(
                    repo = repo.config.name,
                    damage,
                    "a mirror is damaged, and is made anew"
                );
                mirror.empty().await?;
                self.store
                    .note(
                        Actor::Daemon,
                        json!({ "event": "mirror_rebuilt", "repo": repo.config.name }),
                    )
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
