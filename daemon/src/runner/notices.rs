//! Gives the notices that are owed, each once.

use anyhow::Result;
use jiff::Timestamp;

use super::{Repo, Runner, publish::LANDING_TIME};
use crate::{
    domain::job::{State, notice::Notice},
    forge,
    store::Pending,
};

/// Writes are paced, and a poll must end.
const AT_A_TIME: u32 = 20;

impl Runner {
    pub(super) async fn give_notices(&self, repo: &Repo) -> Result<()> {
        let mut trouble = Ok(());
        for pending in self.store.notices(&repo.config.name, AT_A_TIME).await? {
            match self.give(repo, pending).await {
                Ok(Some(outcome)) => {
                    let explains = pending.notice == Notice::Reopen
                        && outcome.is_ok()
                        && repo.config.gives_notice();
                    self.store
                        .settle_notice(pending, outcome, explains.then_some(Notice::Reopened))
                        .await?;
                }
                Ok(None) => {}
                Err(error) => trouble = trouble.and(Err(error)),
            }
        }
        trouble
    }

    /// Returns what it made or why it is dropped, or `None` if it must wait.
    async fn give(&self, repo: &Repo, pending: Pending) -> Result<Option<Result<String, String>>> {
        if self.is_stopped() {
            return Ok(None);
        }
        let (job, mut repository) = (
            self.store.job(pending.job).await?,
            repo.open(&self.store).await?,
        );
        let action = pending.notice.action(
            job.id,
            pending.number,
            (&self.store.installation, pending.id),
        );
        let is_allowed = if pending.notice == Notice::Reopen {
            repo.config.tier.publishes()
        } else {
            repo.config.gives_notice()
        };
        if !is_allowed || job.origin.repo_identity != repository.identity {
            return Ok(Some(Err("the config has changed".into())));
        }
        if let Some(tracker) = repo.forge.tracker()
            && tracker.issue(&repository, pending.number).await?.is_none()
        {
            return Ok(Some(Err("the issue is gone".into())));
        }
        if let Some(begun) = pending.begun_at {
            let has_had_time = !(begun..begun + LANDING_TIME).contains(&Timestamp::now());
            match repo.forge.find(&repository, &action).await {
                Ok(Some(receipt)) => return Ok(Some(Ok(receipt.made))),
                Ok(None) if has_had_time => {}
                Ok(None) => return Ok(None),
                Err(error @ (forge::Error::Unavailable { .. } | forge::Error::Git(_))) => {
                    return Err(error.into());
                }
                Err(error) => return Ok(Some(Err(error.to_string()))),
            }
        }
        match job.progress.state {
            // Its tokens are revoked together.
            State::Publishing => return Ok(None),
            state if pending.notice == Notice::Taken && !state.is_open() => {
                return Ok(Some(Err("the job has ended".into())));
            }
            _ => {}
        }
        let (objects, _directory) = self.objects(repo, None)?;
        let write = async {
            let on_a_pull = job
                .origin
                .issue
                .as_ref()
                .is_none_or(|issue| issue.number != pending.number);
            repo.forge
                .authorize(
                    &mut repository,
                    job.id,
                    std::slice::from_ref(&action),
                    on_a_pull,
                )
                .await?;
            self.store.begin_notice(pending).await?;
            match repo.forge.apply(&repository, &action, &objects).await {
                Err(forge::Error::Refused(words)) => Ok(Some(Err(words))),
                other => anyhow::Ok(Some(Ok(other?.made))),
            }
        };
        let outcome = tokio::select! {
            biased;
            () = self.stopped() => Ok(None),
            outcome = write => outcome,
        };
        self.revoke(repo, job.id).await;
        outcome
    }
}
