//! Runs the checks on a change that an operator has moved to another base. No agent runs.

use anyhow::Context;

use super::{
    check::check_commit,
    context::RunContext,
    stage_error::{StageError, StageResult},
    upstream,
};
use crate::{
    domain::{
        job::{Event, Job, MovedChange},
        policy,
    },
    runner::shared::{agent_spec::agent_spec, plan_files},
    store::Actor,
};

/// Checks the moved change, and returns the job at the gate, with that change as its plan.
pub async fn recheck(run: &mut RunContext<'_>, moved: MovedChange) -> StageResult<Job> {
    let from = run.job.progress.plan_or_work().cloned();
    let from = from.context("the job has no plan")?;
    let store = &run.shared.store;
    let plan = store.open_plan(moved.plan.clone()).await?;
    let mut plan = plan.context("the moved plan is gone")?;
    let commit = plan.commit().context("the moved plan has no commit")?;

    // Today's base gets today's checks, in today's sandbox.
    run.job.progress.base = moved.base.clone();
    run.spec = agent_spec(&run.repo.config, &run.job.origin);
    if !policy::may_run(&run.job.origin, &run.spec.confinement) {
        return Err(StageError::ends(Event::InfrastructureFailed {
            cause: "a stranger wrote part of the request, so nothing runs on the host".into(),
            not_before: None,
        }));
    }

    upstream::learn_afresh(run).await?;
    let files = run.shared.layout.plan(&moved.plan);
    let verification = check_commit(run, commit, &files).await?;
    run.check_is_wanted()?;
    plan.restate_checks(run.job.verification(), verification.as_ref());

    let objects = plan_files::open_objects(run.shared, &run.repo, Some(&moved.plan))?;
    let checked = plan_files::seal_like(run.shared, &objects, &moved.plan, plan).await?;
    run.repo.mirror.pin(run.job.id, &moved.base.commit).await?;

    let unchecked = moved.plan.clone();
    let rebased = Event::Rebased {
        from,
        change: MovedChange {
            plan: checked.digest.clone(),
            ..moved
        },
        verification,
    };
    Ok(store
        .replace_plan(Actor::Daemon, run.job.id, unchecked, checked, rebased)
        .await?)
}
