//! Using a forge from a command, with no daemon.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use crate::{
    config::Repo,
    domain::{ids::JobId, job::token::TokenEvent},
    forge::{
        Forge, Ledger, {self},
    },
};

/// Reads what a poll would. Returns the base branch, and why nothing can be written, if that is so.
pub async fn try_forge(repo: &Repo) -> Result<(String, Option<&'static str>)> {
    at_the_forge(repo, async |forge| {
        let repository = forge.describe().await?;
        let branch = repository.base_branch(&repo.workflow)?;
        repository
            .remote
            .tip(branch)
            .await?
            .ok_or_else(|| forge::Error::no_base(&repo.workflow))?;
        if let Some(tracker) = forge.tracker() {
            tracker
                .labelled(&repository, &repo.workflow.fix_label)
                .await?;
        }
        Ok((branch.to_owned(), repository.read_only))
    })
    .await
}

/// Any token that `work` needs is revoked when it ends.
pub async fn at_the_forge<T>(
    repo: &Repo,
    work: impl AsyncFnOnce(&dyn Forge) -> Result<T>,
) -> Result<T> {
    let ledger: Arc<dyn Ledger> = Arc::new(Unrecorded);
    let forge = forge::Accounts::default().connect(repo, &ledger)?;
    let outcome = work(&*forge).await;
    forge.revoke(None).await?;
    outcome
}

/// The daemon alone writes the audit log.
struct Unrecorded;

#[async_trait]
impl Ledger for Unrecorded {
    async fn note(&self, _: Option<JobId>, _: TokenEvent) -> forge::Result<()> {
        Ok(())
    }

    fn may_mint(&self) -> bool {
        true
    }
}
