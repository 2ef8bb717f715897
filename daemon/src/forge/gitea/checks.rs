//! Reads a commit's checks from Gitea, which reports them all as statuses.

use serde_json::Value;

use crate::{
    domain::{
        facts::{CheckDetails, Checks, FailedCheck},
        ids::Sha,
    },
    forge::{
        error::Result,
        repository::Repository,
        rest::{
            client::Client,
            job_log::end_of_log,
            json::{items, text},
            statuses,
        },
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

/// Reads the log of a check that is a job of Actions. Gitea has no annotations.
pub async fn details(
    client: &Client,
    repo: &Repository,
    commit: &Sha,
    check: &FailedCheck,
) -> CheckDetails {
    let mut details = CheckDetails::default();
    if let Some(job) = job_of(client, repo, commit, check).await {
        details.log = end_of_log(client, repo, job).await;
    }
    details
}

/// Finds the job whose page the check's status links to. Before 1.25, Gitea cannot list jobs.
async fn job_of(
    client: &Client,
    repo: &Repository,
    commit: &Sha,
    check: &FailedCheck,
) -> Option<u64> {
    let link = check.link.as_ref()?;
    let (run_page, _) = link.rsplit_once("/jobs/")?;
    let id_of_page = async |url, field: &str, page: &str| {
        let listed: Value = client.get(url).await.ok()?.json().ok()?;
        let found = items(&listed[field]).find(|it| text(&it["html_url"]).ends_with(page));
        found?["id"].as_u64()
    };

    let mut runs = client.repo_url(repo, "actions/runs");
    runs.set_query(Some(&format!("head_sha={commit}&limit=50")));
    let run = id_of_page(runs, "workflow_runs", run_page).await?;

    let mut jobs = client.repo_url(repo, &format!("actions/runs/{run}/jobs"));
    jobs.set_query(Some("limit=50"));
    id_of_page(jobs, "jobs", link).await
}

fn was_cancelled(check: &FailedCheck) -> bool {
    let description = check.report.raw();
    CANCELLED.iter().any(|start| description.starts_with(start))
}
