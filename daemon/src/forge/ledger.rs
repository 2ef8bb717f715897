//! The record of the credentials that a forge mints.

use async_trait::async_trait;

use super::error::Result;
use crate::domain::{ids::JobId, job::token::TokenEvent};

/// Where a forge records the credentials that it mints and revokes.
#[async_trait]
pub trait Ledger: Send + Sync {
    /// Records that a token was minted or revoked. `job` is `None` for a token that only reads.
    async fn note(&self, job: Option<JobId>, event: TokenEvent) -> Result<()>;

    /// Returns whether a token may be minted now. None may be after `cordon stop-all`.
    fn may_mint(&self) -> bool;
}
