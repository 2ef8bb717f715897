//! Reads the statuses of a commit.

use serde_json::Value;

use super::{
    client::Client,
    json::{items, text},
};
use crate::{
    domain::{facts::FailedCheck, ids::Sha, plan::STATUS_CONTEXT},
    forge::{error::Result, repository::Repository},
};

/// Returns the latest status of each name. Only the first page is read.
pub async fn latest(client: &Client, repo: &Repository, commit: &Sha) -> Result<Vec<Value>> {
    // Forges have two names for the size of a page, and each ignores the name that it lacks.
    let mut url = client.repo_url(repo, &format!("commits/{commit}/status"));
    url.set_query(Some("per_page=100&limit=50"));
    let combined: Value = client.get(url).await?.json()?;

    Ok(items(&combined["statuses"]).cloned().collect())
}

/// Lists the statuses that report a failure, apart from Cordon's own.
pub async fn failed(client: &Client, repo: &Repository, commit: &Sha) -> Result<Vec<FailedCheck>> {
    let state_field = client.account.conventions.status_state_field;

    let mut failed = Vec::new();
    for status in latest(client, repo, commit).await? {
        let name = text(&status["context"]);
        let has_failed = matches!(text(&status[state_field]), "failure" | "error");
        let is_ours = name.eq_ignore_ascii_case(STATUS_CONTEXT);

        if has_failed && !is_ours {
            failed.push(FailedCheck {
                name: name.into(),
                report: text(&status["description"]).into(),
            });
        }
    }
    Ok(failed)
}
