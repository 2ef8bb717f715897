//! Streams the log or the evidence of a step, and follows it while the step runs.

use std::{path::PathBuf, sync::Arc};

use cordon_proto::v1;
use tonic::Status;

use super::source::{Source, WHOLE_FILE, expired, requested_range};
use crate::{
    domain::{
        ids::{RunId, Step, StepId},
        job::{Job, State},
        sandbox::{Harness, ServiceName, StepSpec},
    },
    rpc::{
        masks::Masking,
        streams::{Sink, Stream, TICK, produce},
    },
    runner::Runner,
};

/// Starts to stream a log. An unknown job, run or step is refused before the stream starts.
pub async fn read_log(
    runner: Arc<Runner>,
    request: v1::ReadLogRequest,
) -> Result<Stream<v1::Chunk>, Status> {
    let (step, path) = find_log(&runner, &request).await?;
    let source = Source {
        path,
        part: WHOLE_FILE,
        masking: Masking::Unfinished,
    };
    Ok(produce(|sink| async move {
        send_log(&runner, &request, step, &source, &sink).await
    }))
}

/// Returns the step and the file that a request means. The file may not exist yet.
pub async fn find_log(
    runner: &Runner,
    request: &v1::ReadLogRequest,
) -> Result<(StepId, PathBuf), Status> {
    let store = &runner.shared.store;
    let job = store.job(request.job).await?;
    let run = find_run(&job, request.run)?;
    let step = run.step(parse_step(request.step.as_deref())?);

    let steps = store.steps_of(run).await?;
    let Some(stored) = steps.iter().find(|stored| stored.id == step) else {
        let known: Vec<_> = steps.iter().map(|each| each.id.step.to_string()).collect();
        return Err(Status::not_found(format!(
            "run {} has no step {}\nIt has: {}.",
            run.number,
            step.step,
            known.join(", ")
        )));
    };

    let layout = &runner.shared.layout;
    let has_raw_log = stored.spec.harness != Harness::Custom;
    let path = if request.evidence {
        layout.evidence(step)
    } else if let Some(name) = &request.service {
        layout.service_log(step, find_service(&stored.spec, step, name)?)
    } else if request.raw && has_raw_log {
        layout.raw_log(step)
    } else {
        layout.log(step)
    };
    Ok((step, path))
}

fn find_service<'a>(
    spec: &'a StepSpec,
    step: StepId,
    name: &str,
) -> Result<&'a ServiceName, Status> {
    let services = spec.confinement.services();
    let names = || services.iter().map(|service| &service.name);
    names()
        .find(|known| known.to_string() == name)
        .ok_or_else(|| {
            let known: Vec<_> = names().map(ToString::to_string).collect();
            let advice = match &known[..] {
                [] => "It has no services.".into(),
                _ => format!("It has: {}.", known.join(", ")),
            };
            Status::not_found(format!(
                "the step {} has no such service\n{advice}",
                step.step
            ))
        })
}

async fn send_log(
    runner: &Runner,
    request: &v1::ReadLogRequest,
    step: StepId,
    source: &Source,
    sink: &Sink<v1::Chunk>,
) -> Result<(), Status> {
    let mut store_changes = runner.shared.store.changes();
    let mut open_logs = runner.shared.open_logs.subscribe();

    let metadata = tokio::fs::metadata(&source.path).await;
    let length = metadata.map_or(0, |metadata| metadata.len());
    let tail_start = request.tail.map_or(0, |tail| length.saturating_sub(tail));
    let mut wanted = requested_range(request.offset.max(tail_start), request.length);

    loop {
        // This is asked before reading, so that the last bytes are not missed.
        let mut may_grow = false;
        if request.follow {
            let job = runner.shared.store.job(step.run.job).await?;
            let is_open = open_logs.borrow_and_update().contains(&step);
            may_grow = is_open || is_unfinished(&job, step);

            // A service starts while its step's `setup` still runs.
            let setup = job
                .progress
                .latest_run
                .step
                .filter(|_| job.run() == step.run);
            may_grow |=
                request.service.is_some() && setup.and_then(Step::prepares) == Some(step.step);
        }

        // A run that never started has no log.
        if source.path.exists() {
            let scanner = runner.shared.config.scanner();
            wanted.start = source.send(sink, scanner, wanted.clone()).await?;
        }
        if !may_grow || wanted.is_empty() {
            return Ok(());
        }

        tokio::select! {
            _ = store_changes.changed() => {}
            _ = open_logs.changed() => {}
            () = tokio::time::sleep(TICK), if request.evidence => {}
        }
    }
}

fn is_unfinished(job: &Job, step: StepId) -> bool {
    if job.run() != step.run {
        return false;
    }
    match step.step {
        Step::Agent => matches!(job.progress.state, State::Preparing | State::Running),
        other => job.progress.latest_run.step == Some(other),
    }
}

/// Without a number, this returns the job's latest run.
fn find_run(job: &Job, number: Option<u32>) -> Result<RunId, Status> {
    let latest = job.run().number;
    let number = number.unwrap_or(latest);
    if !(1..=latest).contains(&number) {
        let known = match latest {
            0 => "It has not run yet.".into(),
            _ => format!("Its latest is run {latest}."),
        };
        return Err(Status::not_found(format!(
            "job {} has no such run\n{known}",
            job.id
        )));
    }
    if number <= job.progress.counts.expired_runs {
        return Err(expired("the files of that run"));
    }
    Ok(RunId {
        job: job.id,
        number,
    })
}

/// Without a name, this returns the agent's step.
fn parse_step(name: Option<&str>) -> Result<Step, Status> {
    let Some(name) = name else {
        return Ok(Step::Agent);
    };
    name.parse().map_err(|_| {
        let advice = "Name one such as setup, agent or verify. `cordon show` lists a job's steps.";
        Status::invalid_argument(format!("there is no such step\n{advice}"))
    })
}
