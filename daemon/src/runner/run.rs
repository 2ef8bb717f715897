//! Watches a worker until it is dead. A daemon that has just started takes up a run in the same way.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use futures_util::future::OptionFuture;
use jiff::SignedDuration;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Repo, Runner, log::Log, session::Closing, stage::Stage};
use crate::{
    domain::{
        ids::{Step, StepId},
        job::{Event, Job, Reason},
        sandbox::{Confinement, Sandbox, StepSpec},
    },
    sandbox::{Executor, Exit, Frame, wire},
    store::Actor,
};

/// How long after its deadline the daemon stops a sandbox whose helper has not.
const GRACE: Duration = Duration::from_secs(10);
const ENGINE_PAUSE: Duration = Duration::from_secs(1);
/// For the rest of the log to arrive from a sandbox that is already dead.
const DRAIN: Duration = Duration::from_millis(200);
/// What a sandbox exits with when it, rather than its worker, was stopped or broke.
const SANDBOX_DIED: [i32; 4] = [wire::EXIT_BROKEN, 137, 143, 255];
/// What gVisor exits with, and says nothing, when it cannot start a thread.
const RUNTIME_CRASHED: i32 = 2;

pub(super) enum Ending {
    Exited(i32),
    TimedOut,
    OutOfMemory,
    OutOfDisk,
    OutOfFiles,
    OutOfProcesses(i32),
    Crashed,
    NotStarted,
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
        let (spec, _) = self.store.step(step).await?;
        let taken_up = !self
            .tasks
            .borrow()
            .get(&job.id)
            .is_some_and(|task| task.began_its_run);
        let executor = self.executors.of(&spec.confinement);
        let (
            ending,
            Closing {
                over_budget,
                outage,
            },
        ) = self
            .attend(repo, job, (step, &spec), taken_up, obsolete)
            .await?;

        // These endings have no inspection.
        let uninspected =
            ending.is_err() || over_budget || taken_up && matches!(ending, Ok(Ending::TimedOut));
        if uninspected
            && !job.origin.kind.changes_code()
            && executor.kill(step).await.is_ok()
            && let Some(detail) = self.check_mutations(job).await?
        {
            return Ok(Event::flag(
                Reason::MutationViolation,
                format!("{detail}, and its run was cut short"),
            )
            .into());
        }
        if over_budget {
            if job.origin.kind.changes_code() && ending.is_ok() {
                self.keep_work(repo, job).await;
            }
            let detail = "the run spent its `max_tokens_per_run`. Its workspace is kept";
            return Ok(Event::flag(Reason::BudgetExceeded, detail).into());
        }
        // With no daemon to read its output, a worker may have stood still for part of its time.
        let ending = match ending {
            Err(_) | Ok(Ending::TimedOut) if taken_up => Ending::Interrupted,
            other => other?,
        };
        let failure = match ending {
            Ending::Interrupted => return Ok(Event::Interrupted.into()),
            // Another attempt would end the same way.
            Ending::NotStarted => {
                let cause = ending.failure(Step::Agent, &spec).unwrap_or_default();
                return Ok(Event::WorkerFailed {
                    cause,
                    summary: None,
                    attempts: 0,
                    backoff: Duration::ZERO,
                }
                .into());
            }
            _ => ending.failure(Step::Agent, &spec),
        };
        Ok(self
            .store
            .apply(Actor::Daemon, job.id, Event::Exited { failure, outage })
            .await?
            .into())
    }

    /// Releases a step that has been started, serves its gateway and keeps its log, until it is dead.
    pub(super) async fn attend(
        &self,
        repo: &Repo,
        job: &Job,
        (step, spec): (StepId, &StepSpec),
        taken_up: bool,
        obsolete: &CancellationToken,
    ) -> Result<(Result<Ending>, Closing)> {
        let executor = self.executors.of(&spec.confinement);
        // A helper that was released before keeps the deadline that it has, by a clock that cannot jump.
        let time = spec.timeout;
        let mut log = Log::open(&self.layout, step, spec.harness, &self.open_logs)
            .await
            .context("cannot open the log")?;
        let mut session = self.open_session(repo, job, step, spec).await?;
        let serving = OptionFuture::from(session.as_mut().map(|session| session.serve(&*executor)));
        let ending = tokio::select! {
            Some(served) = serving => served.map(|()| Ending::Interrupted),
            ending = timeout(time + GRACE, watch(&*executor, step, time, &mut log)) => {
                ending.unwrap_or(Ok(Ending::TimedOut))
            }
            () = obsolete.cancelled() => Ok(Ending::Interrupted),
            error = self.space_runs_out(job) => Err(error),
        };
        // It may be the full disk that the worker failed on.
        let ending = match (ending, self.want_of_space(job)) {
            (Ok(Ending::Exited(1..)), Some(error)) => Err(error),
            (ending, _) => ending,
        };
        let closing = match session {
            Some(session) => session.close().await,
            None => Ok(Closing::default()),
        };
        // What comes next reads the workspace, which is safe only when nothing runs in it.
        let ending = match ending {
            Ok(Ending::Exited(status)) => Ok(Ending::Exited(status)),
            other => executor.kill(step).await.and(other),
        };
        let digest = log.close(taken_up).await.context("cannot write the log")?;
        self.store.note_log(step, digest).await?;
        Ok((ending, closing?))
    }
}

