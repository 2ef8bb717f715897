//! Reads the statuses of a commit.

use serde_json::Value;

use super::{
    client::Client,
    json::text,
    paging::{Layout, Listing, required, try_list},
};
use crate::{
    domain::{
        facts::{Checks, FailedCheck},
        ids::Sha,
        plan::STATUS_CONTEXT,
    },
    forge::{error::Result, repository::Repository},
};

/// Returns the latest status of each name.
pub async fn latest(client: &Client, repo: &Repository, commit: &Sha) -> Result<Vec<Value>> {
    required(try_latest(client, repo, commit).await?)
}

/// Returns the statuses that report a failure, apart from Cordon's own.
pub async fn checks(client: &Client, repo: &Repository, commit: &Sha) -> Result<Checks> {
    let mut checks = Checks::default();
    let statuses = match try_latest(client, repo, commit).await? {
        Ok(statuses) => statuses,
        Err(refusal) => {
            checks.unreadable.push(format!(
                "commit statuses cannot be read: {}. Give Cordon read access to them",
                refusal.complaint()
            ));
            return Ok(checks);
        }
    };

    let state_field = client.account.conventions.status_state_field;
    for status in statuses {
        let name = text(&status["context"]);
        let has_failed = matches!(text(&status[state_field]), "failure" | "error");
        let is_ours = name.eq_ignore_ascii_case(STATUS_CONTEXT);

        if has_failed && !is_ours {
            checks.failed.push(FailedCheck {
                name: name.into(),
                report: text(&status["description"]).into(),
                id: None,
                link: status["target_url"].as_str().map(Into::into),
            });
        }
    }
    Ok(checks)
}

async fn try_latest(client: &Client, repo: &Repository, commit: &Sha) -> Result<Listing<Value>> {
    let url = client.repo_url(repo, &format!("commits/{commit}/status"));
    try_list(client, url, Layout::Within("statuses")).await
}
