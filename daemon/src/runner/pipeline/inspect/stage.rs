//! Decides whether a run succeeded, and hands it to the inspection for its kind of job.

use anyhow::Context;

use super::{
    change::{NextStart, keep_work},
    fix::inspect_fix,
    investigation::inspect_investigation,
    mutations::check_mutations,
    review::inspect_review,
};
use crate::{
    domain::{
        job::{Event, Job, Kind, Reason, Wait},
        plan::{
            inspection::Alarm,
            worker_result::{Status, WorkerResult},
        },
        text::untrusted::Untrusted,
    },
    harness,
    os::files::blocking,
    runner::pipeline::{
        context::RunContext,
        stage_error::{StageError, StageResult},
        upstream,
    },
};

/// What the worker's exit and its result file say about the run.
enum WorkerOutcome {
    Success(Box<WorkerResult>),
    /// The run ends with this event, unless it touched a boundary.
    NoSuccess(Box<Event>),
}

/// Reads what the worker left, and returns the job with its plan.
pub async fn inspect(run: &mut RunContext<'_>) -> StageResult<Job> {
    if run.job.progress.latest_run.had_no_agent {
        upstream::learn_afresh(run).await?;
        return inspect_fix(run, WorkerResult::default()).await;
    }

    let outcome = worker_outcome(run).await?;
    if !run.job.origin.kind.changes_code() {
        return inspect_read_only_job(run, outcome).await;
    }

    match outcome {
        WorkerOutcome::Success(result) => inspect_fix(run, *result).await,
        WorkerOutcome::NoSuccess(event) => {
            // After the worker's own failure, only an operator's retry goes on from its changes.
            let next_start = match *event {
                Event::InfrastructureFailed { .. } | Event::Suspended { .. } => {
                    NextStart::FromTheKeptWork
                }
                _ => NextStart::AsBefore,
            };
            tokio::select! {
                () = keep_work(run, next_start) => {}
                () = run.cancelled() => {}
            }
            Err(StageError::Ends(event))
        }
    }
}

async fn worker_outcome(run: &RunContext<'_>) -> StageResult<WorkerOutcome> {
    let output = run.volume.dirs.output();
    let kind = run.job.origin.kind;
    let read = blocking(move || harness::read_result(&output, kind)).await;
    let result = read.context("cannot read the result")?;
    let result = result.map(|result| result.masked(&run.scanner()));

    let event = match (run.job.progress.latest_run.worker_failure.clone(), result) {
        // The result often explains why the process failed.
        (Some(failure), result) => failed(run, failure, result.ok().map(|result| result.summary)),
        (None, Err(fault)) => failed(run, fault, None),
        (None, Ok(result)) => match result.status {
            Status::Success => return Ok(WorkerOutcome::Success(Box::new(result))),
            Status::Failure => failed(
                run,
                "the worker reported failure".into(),
                Some(result.summary),
            ),
            Status::Question => {
                if result.secret.is_some() {
                    run.apply(Event::QuestionMasked).await?;
                }
                let mut detail =
                    "the worker has a question. Answer it in a retry's note".to_owned();
                if run.job.origin.subject().is_some() && run.repo.publishes(&run.spec) {
                    detail += ", or ask it on the forge";
                }
                Event::Flagged {
                    reason: Reason::Question,
                    detail,
                    summary: Some(result.summary),
                }
            }
        },
    };
    Ok(WorkerOutcome::NoSuccess(Box::new(event)))
}

/// Returns the event for a worker that failed. An outage that it met gets the blame instead.
fn failed(run: &RunContext<'_>, cause: String, summary: Option<Untrusted>) -> Event {
    let progress = &run.job.progress;
    let Some(outage) = progress.latest_run.outage.clone() else {
        return run.worker_failed(cause, summary);
    };

    let model = run.repo.model_for(run.spec.kind);
    if model.is_some_and(|model| model.standing.was_blocked_by(&outage)) {
        return Event::Suspended { cause: outage };
    }

    let until = run.end_of_wait_for_an_outage();

    // A worker can provoke a 429, and a stranger must not hold up the repository's other jobs.
    if !run.job.origin.involves_strangers() {
        run.repo.set_outage(Some(Wait {
            until,
            cause: outage.clone(),
        }));
    }
    Event::InfrastructureFailed {
        cause: outage,
        not_before: Some(until),
    }
}

/// Inspects a review or an investigation, whose worker must change nothing.
///
/// A run that failed is checked too, since a retry must not hide that a boundary was touched.
async fn inspect_read_only_job(run: &RunContext<'_>, outcome: WorkerOutcome) -> StageResult<Job> {
    let checking = async {
        let changes = check_mutations(run).await;
        Ok(changes.context("cannot check the workspace")?)
    };
    let changes = run.unless_cancelled(checking).await?;
    let violation = changes.map(|text| Alarm {
        reason: Reason::MutationViolation,
        text,
    });
    let is_a_review = run.job.origin.kind == Kind::Review;

    match (outcome, violation) {
        (WorkerOutcome::Success(result), violation) if is_a_review => {
            inspect_review(run, *result, violation).await
        }
        (WorkerOutcome::Success(result), violation) => {
            let inspecting = inspect_investigation(run, *result, violation);
            run.unless_cancelled(inspecting).await
        }
        (WorkerOutcome::NoSuccess(event), None) => Err(StageError::Ends(event)),
        (WorkerOutcome::NoSuccess(_), Some(Alarm { reason, text })) => {
            let missing = if is_a_review { "verdict" } else { "analysis" };
            Err(StageError::needs_attention(
                reason,
                format!("{text}, and gave no {missing}"),
            ))
        }
    }
}
