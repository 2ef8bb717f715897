//! Reads the check runs of a commit, which GitHub keeps apart from its statuses.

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
            json::text,
            paging::{Layout, try_list},
        },
    },
};

/// Returns the check runs that failed or timed out.
pub async fn checks(client: &Client, repo: &Repository, commit: &Sha) -> Result<Checks> {
    let url = client.repo_url(repo, &format!("commits/{commit}/check-runs"));
    let mut checks = Checks::default();

    match try_list::<Value>(client, url, Layout::Within("check_runs")).await? {
        Ok(runs) => {
            let failed = runs
                .iter()
                .filter(|run| matches!(text(&run["conclusion"]), "failure" | "timed_out"));
            checks.failed.extend(failed.map(failed_check));
        }
        Err(refusal) => checks.unreadable.push(format!(
            "check runs cannot be read: {}. Use an App with read access to checks, or a classic \
             token. A fine-grained token cannot be given that access",
            refusal.complaint()
        )),
    }
    Ok(checks)
}

/// Reads a check run's first annotations. A job of Actions has the same id, and also has a log.
pub async fn details(client: &Client, repo: &Repository, id: u64) -> CheckDetails {
    let url = client.repo_url(repo, &format!("check-runs/{id}/annotations"));
    let (annotations, log) = tokio::join!(client.get(url), end_of_log(client, repo, id));
    let annotations = annotations.and_then(|reply| reply.json::<Vec<Value>>());

    let describe = |annotation: &Value| {
        let [path, level, message] =
            ["path", "annotation_level", "message"].map(|field| text(&annotation[field]));
        format!("{path}:{}: {level}: {message}", annotation["start_line"]).into()
    };
    CheckDetails {
        annotations: annotations.iter().flatten().map(describe).collect(),
        log,
    }
}

fn failed_check(run: &Value) -> FailedCheck {
    let parts = ["title", "summary", "text"].map(|part| text(&run["output"][part]));

    FailedCheck {
        name: text(&run["name"]).into(),
        report: parts.join("\n").trim().into(),
        id: run["id"].as_u64(),
        link: None,
    }
}
