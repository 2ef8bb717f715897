//! Settles which commit a run starts from, and gets that commit into the mirror.

use crate::{
    domain::job::{Base, Event, Job, Kind, Reason},
    runner::{
        pipeline::{
            context::RunContext,
            stage_error::{StageError, StageResult},
        },
        shared::{plan_files, withdrawal::withdrawal},
    },
};

/// Returns the job with the base that this run starts from.
///
/// A revision and an operator's retry start from the branch as it is now. They also end here if
/// their request no longer stands. Any other run keeps the job's base.
pub async fn renew_base(run: &RunContext<'_>) -> StageResult<Job> {
    let RunContext { repo, job, .. } = run;
    let is_a_revision = job.origin.kind == Kind::Revise;
    if !job.progress.next_run.renew_base && !is_a_revision {
        return Ok(job.clone());
    }

    let repository = repo.open().await?;
    if let Some(event) = withdrawal(repo, &repository, job).await? {
        return Err(StageError::ends(event));
    }

    let base = if let Some(work) = &job.progress.next_run.starts_from {
        // On any other base than their own, these files would undo what was committed since.
        Base {
            branch: job.progress.base.branch.clone(),
            commit: plan_files::commit_of(run.shared, work).await?.parent,
        }
    } else if is_a_revision {
        let branch = job.progress.base.branch.clone();
        let Some(commit) = repo.mirror.fetch(&repository.remote, &branch).await? else {
            let why = "the pull request's branch is gone".into();
            return Err(StageError::ends(Event::Withdrawn { why }));
        };
        Base { branch, commit }
    } else {
        repo.fetch_base(&repository).await?
    };
    run.apply(Event::BaseRenewed { base }).await
}

/// Makes sure that the mirror has the job's base, and keeps it there for as long as the job is
/// open.
pub async fn pin_base(run: &RunContext<'_>) -> StageResult<()> {
    let RunContext { repo, job, .. } = run;
    let base = &job.progress.base;
    if repo.mirror.pin(job.id, &base.commit).await? {
        return Ok(());
    }

    // The mirror is only a cache, and may have been deleted.
    let remote = repo.open().await?.remote;
    repo.mirror.fetch(&remote, &base.branch).await?;
    if repo.mirror.pin(job.id, &base.commit).await? {
        return Ok(());
    }

    let detail = "the commit that it starts from is gone. Retry it, to start from today's";
    Err(StageError::needs_attention(Reason::Stale, detail))
}
