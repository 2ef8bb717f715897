//! Turns the revisions of open pull requests into reviews.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;

use super::poll::Poll;
use crate::{
    domain::{
        facts::{Comment, Pull, name_of},
        ids::JobId,
        job::{Base, Event, Job, Kind, Origin, PullOrigin, State},
        policy::command::Command,
        review::admission::{self, Admission, FORK_RUNS, FORK_WINDOW, FORKS_IN_QUARANTINE},
    },
    runner::shared::history::authors_of,
    store::{self, Actor},
};

/// For each pull request, the revision whose paths `review_paths` was found to leave out.
pub type UnwantedPaths = HashMap<u64, Base>;

/// Queues a review of the pull request's revision, if one is due. Returns why not, if it is
/// skipped.
pub async fn review_if_due(
    poll: &Poll<'_>,
    pull: &Pull,
    unwanted: &mut UnwantedPaths,
) -> Result<Option<String>> {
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

    if let Some(why) = reason_to_leave_out(poll, pull, unwanted).await? {
        return Ok(Some(why.into()));
    }
    if let Some(job) = giver_of_a_second_opinion(poll, pull).await? {
        return Ok(Some(format!(
            "its head had a second opinion in job {job}. `/cordon review` asks for another review"
        )));
    }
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
    poll: &Poll<'_>,
    pull: &Pull,
    comments: &[Comment],
    command: Option<&Command>,
) -> Result<()> {
    let admitted = poll.reader.for_a_review(pull, comments).await?;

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

/// Returns a message if the operator has chosen not to have such pull requests reviewed.
async fn reason_to_leave_out(
    poll: &Poll<'_>,
    pull: &Pull,
    unwanted: &mut UnwantedPaths,
) -> Result<Option<&'static str>> {
    let filter = &poll.repo.config.workflow.review_filter;
    let objection = filter.objection(pull);
    if objection.is_some() || filter.paths.is_none() {
        return Ok(objection);
    }

    let number = pull.issue.number;
    if unwanted.get(&number) != Some(&pull.revision) {
        let changed = poll.tracker.changed_paths(poll.repository, number).await?;
        if changed.is_none_or(|paths| filter.wants_any_of(&paths)) {
            return Ok(None);
        }
        unwanted.insert(number, pull.revision.clone());
    }
    Ok(Some("`review_paths` leaves out all that it changes"))
}

/// Returns the job whose plan gives the pull request's head the status of a second opinion.
async fn giver_of_a_second_opinion(poll: &Poll<'_>, pull: &Pull) -> store::Result<Option<JobId>> {
    // A poll can find a pull request before the job that opens it has recorded that.
    let key = poll.key(pull.issue.number);
    let mut jobs = poll.store.jobs_in(&[State::Publishing]).await?;
    if let Some(first_job) = poll.store.opener_of(key.clone()).await? {
        jobs.extend(authors_of(poll.store, key, first_job).await?);
    }

    for job in jobs
        .into_iter()
        .filter(|job| job.origin.kind.changes_code())
    {
        if let Some(digest) = job.progress.gate.plan
            && let Some(plan) = poll.store.open_plan(digest).await?
            && plan.sets_the_status_of(&pull.revision.commit)
        {
            return Ok(Some(job.id));
        }
    }
    Ok(None)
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
