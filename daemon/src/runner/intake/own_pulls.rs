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
    store::{Actor, Judgement, OwnPull},
};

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

/// Records that one of Cordon's pull requests was closed or reopened, if the forge confirms it.
///
/// If it was closed without a merge, the issue that Cordon closed for it is reopened.
pub async fn follow_own_pull(poll: &Poll<'_>, own: OwnPull) -> Result<()> {
    let pull = poll.tracker.pull(poll.repository, own.number).await?;
    let open = pull.as_ref().is_some_and(|pull| pull.issue.open);
    let job = poll.store.job(own.job).await?;
    // A job that is still publishing may have yet to close its issue.
    if open == own.open || job.progress.state.is_open() {
        return Ok(());
    }

    let mut issue_to_reopen = None;
    if let Some(rejected) = pull.filter(|pull| !open && !pull.merged)
        && let Some(issue) = job.origin.number()
        && is_closed_by_cordon(poll, &job, issue, &rejected).await?
    {
        issue_to_reopen = Some(issue);
    }
    Ok(poll
        .store
        .update_own_pull(OwnPull { open, ..own }, issue_to_reopen)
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
