//! Explains why an issue or a pull request has no job, for `cordon why`.

use anyhow::Result;

use crate::{domain::job::Job, runner::shared::Repo};

/// Returns why an issue or a pull request gets no new job. `jobs` are those it has, newest first.
pub async fn why_no_job(repo: &Repo, number: u64, jobs: &[Job]) -> Option<String> {
    let skipped = repo.health().skipped.get(&number).cloned();
    let has_an_open_job = jobs.first().is_some_and(|job| job.progress.state.is_open());
    if skipped.is_some() || has_an_open_job {
        return skipped;
    }

    let answer = ask_the_forge(repo, number, !jobs.is_empty()).await;
    answer.unwrap_or_else(|error| Some(format!("the forge cannot be asked: {error:#}")))
}

async fn ask_the_forge(repo: &Repo, number: u64, has_jobs: bool) -> Result<Option<String>> {
    let Some(tracker) = repo.forge.tracker() else {
        return Ok(Some(
            "a local repository has no issues. Use `cordon submit`".into(),
        ));
    };
    let repository = repo.open().await?;
    let Some(issue) = tracker.issue(&repository, number).await? else {
        return Ok(Some(
            "the repository has no such issue or pull request".into(),
        ));
    };

    let workflow = &repo.config.workflow;
    let is_a_pull = tracker.pull(&repository, number).await?.is_some();
    let has_a_label = workflow
        .labels()
        .iter()
        .any(|(_, label)| issue.has_label(label));

    let why = if !issue.open {
        "it is closed".into()
    } else if is_a_pull && !workflow.review.enabled && !has_jobs {
        "it is a pull request, and `review` is off".into()
    } else if !is_a_pull && !has_a_label {
        format!(
            "it does not have the label {}, or {}",
            workflow.fix_label, workflow.investigate_label
        )
    } else if has_jobs {
        return Ok(None);
    } else {
        "no poll has seen it yet. `cordon poll` looks now".into()
    };
    Ok(Some(why))
}
