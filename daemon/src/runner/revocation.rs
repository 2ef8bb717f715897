//! Asks the forge whether a job is still wanted.

use super::Repo;
use crate::{
    domain::{
        job::{Event, Job, Kind},
        policy,
        policy::command,
        review::admission,
    },
    forge::{
        Repository, {self},
    },
};

/// The event that ends `job`, if the forge says that its request no longer stands.
pub(super) async fn revocation(
    repo: &Repo,
    repository: &Repository,
    job: &Job,
) -> forge::Result<Option<Event>> {
    if job.origin.repo_identity != repository.identity {
        return Ok(Some(Event::Withdrawn {
            why: format!("{} is now another repository", job.origin.repo),
        }));
    }
    let Some(tracker) = repo.forge.tracker() else {
        return Ok(None);
    };
    if let Some(origin) = &job.origin.pull {
        let pull = tracker.pull(repository, origin.number).await?;
        let revoked = admission::revocation(job, pull.as_ref(), repo.config.workflow.review);
        if revoked.is_some() || job.origin.kind != Kind::Revise {
            return Ok(revoked);
        }
        let (comments, reviews) = tokio::try_join!(
            tracker.discussion(repository, origin.number),
            tracker.reviews(repository, origin.number)
        )?;
        return Ok(command::revocation(
            job,
            &command::commands(&comments, &reviews),
            repo.config.workflow.revise,
        ));
    }
    let Some(origin) = &job.origin.issue else {
        return Ok(None);
    };
    let issue = tracker.issue(repository, origin.number).await?;
    let latest = match issue {
        Some(_) => {
            tracker
                .labelling(repository, origin.number, &origin.label)
                .await?
        }
        None => None,
    };
    Ok(policy::revocation(origin, issue.as_ref(), latest.as_ref()))
}
