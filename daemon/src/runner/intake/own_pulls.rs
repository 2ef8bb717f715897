//! Follows the pull requests that Cordon opened to their end.

use anyhow::Result;
use futures_util::future::join_all;

use super::poll::Poll;
use crate::{
    domain::{facts::Pull, ids::Subject, job::Job},
    runner::shared::reader::AT_ONCE,
    store::{Ending, OwnPull},
};

/// One poll asks about this many of the pull requests that ended before Cordon recorded how.
const MAX_UNKNOWN_ENDINGS: usize = 20;
/// Each poll asks again about this many of the newest pull requests that were closed unmerged.
/// They may be reopened and merged between two polls. An unchanged answer counts against no limit.
const MAX_CLOSED_WATCHED: usize = 3;

/// Asks the forge about each of Cordon's pull requests whose record may be wrong or incomplete.
///
/// `is_listed` says whether a number is in the forge's list of open pull requests.
pub async fn follow_own_pulls(
    poll: &Poll<'_>,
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

    for some in [changed, unknown, closed].concat().chunks(AT_ONCE) {
        let outcomes = join_all(some.iter().map(|own| follow_own_pull(poll, *own))).await;
        for (own, outcome) in some.iter().zip(outcomes) {
            if let Err(error) = outcome {
                poll.note_error(Subject::Pull(own.number), error);
            }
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