impl Ending {
    /// `None` if the step succeeded.
    pub(super) fn failure(&self, step: Step, spec: &StepSpec) -> Option<String> {
        let (who, timeout) = match step {
            Step::Agent => ("the worker", "timeout"),
            Step::Verify | Step::BaseVerify => ("`verify`", "verify_timeout"),
            Step::Setup | Step::VerifySetup | Step::BaseSetup => ("`setup`", "setup_timeout"),
        };
        let limit = |of: fn(&Sandbox) -> u64| match &spec.confinement {
            Confinement::Isolated(sandbox) => of(sandbox),
            Confinement::Host => 0,
        };
        Some(match self {
            Self::Exited(0) => return None,
            Self::Exited(status) => format!("{who} exited with status {status}"),
            Self::TimedOut => format!(
                "{who} ran past its `{timeout}` of {:#}",
                SignedDuration::try_from(spec.timeout).unwrap_or_default()
            ),
            Self::OutOfMemory => {
                format!(
                    "{who} ran out of memory (`memory` is {})",
                    ByteSize(limit(|it| it.limits.memory_bytes))
                )
            }
            Self::OutOfDisk => format!(
                "{who} filled its `disk` of {}",
                ByteSize(limit(|it| it.limits.disk_bytes))
            ),
            Self::OutOfFiles => format!(
                "{who} had more than the {} files that its `disk` allows",
                limit(|it| it.limits.disk_bytes / wire::BYTES_PER_FILE)
            ),
            Self::OutOfProcesses(status) => format!(
                "{who} reached its `pids` of {}, and exited with status {status}",
                limit(|it| it.limits.pids.into())
            ),
            Self::Crashed => format!(
                "the sandbox ended with status {RUNTIME_CRASHED} before its log did. gVisor does that when it \
                 reaches `pids`, where each process counts about 8 times. Raise `pids`"
            ),
            Self::NotStarted => format!(
                "{who}'s command {:?} cannot be started. It, and a script's interpreter, must be in the \
                 image or the repository, and each argument must be an item of its own in the list",
                spec.command[0]
            ),
            Self::Interrupted => format!("{who} was interrupted"),
        })
    }
}

/// The status comes from the executor. The log's end only says whether the helper got to report it.
async fn watch(
    executor: &dyn Executor,
    step: StepId,
    time: Duration,
    log: &mut Log,
) -> Result<Ending> {
    let mut stream = pin!(stream(executor, step, time, log));
    // The sandbox can outlive an engine that hangs or restarts, and the poll reports that.
    let mut exit = pin!(async {
        loop {
            match executor.collect(step).await {
                Ok(exit) => return exit,
                Err(_) => tokio::time::sleep(ENGINE_PAUSE).await,
            }
        }
    });
    let (exit, end) = tokio::select! {
        biased;
        exit = &mut exit => (exit, timeout(DRAIN, stream).await.ok().and_then(Result::ok).flatten()),
        end = &mut stream => match end {
            Ok(end) => (exit.await, end),
            Err(error) => return Err(error),
        },
    };
    Ok(match (exit, end) {
        (Exit::Vanished, _) => bail!("the sandbox disappeared while it ran"),
        (Exit::Status(wire::EXIT_TIMED_OUT), None) | (_, Some(wire::END_TIMED_OUT)) => {
            Ending::TimedOut
        }
        (Exit::Status(_), Some(wire::END_NOT_STARTED)) => Ending::NotStarted,
        (_, Some(wire::END_DISK)) => Ending::OutOfDisk,
        (_, Some(wire::END_FILES)) => Ending::OutOfFiles,
        (Exit::OutOfMemory, _) => Ending::OutOfMemory,
        (Exit::Status(status), Some(wire::END_PROCESSES)) => Ending::OutOfProcesses(status),
        (Exit::Status(RUNTIME_CRASHED), None) => Ending::Crashed,
        (Exit::Status(status), None) if SANDBOX_DIED.contains(&status) => {
            bail!("the sandbox was stopped from outside, or broke (status {status})")
        }
        (Exit::Status(status), None | Some(wire::END_EXITED)) => Ending::Exited(status),
        (Exit::Status(_), Some(end)) => {
            bail!("the helper ended its log with the unknown code {end}")
        }
    })
}

/// Returns the helper's word on how the worker ended, or `None` if the stream broke off.
async fn stream(
    executor: &dyn Executor,
    step: StepId,
    time: Duration,
    log: &mut Log,
) -> Result<Option<u8>> {
    let mut attachment = executor
        .attach(step, log.cursor(), time)
        .await
        .context("cannot attach to the sandbox")?;
    log.skip_to(attachment.from);
    loop {
        match attachment.next().await {
            Ok(Frame::Output(bytes)) => log.append(bytes).await.context("cannot write the log")?,
            Ok(Frame::End(end)) => {
                log.finish().await.context("cannot write the log")?;
                return Ok(attachment.acknowledge().await.ok().map(|()| end));
            }
            Err(_) => return Ok(None),
        }
    }
}
