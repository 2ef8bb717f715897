//! Lets a command use a forge with no daemon running.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use crate::{
    config::Repo,
    domain::{
        ids::JobId,
        job::{Base, token::TokenEvent},
    },
    forge::{self, Forge, Ledger, Repository},
};

/// Reads from a repository's forge what a poll would read.
///
/// Returns the base branch and, if Cordon cannot write to the repository, the reason.
pub async fn try_forge(repo: &Repo) -> Result<(String, Option<&'static str>)> {
    with_forge(repo, async |forge| {
        let (repository, base) = read_as_a_poll(forge, repo).await?;
        Ok((base.branch, repository.read_only))
    })
    .await
}

/// Reads what every poll reads. Returns the repository, and the commit that work would start from.
pub async fn read_as_a_poll(forge: &dyn Forge, repo: &Repo) -> Result<(Repository, Base)> {
    let repository = forge.describe().await?;
    let branch = repository.base_branch(&repo.workflow)?.to_owned();
    let Some(commit) = repository.remote.tip(&branch).await? else {
        return Err(forge::Error::no_base(&repo.workflow).into());
    };

    if let Some(tracker) = forge.tracker() {
        let label = &repo.workflow.fix_label;
        tracker.labelled(&repository, label).await?;
    }
    Ok((repository, Base { branch, commit }))
}

/// Connects to a repository's forge for `work`. Any token that was minted is revoked afterwards.
pub async fn with_forge<T>(
    repo: &Repo,
    work: impl AsyncFnOnce(&dyn Forge) -> Result<T>,
) -> Result<T> {
    let ledger: Arc<dyn Ledger> = Arc::new(Unrecorded);
    let forge = forge::Accounts::default().connect(repo, &ledger)?;

    let outcome = work(&*forge).await;
    forge.revoke(None).await?;
    outcome
}

/// A ledger that records nothing, because only the daemon writes the audit log.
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
