//! Takes a job from each stage to the next, and records how that ends.

use std::panic::AssertUnwindSafe;

use anyhow::anyhow;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::{
    context::RunContext,
    inspect::inspect,
    prepare::prepare,
    publish::publish,
    recheck::recheck,
    run::supervise_agent,
    stage_error::{StageError, StageResult},
};
use crate::{
    domain::job::{Event, Job, Reason, State},
    runner::shared::{Shared, repair_mirror},
    sandbox::HeldUp,
    store,
};

/// Takes a job through the rest of its run, or through publishing, and records how that ends.
///
/// An error means that the end could not be recorded. The scheduler then gives the job a new task.
pub async fn work_on(shared: &Shared, job: Job, cancel: &CancellationToken) -> store::Result<()> {
    let id = job.id;
    let was_in_a_run = job.progress.state.is_in_a_run();
    let outcome = AssertUnwindSafe(run_stages(shared, job, cancel))
        .catch_unwind()
        .await;

    // While the daemon was hung, `stop-all` may have killed the worker. That is not its failure.
    let event = if was_in_a_run && shared.stop.is_set() {
        Some(Event::Killed)
    } else {
        outcome.unwrap_or_else(|_| {
            let cause = "Cordon has a bug here: see the daemon's log".into();
            Some(Event::InfrastructureFailed {
                cause,
                not_before: None,
            })
        })
    };
    match event {
        Some(event) => shared.store.apply_unless_refused(id, event).await,
        None => Ok(()),
    }
}

/// Returns the event that ends the task, unless the last stage has recorded its own end.
async fn run_stages(shared: &Shared, mut job: Job, cancel: &CancellationToken) -> Option<Event> {
    // A task that begins after `preparing` finds a worker that it did not start.
    let is_adopted = job.progress.state != State::Preparing;
    loop {
        let state = job.progress.state;
        job = match run_stage(shared, job, is_adopted, cancel).await {
            Ok(job) => job,
            Err(error) => return Some(event_for(error, state)),
        };

        // Publishing needs no slot, so it gets a task of its own.
        if !job.progress.state.is_in_a_run() {
            return None;
        }
    }
}

async fn run_stage(
    shared: &Shared,
    job: Job,
    is_adopted: bool,
    cancel: &CancellationToken,
) -> StageResult<Job> {
    let state = job.progress.state;
    let Some(repo) = shared.config.repo(&job.origin.repo) else {
        if state == State::Publishing {
            let detail = format!("{} is no longer in the config", job.origin.repo);
            return Err(StageError::needs_attention(Reason::Stale, detail));
        }
        return Err(StageError::ends(Event::Interrupted));
    };
    if state.is_in_a_run() && shared.stop.is_set() {
        return Err(StageError::ends(Event::Killed));
    }

    let mut run = RunContext::load(shared, repo, job, cancel).await?;
    let outcome = match state {
        State::Preparing => prepare(&mut run).await,
        State::Running => supervise_agent(&run, is_adopted).await,
        State::Inspecting => match run.job.progress.gate.recheck.clone() {
            Some(pending) => recheck(&mut run, pending.change).await,
            None => inspect(&mut run).await,
        },
        State::Publishing => publish(&run).await,
        _ => return Ok(run.job),
    };

    match outcome {
        Err(StageError::SuspectMirror { otherwise }) => {
            if restore_mirror(&run).await? {
                Err(anyhow!("the mirror was damaged, and is fetched anew").into())
            } else {
                Err(*otherwise)
            }
        }
        outcome => outcome,
    }
}

/// Repairs the mirror, and fetches the run's base again. Returns true if either was needed.
async fn restore_mirror(run: &RunContext<'_>) -> anyhow::Result<bool> {
    let RunContext { repo, job, .. } = run;
    let was_damaged = repair_mirror::repair(run.shared, repo).await?;

    // Something else may have emptied the mirror. A worker's files are read against the base, and
    // the later stages fetch nothing. A fork's own commit is never in the mirror.
    let needed = if job.origin.is_fork() {
        job.progress.latest_run.merge_base.as_ref()
    } else {
        Some(&job.progress.base.commit)
    };
    let Some(commit) = needed.filter(|_| job.progress.state.is_in_a_run()) else {
        return Ok(was_damaged);
    };
    if repo.mirror.pin(job.id, commit).await? {
        return Ok(was_damaged);
    }

    let remote = repo.identify().await?.remote;
    repo.mirror
        .fetch(&remote, &job.progress.base.branch)
        .await?;
    let was_fetched = repo.mirror.fetch_commit(&remote, job.id, commit).await?;
    Ok(was_damaged || was_fetched)
}

/// Returns the event for a stage that ended with `error` while the job was in `state`.
fn event_for(error: StageError, state: State) -> Event {
    match error {
        StageError::Ends(event) => *event,
        // The store refuses this event if the job has been ended, as it usually has.
        StageError::Cancelled => Event::Interrupted,
        StageError::SuspectMirror { otherwise } => event_for(*otherwise, state),
        StageError::Infrastructure { cause, not_before } => {
            let was_only_held_up = state == State::Preparing && cause.is::<HeldUp>();
            let cause = format!("{cause:#}");
            // In an inspection the worker's work is done and paid for, so it is kept for another.
            if state == State::Inspecting || was_only_held_up {
                Event::Delayed { cause, not_before }
            } else {
                Event::InfrastructureFailed { cause, not_before }
            }
        }
    }
}
