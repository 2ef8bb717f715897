//! Begins a job that brings a pull request up to date. Only a conflict needs the agent.

use anyhow::Context;

use crate::{
    domain::job::{Base, Event, Job},
    runner::{
        pipeline::{
            context::RunContext,
            stage_error::{StageError, StageResult},
        },
        shared::{inspection::keep_with_conflicts, merging::Standing, plan_files::open_objects},
    },
    store::Actor,
};

/// Merges today's base into the job's head, which the mirror must have.
///
/// With no conflict, the job is then being inspected. Otherwise its agent starts from the merge.
pub async fn merge_the_base(run: &RunContext<'_>) -> StageResult<Job> {
    let RunContext { shared, repo, .. } = run;
    let merges = todays_base(run).await?;
    let objects = open_objects(shared, repo, None)?;
    let head = &run.job.progress.base.commit;

    let standing = Standing::in_git(&objects.git, head, &merges.commit).await?;
    if let Some(why) = standing.obstacle() {
        return Err(StageError::ends(Event::Withdrawn { why: why.into() }));
    }
    let Standing::Conflicts { tree, paths } = standing else {
        return run.apply(Event::MergedCleanly { merges }).await;
    };

    let mut job = run.job.clone();
    job.progress.next_run.merges = Some(merges.clone());
    let work = keep_with_conflicts(shared, repo, &job, &objects, &tree, paths).await?;
    let conflicted = Event::MergeConflicted {
        merges,
        work: work.plan.digest.clone(),
        conflicts: work.conflicts,
    };
    Ok(shared
        .store
        .add_plan(Actor::Daemon, job.id, work.plan, work.changes, conflicted)
        .await?)
}

/// Fetches the branch that the pull request is to be merged into.
async fn todays_base(run: &RunContext<'_>) -> anyhow::Result<Base> {
    let RunContext { repo, job, .. } = run;
    let repository = repo.open().await?;
    let on_the_forge = repo.forge.tracker().zip(job.origin.number());
    let (tracker, number) = on_the_forge.context("the job has no pull request")?;

    let pull = tracker.pull(&repository, number).await?;
    let branch = pull.context("the pull request is gone")?.revision.branch;
    let tip = repo.fetch(&repository, &branch).await?;
    let commit = tip.context("the pull request's base branch is gone")?;
    Ok(Base { branch, commit })
}
