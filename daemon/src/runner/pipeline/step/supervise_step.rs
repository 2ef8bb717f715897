//! Starts a step, and watches it until it is dead. An adopted step is watched in the same way.

use std::{io, pin::pin, time::Duration};

use anyhow::{Context, Result};
use futures_util::future::OptionFuture;
use tokio::time::{sleep, timeout};
use tracing::instrument;

use super::{
    gateway_session::{GatewayOutcome, GatewaySession, mint_model_token},
    log::Log,
};
use crate::{
    domain::{
        ids::{Step, StepId},
        sandbox::StepSpec,
    },
    runner::{pipeline::context::RunContext, shared::disk},
    sandbox::{Dead, Ending, Executor, Exit, Frame, HelperReport, LogStream},
    store::{Actor, AuditEvent},
};

/// How long after its deadline the daemon stops a sandbox whose helper has not done so.
const GRACE: Duration = Duration::from_secs(10);
/// How long the daemon waits before it asks a failing backend again.
const BACKEND_PAUSE: Duration = Duration::from_secs(1);
/// How long the rest of the log may take to arrive from a sandbox that is dead already.
const DRAIN_TIME: Duration = Duration::from_millis(200);

/// How a step that was supervised came to its end.
pub struct StepOutcome {
    /// Any `Ending` means that the step is dead. An error is the infrastructure's fault.
    pub ending: Result<Ending>,
    pub gateway: GatewayOutcome,
}

/// Starts a step's sandbox. Its worker waits until [`supervise_step`] releases it.
#[instrument(name = "step", level = "error", skip_all, fields(id = %run.job.run().step(step)))]
pub async fn start_step(run: &RunContext<'_>, step: Step, spec: &StepSpec) -> Result<()> {
    let id = run.job.run().step(step);
    let token = match spec.model {
        Some(_) => Some(mint_model_token(run, id).await?),
        None => None,
    };

    let volume = run.shared.layout.volume(id);
    run.executor()
        .start(id, spec, &volume, token.as_deref())
        .await
}

/// Releases a step that has been started. Serves its gateway and keeps its log until it is dead.
///
/// The host then has the files that the step left.
#[instrument(name = "step", level = "error", skip_all, fields(id = %run.job.run().step(step)))]
pub async fn supervise_step(
    run: &RunContext<'_>,
    step: Step,
    spec: &StepSpec,
    is_adopted: bool,
) -> Result<StepOutcome> {
    let shared = run.shared;
    let id = run.job.run().step(step);
    let mut log = Log::open(shared, id, spec.harness)
        .await
        .context("cannot open the log")?;
    let mut session = GatewaySession::open(run, id, spec).await?;

    // A helper that was released before keeps the deadline that it has, by a clock that cannot
    // jump.
    let executor = run.executor();
    let following = follow(&*executor, id, spec.timeout, &mut log, session.as_mut());
    let mut end = tokio::select! {
        end = timeout(spec.timeout + GRACE, following) => {
            end.unwrap_or(Ok(Followed::Kill(Ending::TimedOut)))
        }
        () = run.cancelled() => Ok(Followed::Kill(Ending::Interrupted)),
        error = disk::until_too_full(shared, &run.job) => Err(error),
    };

    // It may be a full disk that the worker failed on.
    if let Ok(Followed::Died(Ending::Exited(1..), _)) = end
        && let Some(error) = disk::too_full_to_go_on(shared, &run.job)
    {
        end = Err(error);
    }

    let gateway = match session {
        Some(session) => session.close().await,
        None => Ok(GatewayOutcome::default()),
    };
    let ending = finish(run, id, end).await;
    match &ending {
        Ok(ending) => tracing::info!(?ending, "the step has ended"),
        Err(error) => tracing::warn!("the step was lost: {error:#}"),
    }

    let digest = log
        .close(is_adopted)
        .await
        .context("cannot write the log")?;
    let closed = AuditEvent::LogClosed {
        step: id.to_string(),
        log: digest,
    };
    shared
        .store
        .audit(Actor::Daemon, Some(run.job.id), closed)
        .await?;
    Ok(StepOutcome {
        ending,
        gateway: gateway?,
    })
}

/// Why the daemon no longer follows a step.
enum Followed {
    /// The step ended by itself.
    Died(Ending, Dead),
    /// The step must be killed, and then has this ending.
    Kill(Ending),
}

/// Makes sure that the step is dead, and gets its files. Only then is a workspace safe to read.
async fn finish(run: &RunContext<'_>, step: StepId, end: Result<Followed>) -> Result<Ending> {
    let (ending, dead) = match end {
        Ok(Followed::Died(ending, dead)) => (ending, dead),
        Ok(Followed::Kill(ending)) => (ending, run.executor().kill(step).await?),
        Err(error) => {
            run.executor().kill(step).await?;
            return Err(error);
        }
    };
    run.executor()
        .download(&run.shared.layout.volume(step), dead)
        .await?;
    Ok(ending)
}

/// Connects to the step, and follows it until it dies or has spent its budget.
async fn follow(
    executor: &dyn Executor,
    step: StepId,
    time: Duration,
    log: &mut Log,
    session: Option<&mut GatewaySession<'_>>,
) -> Result<Followed> {
    let link = executor.connect(step, log.cursor(), time).await;
    let link = link.context("cannot attach to the sandbox")?;
    let serving = OptionFuture::from(session.map(|session| session.serve(link.gateway)));

    let until_dead = async {
        let mut exiting = pin!(wait_patiently(executor, step));
        let mut copying = pin!(copy_log(link.log, log));
        let (exit, dead, report) = tokio::select! {
            biased;
            (exit, dead) = &mut exiting => {
                let drained = timeout(DRAIN_TIME, copying).await;
                (exit, dead, drained.ok().and_then(Result::ok).flatten())
            }
            report = &mut copying => {
                let report = report?;
                let (exit, dead) = exiting.await;
                (exit, dead, report)
            }
        };
        Ok(Followed::Died(Ending::of(exit, report)?, dead))
    };

    tokio::select! {
        Some(served) = serving => served.map(|()| Followed::Kill(Ending::Interrupted)),
        end = until_dead => end,
    }
}

/// A sandbox can outlive an engine that hangs or restarts. The poll reports such an engine.
async fn wait_patiently(executor: &dyn Executor, step: StepId) -> (Exit, Dead) {
    loop {
        match executor.wait(step).await {
            Ok(exited) => return exited,
            Err(_) => sleep(BACKEND_PAUSE).await,
        }
    }
}

/// Copies the step's output to its log. Returns the helper's report, unless the stream broke off.
async fn copy_log(
    opening: impl Future<Output = io::Result<LogStream>>,
    log: &mut Log,
) -> Result<Option<HelperReport>> {
    let mut stream = opening.await.context("cannot attach to the sandbox")?;
    log.skip_to(stream.start);

    loop {
        match stream.next().await {
            Ok(Frame::Log(bytes)) => log.append(bytes).await.context("cannot write the log")?,
            Ok(Frame::End(report)) => {
                log.finish().await.context("cannot write the log")?;
                let acknowledged = stream.acknowledge().await;
                return Ok(acknowledged.is_ok().then_some(report));
            }
            Err(_) => return Ok(None),
        }
    }
}
