//! The stage in which the agent runs.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    context::RunContext,
    inspect::{NextStart, check_mutations, keep_work},
    stage_error::{StageError, StageResult},
    step::{ServiceFailure, StepOutcome, agent_failure, download, supervise_step},
};
use crate::{
    domain::{
        ids::Step,
        job::{Event, Job, Reason},
        policy::spend::Limit,
    },
    sandbox::{Ending, Unreadable},
};

/// Supervises the agent until it is dead, and returns the job in the state `inspecting`.
///
/// `is_adopted` says that the worker ran for a while with nobody supervising it.
pub async fn supervise_agent(run: &RunContext<'_>, is_adopted: bool) -> StageResult<Job> {
    let StepOutcome { ending, gateway } =
        supervise_step(run, Step::Agent, &run.spec, is_adopted).await?;

    if let Err(error) = &ending
        && let Some(unreadable) = error.downcast_ref()
    {
        return Err(blame_for_its_files(run, unreadable));
    }

    // With no daemon to read its output, an adopted worker may have stood still for a while.
    let timeout_is_unfair = is_adopted && matches!(ending, Ok(Ending::TimedOut));
    let skips_inspection = ending.is_err() || gateway.over_budget.is_some() || timeout_is_unfair;
    if skips_inspection && !run.job.origin.kind.changes_code() {
        check_run_that_was_cut_short(run).await?;
    }

    if let Some(limit) = gateway.over_budget {
        let (next_start, end) = match limit {
            Limit::Run(key) => {
                let detail = format!("the run spent its `{key}`. Its workspace is kept");
                let end = StageError::needs_attention(Reason::BudgetExceeded, detail);
                (NextStart::AsBefore, end)
            }
            Limit::Day(cause) => {
                // The run counts as lost, or a worker could use up the budget of every day.
                let not_before = Some(Timestamp::now());
                let end = StageError::ends(Event::InfrastructureFailed { cause, not_before });
                (NextStart::FromTheKeptWork, end)
            }
        };
        if run.job.origin.kind.changes_code() && ending.is_ok() {
            keep_work(run, next_start).await;
        }
        return Err(end);
    }

    let lost_a_service = ending.as_ref().is_err_and(|it| it.is::<ServiceFailure>());
    let was_killed = matches!(ending, Ok(Ending::Interrupted));
    if run.job.origin.kind.changes_code() && (skips_inspection || was_killed) {
        keep_work_that_was_cut_short(run).await;
    }

    // What happened while no daemon was there costs the job nothing.
    if timeout_is_unfair || (is_adopted && ending.is_err() && !lost_a_service) {
        return Err(StageError::ends(Event::Interrupted));
    }

    let ending = ending?;
    let failure = agent_failure(run, Step::Agent, ending).await?;
    match ending {
        Ending::Interrupted => Err(StageError::Cancelled),
        // Another attempt would end in the same way, so the job gets none.
        Ending::NotStarted => Err(StageError::ends(Event::WorkerFailed {
            cause: failure.unwrap_or_default(),
            summary: None,
            attempts: 0,
            backoff: Duration::ZERO,
        })),
        _ => {
            run.apply(Event::Exited {
                failure,
                outage: gateway.outage,
            })
            .await
        }
    }
}

/// A worker that must only read cannot escape the mutation check by leaving files that cannot be
/// read.
fn blame_for_its_files(run: &RunContext<'_>, unreadable: &Unreadable) -> StageError {
    if run.job.origin.kind.changes_code() {
        return StageError::ends(run.worker_failed(unreadable.to_string(), None));
    }
    let detail = format!("{unreadable}. So the mutation check could not be made");
    StageError::needs_attention(Reason::MutationViolation, detail)
}

/// Keeps the changes of a worker that did not get to its own end.
async fn keep_work_that_was_cut_short(run: &RunContext<'_>) {
    // `stop-all` must not wait for this.
    if !run.shared.stop.is_set() && matches!(fetch_files(run).await, Ok(true)) {
        keep_work(run, NextStart::FromTheKeptWork).await;
    }
}

/// Gets the agent's files. Returns false if the worker may still run, so that they cannot be read.
async fn fetch_files(run: &RunContext<'_>) -> anyhow::Result<bool> {
    let Ok(dead) = run.executor().kill(run.job.run().agent()).await else {
        return Ok(false);
    };
    download(run, run.job.run().agent(), dead).await
}

/// A worker that must only read cannot escape the mutation check by breaking its own run.
async fn check_run_that_was_cut_short(run: &RunContext<'_>) -> StageResult<()> {
    if !fetch_files(run).await? {
        return Ok(());
    }

    match check_mutations(run).await? {
        Some(changes) => {
            let detail = format!("{changes}, and its run was cut short");
            Err(StageError::needs_attention(
                Reason::MutationViolation,
                detail,
            ))
        }
        None => Ok(()),
    }
}
