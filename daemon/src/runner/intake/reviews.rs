//! Turns the revisions of open pull requests into reviews.

use anyhow::Result;
use jiff::Timestamp;

use super::poll::Poll;
use crate::{
    domain::{
        facts::{Comment, Pull, name_of},
        job::{Event, Job, Kind, Origin, PullOrigin, State},
        policy::{self, command::Command},
        review::admission::{self, Admission, FORK_RUNS, FORK_WINDOW, FORKS_IN_QUARANTINE},
    },
    store::{self, Actor},
};

/// Queues a review of the pull request's revision, if one is due. Returns why not, if it is
/// skipped.
pub async fn review_if_due(poll: &mut Poll<'_>, pull: &Pull) -> Result<Option<String>> {
    let number = pull.issue.number;
    let policy = poll.repo.config.workflow.review;
    let latest = poll
        .store
        .jobs_on(poll.key(number), Kind::Review, 1)
        .await?
        .pop();
    let job_to_reopen = match admission::admit(pull, latest.as_ref(), policy, Timestamp::now()) {
        Admission::Covered => return Ok(None),
        Admission::Skip(why) => return Ok(Some(why)),
        Admission::Reopen(job) => Some(job),
        Admission::New => None,
    };

    if pull.fork
        && let Some(why) = limit_on_forks(poll, pull).await?
    {
        return Ok(Some(why));
    }

    // The list can lag behind the pull request itself, and must not bring an old revision back.
    if latest.is_some() {
        let now = poll.tracker.pull(poll.repository, number).await?;
        let is_as_listed =
            now.is_some_and(|now| now.issue.open && !now.draft && now.revision == pull.revision);
        if !is_as_listed {
            return Ok(None);
        }
    }

    if let Some(job) = job_to_reopen {
        let retried = Event::Retried {
            note: None,
            continues: false,
        };
        poll.store.apply(Actor::Daemon, job, retried).await?;
    } else {
        let comments = poll.tracker.discussion(poll.repository, number).await?;
        queue_review(poll, pull, &comments, None).await?;
    }
    Ok(None)
}

/// Makes the job that reviews the pull request's revision. `command` asked for it, if anything did.
pub async fn queue_review(
    poll: &mut Poll<'_>,
    pull: &Pull,
    comments: &[Comment],
    command: Option<&Command>,
) -> Result<()> {
    let mut people = vec![&pull.issue.author];
    people.extend(comments.iter().map(|comment| &comment.author));
    let admitted = policy::admit_pull(pull, comments, &poll.writers(&people).await?);

    let asker = command.map_or(&pull.issue.author, |command| &command.comment.author);
    let origin = Origin {
        pull: Some(PullOrigin::of(pull, poll.repo.forge.id())),
        strangers: admitted.strangers,
        commands: command.iter().map(|command| command.key.clone()).collect(),
        ..poll.origin(Kind::Review, admitted.title, name_of(asker))
    };
    poll.store
        .create_job(
            Actor::Daemon,
            origin,
            admitted.request,
            pull.revision.clone(),
        )
        .await?;
    Ok(())
}

/// Returns a message if this fork must wait. Anybody can open one, so forks have limits.
async fn limit_on_forks(poll: &Poll<'_>, pull: &Pull) -> store::Result<Option<String>> {
    let lane = PullOrigin::of(pull, poll.repo.forge.id()).lane(&poll.repo.config.name);
    if poll
        .store
        .quota_used(lane, Timestamp::now() - FORK_WINDOW)
        .await?
        >= FORK_RUNS
    {
        let author = name_of(&pull.issue.author);
        return Ok(Some(format!(
            "forks by {author} have had their {FORK_RUNS} runs for this hour. It is taken later"
        )));
    }

    let waiting = poll.store.jobs_in(&[State::NeedsAttention]).await?;
    let is_a_quarantined_fork = |job: &&Job| job.origin.is_fork() && job.progress.is_quarantined();
    if waiting.iter().filter(is_a_quarantined_fork).count() >= FORKS_IN_QUARANTINE {
        return Ok(Some(format!(
            "{FORKS_IN_QUARANTINE} forks' workspaces are in quarantine. It is taken once you have \
             decided on one"
        )));
    }
    Ok(None)
}
