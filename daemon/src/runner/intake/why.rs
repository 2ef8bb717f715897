//! Explains why an issue or a pull request has no job, for `cordon why`.

use anyhow::Result;

use crate::{
    domain::job::Job,
    runner::shared::{Repo, Shared},
};

/// Returns why an issue or a pull request gets no new job. `jobs` are those it has, newest first.
pub async fn why_no_job(shared: &Shared, repo: &Repo, number: u64, jobs: &[Job]) -> Option<String> {
    let health = repo.health().clone();
    let skipped = health.skipped.get(&number).cloned();
    let error = health.errors.get(&number);
    let noted = skipped.or(error.map(|error| format!("the last poll failed on it: {error}")));

    let has_an_open_job = jobs.first().is_some_and(|job| job.progress.state.is_open());
    if noted.is_some() || has_an_open_job {
        return noted;
    }

    match ask_the_forge(repo, number, !jobs.is_empty()).await {
        Ok(Some(why)) => Some(why),
        Err(error) => Some(format!("the forge cannot be asked: {error:#}")),
        Ok(None) if shared.stop.is_set() => {
            Some("nothing is polled after `cordon stop-all`, until `cordon resume`".into())
        }
        Ok(None) => match health.failure {
            Some(failure) => Some(format!("the last poll failed: {failure}")),
            None if jobs.is_empty() => {
                Some("no poll has seen it yet. `cordon poll` looks now".into())
            }
            None => None,
        },
    }
}

/// Returns a reason if the issue or the pull request, as it is now, calls for no job.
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
    } else {
        return Ok(None);
    };
    Ok(Some(why))
}
