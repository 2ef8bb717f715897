//! Watches a worker until it is dead. A daemon that has just started takes up a run in the same way.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use jiff::{SignedDuration, Timestamp};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Repo, Runner, log::Log, queue::Stage};
use crate::{
    domain::{
        ids::StepId,
        job::Job,
        request::Untrusted,
        sandbox::{Confinement, StepSpec},
        transition::Event,
    },
    harness,
    sandbox::{Executor, Exit, Frame, wire},
    store::Actor,
};

/// How long after its deadline the daemon stops a sandbox whose helper has not.
const GRACE: Duration = Duration::from_secs(10);
/// For the rest of the log to arrive from a sandbox that is already dead.
const DRAIN: Duration = Duration::from_millis(200);
/// What a sandbox exits with when it, rather than its worker, was stopped or broke.
const SANDBOX_DIED: [i32; 4] = [wire::EXIT_BROKEN, 137, 143, 255];

enum Ending {
    Exited(i32),
    TimedOut,
    OutOfMemory,
    Interrupted,
}

impl Runner {
    pub(super) async fn supervise(
        &self,
        repo: &Repo,
        job: &Job,
        obsolete: &CancellationToken,
    ) -> Result<Stage> {
        let step = job.run().agent();
        let (spec, started) = self.store.step(step).await?;
        let started = started.context("the step never started")?;
        let (deadline, taken_up) = (started + spec.timeout, started < self.started_at);
        let time: Duration = deadline.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        let executor = self.executors.of(&spec.confinement);
        let mut log = Log::open(self.layout.log(step), step.run, &self.open_logs)
            .await
            .context("cannot open the log")?;

        let ending = tokio::select! {
            ending = timeout(time + GRACE, watch(&*executor, step, time, &mut log)) => ending.unwrap_or(Ok(Ending::TimedOut)),
            () = obsolete.cancelled() => Ok(Ending::Interrupted),
        };
        if !matches!(ending, Ok(Ending::Exited(_)))
            && let Err(error) = executor.kill(step).await
        {
            tracing::warn!(job = job.id, "the worker is left for the sweep to kill: {error:#}");
        }
        let digest = log.close().await.context("cannot write the log")?;
        self.store.note_log(step, digest).await?;

        // A run that went with the last daemon is not held against the job.
        let ending = if ending.is_err() && taken_up { Ending::Interrupted } else { ending? };
        let cause = match ending {
            Ending::Exited(0) => {
                return Ok(self.store.apply(Actor::Daemon, job.id, Event::Exited).await?.into());
            }
            Ending::Exited(status) => {
                // Every process is dead, so the file can be read. It often explains the failure.
                let claim = harness::read_claim(&self.layout.inputs(step.run).output)?;
                let summary = claim.ok().map(|claim| claim.summary);
                return Ok(worker_failed(repo, format!("the worker exited with status {status}"), summary));
            }
            Ending::TimedOut => {
                format!("the worker ran past its timeout of {:#}", SignedDuration::try_from(spec.timeout)?)
            }
            Ending::OutOfMemory => format!("the worker ran out of memory{}", memory_limit(&spec)),
            Ending::Interrupted => return Ok(Stage::Ended(Event::Interrupted)),
        };
        Ok(worker_failed(repo, cause, None))
    }
}

pub(super) fn worker_failed(repo: &Repo, cause: String, summary: Option<Untrusted>) -> Stage {
    let worker = &repo.config.worker;
    Stage::Ended(Event::WorkerFailed {
        cause,
        summary,
        attempts: worker.attempts,
        backoff: worker.retry_backoff,
    })
}

/// The status comes from the executor. The log's end only says whether the helper got to report it.
async fn watch(executor: &dyn Executor, step: StepId, time: Duration, log: &mut Log) -> Result<Ending> {
    let mut stream = pin!(stream(executor, step, time, log));
    let mut exit = pin!(executor.collect(step));
    let (exit, timed_out) = tokio::select! {
        biased;
        exit = &mut exit => (exit?, timeout(DRAIN, stream).await.ok().and_then(Result::ok).flatten()),
        timed_out = &mut stream => match timed_out {
            Ok(timed_out) => (exit.await?, timed_out),
            Err(error) => return Err(error),
        },
    };
    Ok(match (exit, timed_out) {
        (Exit::Vanished, _) => bail!("the sandbox disappeared while it ran"),
        (Exit::Status(wire::EXIT_TIMED_OUT), None | Some(true)) => Ending::TimedOut,
        (Exit::OutOfMemory, _) => Ending::OutOfMemory,
        (Exit::Status(status), None) if SANDBOX_DIED.contains(&status) => {
            bail!("the sandbox was stopped from outside, or broke (status {status})")
        }
        (Exit::Status(status), _) => Ending::Exited(status),
    })
}

/// Returns whether the deadline passed, or `None` if the stream broke off.
async fn stream(
    executor: &dyn Executor,
    step: StepId,
    time: Duration,
    log: &mut Log,
) -> Result<Option<bool>> {
    let mut attachment =
        executor.attach(step, log.cursor(), time).await.context("cannot attach to the sandbox")?;
    log.skip_to(attachment.from);
    loop {
        match attachment.next().await {
            Ok(Frame::Output(bytes)) => log.append(bytes).await.context("cannot write the log")?,
            Ok(Frame::End { timed_out }) => {
                log.write_tail().await.context("cannot write the log")?;
                return Ok(attachment.acknowledge().await.ok().map(|()| timed_out));
            }
            Err(_) => return Ok(None),
        }
    }
}

fn memory_limit(spec: &StepSpec) -> String {
    match &spec.confinement {
        Confinement::Container(container) => format!(" (the limit is {})", ByteSize(container.memory_bytes)),
        Confinement::Host => String::new(),
    }
}
