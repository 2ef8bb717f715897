//! Posts the notices that are pending, each once.

use std::slice;

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    domain::{
        job::{Job, State, notice::Notice},
        plan::Action,
    },
    forge::{self, Repository},
    runner::{
        pipeline::LANDING_TIME,
        shared::{Repo, Shared, plan_files},
    },
    store::{
        NoticeOutcome::{self, Dropped, Given},
        PendingNotice,
    },
};

/// The most notices in one poll. Writes are paced, and a poll must end.
const PER_POLL: u32 = 20;

/// Posts a repository's oldest pending notices. It tries them all, and returns the first error.
pub async fn give_notices(shared: &Shared, repo: &Repo) -> Result<()> {
    let mut first_error = None;
    for pending in shared.store.notices(&repo.config.name, PER_POLL).await? {
        match give(shared, repo, pending).await {
            Ok(Some(outcome)) => {
                // A comment then says why the issue is open again.
                let has_reopened = pending.notice == Notice::Reopen && matches!(outcome, Given(_));
                let next = (has_reopened && repo.config.gives_notice()).then_some(Notice::Reopened);
                shared.store.settle_notice(pending, outcome, next).await?;
            }
            Ok(None) => {}
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    first_error.map_or(Ok(()), Err)
}

/// Returns what became of the notice, or `None` if it must wait for a later poll.
async fn give(
    shared: &Shared,
    repo: &Repo,
    pending: PendingNotice,
) -> Result<Option<NoticeOutcome>> {
    if shared.stop.is_set() {
        return Ok(None);
    }
    let job = shared.store.job(pending.job).await?;
    let repository = repo.open().await?;
    if let Some(why) = reason_to_drop(repo, &repository, &job, pending).await? {
        return Ok(Some(Dropped(why.into())));
    }

    let action = pending.notice.action(
        job.id,
        pending.number,
        &shared.store.installation,
        pending.id,
    );
    if let Some(begun) = pending.begun_at {
        let may_still_land = (begun..begun + LANDING_TIME).contains(&Timestamp::now());
        match repo.forge.find(&repository, &action).await {
            Ok(Some(receipt)) => return Ok(Some(Given(receipt.made))),
            Ok(None) if may_still_land => return Ok(None),
            Ok(None) => {}
            Err(error @ (forge::Error::Unavailable { .. } | forge::Error::Git(_))) => {
                return Err(error.into());
            }
            Err(error) => return Ok(Some(Dropped(error.to_string()))),
        }
    }

    // A job's tokens are revoked together, so a notice must not overlap with its publishing.
    if job.progress.state == State::Publishing {
        return Ok(None);
    }
    if pending.notice == Notice::Taken && !job.progress.state.is_open() {
        return Ok(Some(Dropped("the job has ended".into())));
    }

    let outcome = tokio::select! {
        biased;
        () = shared.stop.stopped() => Ok(None),
        outcome = post(shared, repo, repository, &job, pending, &action) => outcome.map(Some),
    };
    shared.revoker.revoke(repo, job.id).await;
    outcome
}

async fn reason_to_drop(
    repo: &Repo,
    repository: &Repository,
    job: &Job,
    pending: PendingNotice,
) -> forge::Result<Option<&'static str>> {
    let is_allowed = match pending.notice {
        // Reopening an issue undoes a write of Cordon's own, so `notices` does not turn it off.
        Notice::Reopen => repo.config.tier.publishes(),
        _ => repo.config.gives_notice(),
    };
    if !is_allowed || job.origin.repo_identity != repository.identity {
        return Ok(Some("the config has changed"));
    }

    if let Some(tracker) = repo.forge.tracker()
        && tracker.issue(repository, pending.number).await?.is_none()
    {
        return Ok(Some("the issue is gone"));
    }
    Ok(None)
}

async fn post(
    shared: &Shared,
    repo: &Repo,
    mut repository: Repository,
    job: &Job,
    pending: PendingNotice,
    action: &Action,
) -> Result<NoticeOutcome> {
    let objects = plan_files::open_objects(shared, repo, None)?;
    let on_a_pull = job
        .origin
        .issue
        .as_ref()
        .is_none_or(|issue| issue.number != pending.number);
    repo.forge
        .authorize(&mut repository, job.id, slice::from_ref(action), on_a_pull)
        .await?;

    shared.store.begin_notice(pending).await?;
    match repo.forge.apply(&repository, action, &objects.git).await {
        Ok(receipt) => Ok(Given(receipt.made)),
        Err(forge::Error::Refused(words)) => Ok(Dropped(words)),
        Err(error) => Err(error.into()),
    }
}
