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
const RUN_NOT_FOUND: &str =
    "Gitea did not list its run. That needs Gitea 1.26, or else 1.25 and an owner's token";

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
    let log = match job_of(client, repo, commit, check).await {
        Ok(Some(job)) => end_of_log(client, repo, job).await,
        Ok(None) => None,
        Err(why) => Some(Err(why)),
    };
    CheckDetails {
        log,
        ..CheckDetails::default()
    }
}

/// Finds the job whose page the check's status links to. Before 1.25, Gitea cannot list jobs.
async fn job_of(
    client: &Client,
    repo: &Repository,
    commit: &Sha,
    check: &FailedCheck,
) -> std::result::Result<Option<u64>, String> {
    let link = check.link.as_deref().unwrap_or_default();
    let Some((run_page, _)) = link.rsplit_once("/jobs/") else {
        return Ok(None);
    };
    let run = run_page.rsplit_once("/actions/runs/");
    let Some(run) = run.and_then(|(_, run)| run.parse::<u64>().ok()) else {
        return Ok(None);
    };

    let id_of_page = async |path: &str, query: &str, field: &str, page: &str| {
        let mut url = client.repo_url(repo, path);
        url.set_query(Some(&format!("{query}limit=50")));
        let listed: Value = client.get(url).await.ok()?.json().ok()?;
        let found = items(&listed[field]).find(|it| text(&it["html_url"]).ends_with(page));
        found?["id"].as_u64()
    };
    let job_in = async |run: u64| {
        let path = format!("actions/runs/{run}/jobs");
        id_of_page(&path, "", "jobs", link).await
    };

    // From 1.26 on, the link has the run's id. In 1.25 it has a number that may differ from the id.
    if let Some(job) = job_in(run).await {
        return Ok(Some(job));
    }
    let of_the_commit = format!("head_sha={commit}&");
    let run = id_of_page("actions/runs", &of_the_commit, "workflow_runs", run_page).await;
    Ok(job_in(run.ok_or(RUN_NOT_FOUND)?).await)
}

fn was_cancelled(check: &FailedCheck) -> bool {
    let description = check.report.raw();
    CANCELLED.iter().any(|start| description.starts_with(start))
}

#[cfg(test)]
mod tests {
    use http::Response;

    use super::*;
    use crate::forge::{
        gitea::open_account,
        rest::test_server::{repository, serve},
    };

    #[tokio::test]
    async fn a_log_of_32_mib_is_read_and_a_longer_one_is_not() {
        const END: &str = "\nthe last line";
        let read_a_log_of = async |bytes: usize| {
            let log = move |_| Response::new("a".repeat(bytes - END.len()) + END);
            let client = serve(open_account, log).await;
            end_of_log(&client, &repository(), 1).await.unwrap()
        };

        let end = read_a_log_of(32 << 20).await.unwrap();
        assert_eq!(end.raw(), "the last line");

        let why = read_a_log_of((32 << 20) + 1).await.unwrap_err();
        assert!(why.contains("is larger than 32"), "{why}");
    }
}
