//! Runs the checks of a plan. `domain::job::checks` says which checks there are.
//!
//! Each check gets a fresh checkout. Nothing of the worker's is there but the plan's commit.

use std::path::Path;

use anyhow::Context;

use super::{
    checkout::{check_out_for_a_check, create_volume},
    context::RunContext,
    stage_error::StageResult,
    step::run_command,
};
use crate::{
    domain::{
        ids::Sha,
        job::{
            Event, Job,
            checks::{Check, CheckResult, StepFailure, Tree, checks_of, next_check, summarise},
            verification::Verification,
        },
    },
    git::Checkout,
    os::files::{blocking, remove_tree},
    sandbox::{Resource, Volume},
};

/// Runs the checks on `commit`, and returns the job with their result.
///
/// The directory `objects` has the objects of that commit.
pub async fn run_checks(run: &RunContext<'_>, commit: &Sha, objects: &Path) -> StageResult<Job> {
    // An earlier inspection of this run may have got this far.
    if run.job.verification().is_some() {
        return Ok(run.job.clone());
    }

    let earlier = run.job.progress.latest_run.verification.as_ref();
    match check_commit(run, commit, objects, earlier).await? {
        Some(verification) => run.apply(Event::Verified { verification }).await,
        None => Ok(run.job.clone()),
    }
}

/// Runs the checks on `commit`, and returns their result, which is not on record yet.
///
/// `earlier` is the result of an earlier attempt on the same base. Without checks, there is none.
pub async fn check_commit(
    run: &RunContext<'_>,
    commit: &Sha,
    objects: &Path,
    earlier: Option<&Verification>,
) -> StageResult<Option<Verification>> {
    let base = &run.job.progress.base;
    let conventions = &run.repo.config.workflow.conventions;
    let new_branch = conventions.branch_for(&run.job, commit);

    let checks = checks_of(&run.spec, earlier);
    let mut results = Vec::new();
    while let Some(check) = next_check(&checks, &results) {
        let (head, branch) = match check.tree {
            Tree::Commit => (commit, &new_branch),
            Tree::Base => (&base.commit, &base.branch),
        };
        let checkout = Checkout {
            head,
            files: head,
            plan: Some(objects),
            hidden: &[],
        };
        results.push(run_check(run, check, checkout, branch).await?);
    }

    Ok(summarise(run.job.run(), &checks, &results, earlier))
}

async fn run_check(
    run: &RunContext<'_>,
    check: &Check,
    checkout: Checkout<'_>,
    branch: &str,
) -> StageResult<CheckResult> {
    let volume = run.shared.layout.volume(run.job.run().step(check.name));
    // An earlier daemon may have begun this check.
    remove(run, check, &volume).await?;

    create_volume(run, &volume).await?;
    let checked_out = check_out_for_a_check(run, &volume, checkout, branch).await;
    checked_out.context("cannot check out the commit to verify")?;

    let mut failure = None;
    for (step, spec) in check.steps() {
        if let Some(text) = run_command(run, step, spec).await? {
            failure = Some(StepFailure { step, text });
            break;
        }
    }

    remove(run, check, &volume).await?;
    Ok(check.result(failure))
}

/// Removes a check's sandboxes, and then its files.
async fn remove(run: &RunContext<'_>, check: &Check, volume: &Volume) -> anyhow::Result<()> {
    for (step, _) in check.steps() {
        run.executor()
            .remove(Resource::Step(run.job.run().step(step)))
            .await?;
    }
    run.executor().remove(Resource::Volume(volume.id)).await?;

    let directory = volume.dirs.root.clone();
    Ok(blocking(move || remove_tree(&directory)).await?)
}
