//! Follows the pull requests that Cordon opened: their revisions, and their end.

use anyhow::Result;

use super::poll::Poll;
use crate::{
    domain::{
        facts::{FailedCheck, Pull, name_of},
        ids::{JobId, Subject},
        job::{Base, Job, Kind, Origin, PullOrigin, notice::Notice},
        policy::command::{self, Command},
    },
    store::{Actor, Ending, Judgement, OwnPull},
};

/// One poll asks about this many of the pull requests that ended before Cordon recorded how.
const MAX_UNKNOWN_ENDINGS: usize = 20;
/// Each poll asks again about this many of the newest pull requests that were closed unmerged.
/// They may be reopened and merged between two polls. An unchanged answer counts against no limit.
const MAX_CLOSED_WATCHED: usize = 3;

/// Makes one revision of all the `commands` and failed checks. Returns why not, if it makes none.
///
/// `first_job` opened the pull request. `check_is_judged` says that a failed check on this head has
/// had its answer.
pub async fn revise_if_asked(
    poll: &mut Poll<'_>,
    pull: &Pull,
    first_job: JobId,
    commands: &[&Command],
    check_is_judged: bool,
) -> Result<Option<String>> {
    let config = &poll.repo.config;
    let policy = config.workflow.revise;
    let number = pull.issue.number;
    let head = &pull.revision.commit;

    let mut failed_checks = Vec::new();
    if policy.on_failed_check && !check_is_judged {
        failed_checks = readable_failed_checks(poll, pull).await;
    }
    let mut keys: Vec<_> = commands.iter().map(|command| command.key.clone()).collect();
    if !failed_checks.is_empty() {
        keys.push(command::check_key(head));
    }
    if keys.is_empty() {
        return Ok(None);
    }

    let rounds = poll
        .store
        .jobs_on(poll.key(number), Kind::Revise, u32::MAX)
        .await?;
    if let Some(open) = rounds.iter().find(|job| job.progress.state.is_open()) {
        return Ok(Some(format!(
            "its next revision waits for job {} to end",
            open.id
        )));
    }
    if rounds.len() >= policy.rounds as usize {
        let why = format!("its {} `revise_rounds` are used up", policy.rounds);
        let tells_the_asker = config.gives_notice() && !commands.is_empty();
        let notice = tells_the_asker.then_some((first_job, Notice::RoundsUsed));
        let refused = Judgement::Refused(why.clone());
        poll.store
            .judge_commands(poll.key(number), keys, refused, notice)
            .await?;
        return Ok(Some(why));
    }

    // The list can lag, and a check that failed on an earlier head is of no interest.
    let now = poll.tracker.pull(poll.repository, number).await?;
    if !now.is_some_and(|now| now.issue.open && now.revision == pull.revision) {
        return Ok(None);
    }

    let line_comments = poll.tracker.unresolved(poll.repository, number).await?;
    let authors: Vec<_> = line_comments
        .iter()
        .map(|each| &each.comment.author)
        .collect();
    let writers = poll.writers(&authors).await?;
    let first_request = poll.store.request(first_job).await?;
    let request = command::revision(
        first_request,
        commands,
        &line_comments,
        &failed_checks,
        &writers,
    );

    let first_origin = poll.store.job(first_job).await?.origin;
    let asker = commands
        .last()
        .map_or("a failed check", |command| name_of(&command.comment.author));
    let origin = Origin {
        pull: Some(PullOrigin::of(pull, poll.repo.forge.id())),
        // Their words are in the revision's prompt, and shaped the code that it starts from.
        strangers: first_origin.strangers,
        commands: keys,
        notices: config.gives_notice(),
        ..poll.origin(Kind::Revise, first_origin.title, asker)
    };
    let base = Base {
        branch: pull.head_branch.clone(),
        commit: head.clone(),
    };
    poll.store
        .create_job(Actor::Daemon, origin, request, base)
        .await?;
    Ok(None)
}

