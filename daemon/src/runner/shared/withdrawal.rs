//! Asks the forge whether a job's request still stands.

use super::{reader::Discussion, repo::Repo};
use crate::{
    domain::{
        job::{Event, IssueOrigin, Job, Kind, Reason},
        policy::{self, command},
        review::admission,
    },
    forge::{self, Repository, Tracker},
};

/// Returns the event that ends `job`, if the forge says that its request no longer stands.
pub async fn withdrawal(
    repo: &Repo,
    repository: &Repository,
    job: &Job,
) -> forge::Result<Option<Event>> {
    if job.origin.repo_identity != repository.identity {
        let why = format!("{} is now another repository", job.origin.repo);
        return Ok(Some(Event::Withdrawn { why }));
    }
    // Work that an operator submitted stands until the operator discards it.
    let Some(tracker) = repo.forge.tracker() else {
        return Ok(None);
    };

    if let Some(pull) = &job.origin.pull {
        withdrawal_on_a_pull(repo, tracker, repository, job, pull.number).await
    } else if let Some(issue) = &job.origin.issue {
        withdrawal_on_an_issue(tracker, repository, issue).await
    } else {
        Ok(None)
    }
}

/// Returns the event for a revision whose pull request has a newer commit.
pub fn head_moved(branch: &str) -> Event {
    let detail =
        format!("somebody has pushed to {branch} since. Retry the job, to start from there");
    Event::flag(Reason::Stale, detail)
}

async fn withdrawal_on_a_pull(
    repo: &Repo,
    tracker: &dyn Tracker,
    repository: &Repository,
    job: &Job,
    number: u64,
) -> forge::Result<Option<Event>> {
    let workflow = &repo.config.workflow;
    let pull = tracker.pull(repository, number).await?;
    let ended = admission::withdrawal(job, pull.as_ref(), workflow.review);
    if ended.is_some() || job.origin.kind != Kind::Revise {
        return Ok(ended);
    }

    // A revision also needs one of the commands that asked for it.
    let standing = Discussion::read(tracker, repository, number)
        .await?
        .commands;
    Ok(command::withdrawal(job, &standing, workflow.revise))
}

async fn withdrawal_on_an_issue(
    tracker: &dyn Tracker,
    repository: &Repository,
    origin: &IssueOrigin,
) -> forge::Result<Option<Event>> {
    let IssueOrigin { number, label, .. } = origin;
    let latest_labelling = async {
        match origin.submitted_at {
            None => tracker.labelling(repository, *number, label).await,
            Some(_) => Ok(None),
        }
    };
    let (issue, labelling) = tokio::join!(tracker.issue(repository, *number), latest_labelling);

    // The forge refuses the second question about an issue that is gone.
    let issue = issue?;
    let labelling = if issue.is_some() { labelling? } else { None };
    Ok(policy::withdrawal(
        origin,
        issue.as_ref(),
        labelling.as_ref(),
    ))
}
