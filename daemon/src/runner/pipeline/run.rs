//! The stage in which the agent runs.

use std::{fs, io, time::Duration};

use super::{
    context::RunContext,
    inspect::{check_mutations, keep_work},
    stage_error::{StageError, StageResult},
    step::{StepOutcome, supervise_step},
};
use crate::{
    domain::{
        ids::Step,
        job::{Event, Job, Reason},
        sandbox::Harness,
    },
    harness,
    os::files::blocking,
    sandbox::Ending,
};

/// Supervises the agent until it is dead, and returns the job in the state `inspecting`.
///
/// `is_adopted` says that the worker ran for a while with nobody supervising it.
pub async fn supervise_agent(run: &RunContext<'_>, is_adopted: bool) -> StageResult<Job> {
    let StepOutcome { ending, gateway } =
        supervise_step(run, Step::Agent, &run.spec, is_adopted).await?;

    // With no daemon to read its output, an adopted worker may have stood still for a while.
    let timeout_is_unfair = is_adopted && matches!(ending, Ok(Ending::TimedOut));
    let skips_inspection = ending.is_err() || gateway.over_budget || timeout_is_unfair;
    if skips_inspection && !run.job.origin.kind.changes_code() {
        check_run_that_was_cut_short(run).await?;
    }

    if gateway.over_budget {
        if run.job.origin.kind.changes_code() && ending.is_ok() {
            keep_work(run).await;
        }
        let detail = "the run spent its `max_tokens_per_run`. Its workspace is kept";
        return Err(StageError::needs_attention(Reason::BudgetExceeded, detail));
    }

    // What happened while no daemon was there costs the job nothing.
    if timeout_is_unfair || (is_adopted && ending.is_err()) {
        return Err(StageError::ends(Event::Interrupted));
    }

    let ending = ending?;
    let failure = ending.failure(Step::Agent, &run.spec);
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
            let failure = match (failure, final_error(run, ending).await?) {
                (failure, None) => failure,
                (Some(failure), Some(error)) => Some(format!("{failure}: {error}")),
                (None, Some(error)) => Some(format!("the agent ended on an error: {error}")),
            };
            run.apply(Event::Exited {
                failure,
                outage: gateway.outage,
            })
            .await
        }
    }
}

/// Returns the error that a preset's agent says that it ended on, if the agent exited by itself.
async fn final_error(run: &RunContext<'_>, ending: Ending) -> io::Result<Option<String>> {
    let preset = run.spec.harness;
    if preset == Harness::Custom || !matches!(ending, Ending::Exited(_)) {
        return Ok(None);
    }

    // The file also has what the agent printed under an earlier daemon.
    let events = run.shared.layout.raw_log(run.job.run().agent());
    let scanner = run.scanner();
    blocking(move || {
        let mask = |text: &mut String| {
            scanner.mask(text);
        };
        Ok(harness::final_error(preset, &fs::read(events)?, mask))
    })
    .await
}

/// A worker that must only read cannot escape the mutation check by breaking its own run.
async fn check_run_that_was_cut_short(run: &RunContext<'_>) -> StageResult<()> {
    // The workspace cannot be read while the worker may still run.
    let Ok(dead) = run.executor().kill(run.job.run().agent()).await else {
        return Ok(());
    };
    run.executor().download(&run.volume, dead).await?;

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
