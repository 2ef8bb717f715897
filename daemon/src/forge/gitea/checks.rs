//! Reads a commit's checks from Gitea, which reports them all as statuses.

use crate::{
    domain::{
        facts::{Checks, FailedCheck},
        ids::Sha,
    },
    forge::{
        error::Result,
        repository::Repository,
        rest::{client::Client, statuses},
    },
};

/// How the versions of Gitea and Forgejo begin the description of a run that was cancelled.
///
/// Such a run has the state `failure`, and no other field of its status tells it apart.
const CANCELLED: [&str; 3] = ["Has been cancelled", "Cancelled after ", "Canceled after "];

/// Returns the checks that failed on a commit, without those that were only cancelled.
pub async fn of_commit(client: &Client, repo: &Repository, commit: &Sha) -> Result<Checks> {
    let mut checks = statuses::checks(client, repo, commit).await?;
    checks.failed.retain(|check| !was_cancelled(check));
    Ok(checks)
}

fn was_cancelled(check: &FailedCheck) -> bool {
    let description = check.report.raw();
    CANCELLED.iter().any(|start| description.starts_with(start))
}
