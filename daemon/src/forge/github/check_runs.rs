//! Reads the check runs of a commit, which GitHub keeps apart from its statuses.

use serde_json::Value;

use crate::{
    domain::{facts::FailedCheck, ids::Sha},
    forge::{
        error::Result,
        repository::Repository,
        rest::{
            client::Client,
            json::{items, text},
        },
    },
};

/// Lists the check runs that failed or timed out. Only the first page is read.
pub async fn failed(client: &Client, repo: &Repository, commit: &Sha) -> Result<Vec<FailedCheck>> {
    let mut url = client.repo_url(repo, &format!("commits/{commit}/check-runs"));
    url.set_query(Some("per_page=100"));
    let found: Value = client.get(url).await?.json()?;

    let failed = items(&found["check_runs"])
        .filter(|run| matches!(text(&run["conclusion"]), "failure" | "timed_out"))
        .map(failed_check);
    Ok(failed.collect())
}

fn failed_check(run: &Value) -> FailedCheck {
    let parts = ["title", "summary", "text"].map(|part| text(&run["output"][part]));

    FailedCheck {
        name: text(&run["name"]).into(),
        report: parts.join("\n").trim().into(),
    }
}
