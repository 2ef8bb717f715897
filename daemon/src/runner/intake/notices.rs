//! Posts the notices that are pending, each once.

use std::slice;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::{
    domain::{
        ids::NO_JOB,
        job::{Event, Job, State, notice::Notice},
        plan::{Action, marker_of, proposal::question_marker},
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
        match give(shared, repo, &pending).await {
            Ok(Some(outcome)) => {
                if let Dropped(why) = &outcome {
                    take_back_question(shared, &pending, why).await?;
                }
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

/// If the dropped notice is a question that a job still waits with, tells the job `why`.
async fn take_back_question(shared: &Shared, pending: &PendingNotice, why: &str) -> Result<()> {
    let store = &shared.store;
    let question = pending.job.filter(|_| pending.notice == Notice::Question);
    let Some((id, action)) = question.zip(pending.action(&store.installation)) else {
        return Ok(());
    };

    let job = store.job(id).await?;
    if !is_outdated(pending.notice, &action, &job, &store.installation) {
        let refused = Event::QuestionRefused { why: why.into() };
        store.apply_if_unchanged(&job, refused).await?;
    }
    Ok(())
}

/// Returns what became of the notice, or `None` if it must wait for a later poll.
async fn give(
    shared: &Shared,
    repo: &Repo,
    pending: &PendingNotice,
) -> Result<Option<NoticeOutcome>> {
    if shared.stop.is_set() {
        return Ok(None);
    }
    let repository = repo.open().await?;
    if let Some(why) = reason_to_drop(repo, &repository, pending).await? {
        return Ok(Some(Dropped(why.into())));
    }

    let installation = &shared.store.installation;
    let action = pending
        .action(installation)
        .context("a notice has no text")?;
    if let Some(begun) = pending.begun_at {
        let may_still_land =
            action.could_be_doubled() && (begun..begun + LANDING_TIME).contains(&Timestamp::now());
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

    if let Some(id) = pending.job {
        let job = shared.store.job(id).await?;
        // A job's tokens are revoked together, so a notice must not overlap with its publishing.
        if job.progress.state == State::Publishing {
            return Ok(None);
        }
        if is_outdated(pending.notice, &action, &job, installation) {
            return Ok(Some(Dropped("the job has moved on".into())));
        }
    }

    let outcome = tokio::select! {
        biased;
        () = shared.stop.stopped() => Ok(None),
        outcome = post(shared, repo, repository, pending, &action) => outcome.map(Some),
    };
    shared
        .revoker
        .revoke(repo, pending.job.unwrap_or(NO_JOB))
        .await;
    outcome
}

fn is_outdated(notice: Notice, action: &Action, job: &Job, installation: &str) -> bool {
    match (notice, action) {
        (Notice::Taken, _) => !job.progress.state.is_open(),
        (Notice::Question, Action::Comment { body, .. }) => {
            job.progress.question().is_none()
                || marker_of(body) != question_marker(job, installation)
        }
        _ => false,
    }
}

async fn reason_to_drop(
    repo: &Repo,
    repository: &Repository,
    pending: &PendingNotice,
) -> forge::Result<Option<&'static str>> {
    let is_allowed = match pending.notice {
        // These say more than how a job is going, so `status_comments` does not turn them off.
        Notice::Reopen | Notice::Question | Notice::Response => repo.config.tier.publishes(),
        _ => repo.config.gives_notice(),
    };
    if !is_allowed || pending.identity != repository.identity {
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
    pending: &PendingNotice,
    action: &Action,
) -> Result<NoticeOutcome> {
    let objects = plan_files::open_objects(shared, repo, None)?;
    let owner = pending.job.unwrap_or(NO_JOB);
    repo.forge
        .authorize(
            &mut repository,
            owner,
            slice::from_ref(action),
            pending.is_on_a_pull,
        )
        .await?;

    shared.store.begin_notice(pending.clone()).await?;
    match repo.forge.apply(&repository, action, &objects.git).await {
        Ok(receipt) => Ok(Given(receipt.made)),
        Err(forge::Error::Refused(words)) => Ok(Dropped(words)),
        Err(error) => Err(error.into()),
    }
}