/// Lists the checks that failed on a pull request's head, as far as they can be read.
///
/// The operator is told of the rest. People's requests must not wait for them.
async fn readable_failed_checks(poll: &mut Poll<'_>, pull: &Pull) -> Vec<FailedCheck> {
    match poll
        .tracker
        .checks(poll.repository, &pull.revision.commit)
        .await
    {
        Ok(checks) => {
            for why in checks.unreadable {
                poll.note_trouble(format!("`revise_on_failed_check` is set, but {why}"));
            }
            checks.failed
        }
        Err(error) => {
            let error = anyhow::Error::from(error).context("its checks cannot be read");
            poll.note_error(Subject::Pull(pull.issue.number), error);
            Vec::new()
        }
    }
}

/// Asks the forge about each of Cordon's pull requests whose record may be wrong or incomplete.
///
/// `is_listed` says whether a number is in the forge's list of open pull requests.
pub async fn follow_own_pulls(
    poll: &mut Poll<'_>,
    own_pulls: &[OwnPull],
    is_listed: impl Fn(u64) -> bool,
) {
    let (changed, unchanged): (Vec<OwnPull>, Vec<OwnPull>) = own_pulls
        .iter()
        .partition(|own| own.open != is_listed(own.number));
    let newest_with = |ending: Option<Ending>, most: usize| -> Vec<OwnPull> {
        let newest_first = unchanged.iter().rev().copied();
        let found = newest_first.filter(|own| !own.open && own.ending == ending);
        found.take(most).collect()
    };
    let unknown = newest_with(None, MAX_UNKNOWN_ENDINGS);
    let closed = newest_with(Some(Ending::Closed), MAX_CLOSED_WATCHED);

    for own in [changed, unknown, closed].concat() {
        if let Err(error) = follow_own_pull(poll, own).await {
            poll.note_error(Subject::Pull(own.number), error);
        }
    }
}

/// Records where one of Cordon's pull requests stands, if the forge says something new.
///
/// If it has just been closed without a merge, the issue that Cordon closed for it is reopened.
async fn follow_own_pull(poll: &Poll<'_>, own: OwnPull) -> Result<()> {
    let pull = poll.tracker.pull(poll.repository, own.number).await?;
    let ending = match &pull {
        Some(pull) if pull.issue.open => None,
        Some(pull) if pull.merged => Some(Ending::Merged),
        Some(_) => Some(Ending::Closed),
        None => Some(Ending::Gone),
    };
    let open = ending.is_none();
    if open == own.open && ending == own.ending {
        return Ok(());
    }

    // A job that is still publishing may have yet to close its issue.
    let job = poll.store.job(own.job).await?;
    if open != own.open && job.progress.state.is_open() {
        return Ok(());
    }

    let was_just_rejected = own.open && ending == Some(Ending::Closed);
    let mut issue_to_reopen = None;
    if let Some(rejected) = pull.filter(|_| was_just_rejected)
        && let Some(issue) = job.origin.number()
        && is_closed_by_cordon(poll, &job, issue, &rejected).await?
    {
        issue_to_reopen = Some(issue);
    }

    let now = OwnPull {
        open,
        ending,
        ..own
    };
    Ok(poll
        .store
        .update_own_pull(now, own.open, issue_to_reopen)
        .await?)
}

async fn is_closed_by_cordon(poll: &Poll<'_>, job: &Job, issue: u64, pull: &Pull) -> Result<bool> {
    let gate = &job.progress.gate;
    let Some(digest) = gate.plan.clone() else {
        return Ok(false);
    };
    let plan = poll.store.open_plan(digest.clone()).await?;
    let has_closed_it = plan
        .is_some_and(|plan| plan.closes_its_issue() && gate.writes as usize >= plan.actions.len());
    let writes = poll.store.writes(digest).await?;
    let last_receipt = writes.last().and_then(|write| write.receipt.as_ref());
    let was_skipped = last_receipt.is_some_and(|receipt| receipt.forgone);
    if !has_closed_it || was_skipped {
        return Ok(false);
    }

    let now = poll.tracker.issue(poll.repository, issue).await?;
    if now.is_none_or(|issue| issue.open) {
        return Ok(false);
    }

    // If somebody has reopened the issue since, then closing it again was their decision.
    let reopened_at = poll.tracker.reopened(poll.repository, issue).await?;
    Ok(reopened_at.is_none_or(|at| Some(at) < pull.opened_at))
}
