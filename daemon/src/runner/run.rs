//! Watches a worker until it is dead. A daemon that has just started takes up a run in the same way.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result};

use futures_util::future::OptionFuture;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{
    Repo, Runner,
    log::Log,
    session::{Closing, Session},
    stage::Stage,
};
use crate::{
    domain::{
        ids::{Step, StepId},
        job::{Event, Job, Reason},
        sandbox::StepSpec,
    },
    sandbox::{Ending, Executor, Frame, HelperReport, LogStream},
    store::Actor,
};

/// How long after its deadline the daemon stops a sandbox whose helper has not.
const GRACE: Duration = Duration::from_secs(10);
const ENGINE_PAUSE: Duration = Duration::from_secs(1);
/// For the rest of the log to arrive from a sandbox that is already dead.
const DRAIN: Duration = Duration::from_millis(200);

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
        let ending = tokio::select! {
            ending = timeout(time + GRACE, watch(&*executor, step, time, &mut log, session.as_mut())) => {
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

async fn watch(
    executor: &dyn Executor,
    step: StepId,
    time: Duration,
    log: &mut Log,
    session: Option<&mut Session<'_>>,
) -> Result<Ending> {
    // The sandbox can outlive an engine that hangs or restarts, and the poll reports that.
    let mut exit = pin!(async {
        loop {
            match executor.wait(step).await {
                Ok((exit, _)) => return exit,
                Err(_) => tokio::time::sleep(ENGINE_PAUSE).await,
            }
        }
    });
    let link = executor.connect(step, log.cursor(), time).await?;
    let serving = OptionFuture::from(session.map(|session| session.serve(link.gateway)));
    let mut stream = pin!(stream(link.log, log));
    let reading = async {
        tokio::select! {
            biased;
            exit = &mut exit => Ending::of(exit, timeout(DRAIN, stream).await.ok().and_then(Result::ok).flatten()),
            end = &mut stream => {
                let end = end?;
                Ending::of(exit.await, end)
            }
        }
    };
    tokio::select! {
        Some(served) = serving => served.map(|()| Ending::Interrupted),
        ending = reading => ending,
    }
}

/// Returns the helper's word on how the worker ended, or `None` if the stream broke off.
async fn stream(
    opening: impl Future<Output = std::io::Result<LogStream>>,
    log: &mut Log,
) -> Result<Option<HelperReport>> {
    let mut stream = opening.await.context("cannot attach to the sandbox")?;
    log.skip_to(stream.start);
    loop {
        match stream.next().await {
            Ok(Frame::Log(bytes)) => log.append(bytes).await.context("cannot write the log")?,
            Ok(Frame::End(end)) => {
                log.finish().await.context("cannot write the log")?;
                return Ok(stream.acknowledge().await.ok().map(|()| end));
            }
            Err(_) => return Ok(None),
        }
    }
}
