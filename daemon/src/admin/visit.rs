//! Using a forge from a command, with no daemon.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use crate::{
    config::Repo,
    domain::{ids::JobId, token::TokenEvent},
    forge::{self, Forge, Ledger},
};

/// Any token that `work` needs is revoked when it ends.
pub async fn at_the_forge<T>(repo: &Repo, work: impl AsyncFnOnce(&dyn Forge) -> Result<T>) -> Result<T> {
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
