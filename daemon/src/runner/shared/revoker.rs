//! Revokes the tokens that a forge minted for a job, and remembers those that it could not revoke.

use std::{collections::HashSet, sync::Arc};

use futures_util::future::join_all;
use tokio::sync::Mutex;

use super::{repo::Repo, tasks::Tasks};
use crate::domain::ids::JobId;

/// The jobs whose tokens are still to be revoked.
#[derive(Default)]
pub struct Revoker(Mutex<HashSet<JobId>>);

impl Revoker {
    /// Revokes a job's tokens. If that fails, [`Revoker::retry`] tries again.
    pub async fn revoke(&self, repo: &Repo, job: JobId) {
        if let Err(error) = repo.forge.revoke(Some(job)).await {
            tracing::warn!(job, "cannot revoke its token yet: {error}");
            self.0.lock().await.insert(job);
        }
    }

    /// Tries each failed revocation again. A job that has a task may be using a token, so it waits.
    pub async fn retry(&self, repos: &[Arc<Repo>], tasks: &Tasks) {
        let due: Vec<_> = self
            .0
            .lock()
            .await
            .extract_if(|job| !tasks.has(*job))
            .collect();
        for job in due {
            join_all(repos.iter().map(|repo| self.revoke(repo, job))).await;
        }
    }
}
