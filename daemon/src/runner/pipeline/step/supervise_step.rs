//! Releases a step, and watches it until it is dead. An adopted step is watched in the same way.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result};
use futures_util::future::OptionFuture;
use tokio::time::sleep;
use tracing::instrument;

use super::{
    follow::{patiently, until_report_or_exit},
    gateway_session::{GatewayOutcome, GatewaySession},
    log::Log,
    services::{ServiceFailure, Services},
};
use crate::{
    domain::{
        ids::{Step, StepId},
        sandbox::StepSpec,
    },
    runner::{pipeline::context::RunContext, shared::disk},
    sandbox::{Dead, Ending, Executor},
    store::{Actor, AuditEvent},
};

/// How long after its deadline the daemon stops a sandbox whose helper has not done so.
const GRACE: Duration = Duration::from_secs(10);
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// How a step that was supervised came to its end.
pub struct StepOutcome {
    /// Any `Ending` means that the step is dead. An error is the infrastructure's fault, unless it
    /// is [`Unreadable`](crate::sandbox::Unreadable).
    ///
    /// After a [`ServiceFailure`] the step is dead too, and the host has its files.
    pub ending: Result<Ending>,
    pub gateway: GatewayOutcome,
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
    let mut services = Services::follow(run, id, spec).await?;

    // A helper that was released before keeps the deadline that it has, by a clock that cannot
    // jump.
    let executor = run.executor();
    let following = follow(&*executor, id, spec.timeout, &mut log, session.as_mut());
    let mut end = tokio::select! {
        end = following => end,
        () = until_overdue(&*executor, id, spec.timeout) => Ok(Followed::Kill(Ending::TimedOut)),
        failure = services.until_one_ends() => failure.map(Followed::LostAService),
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
    let mut ending = finish(run, id, end).await;
    // A worker may fail for want of a service sooner than the daemon sees the service go.
    let late_failure = services.stop(run, is_adopted).await;
    if let Ok(Ending::Exited(1..)) = ending
        && let Ok(Some(failure)) = &late_failure
    {
        ending = Err(failure.clone().into());
    }
    if let Err(error) = &mut ending
        && let Some(failure) = error.downcast_mut::<ServiceFailure>()
    {
        failure.add_last_output(run).await;
    }
    if let Err(error) = late_failure {
        tracing::warn!("cannot stop the step's services yet: {error:#}");
    }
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
        service: None,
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

/// Returns once a step that may run for `time` should have reported its end.
async fn until_overdue(executor: &dyn Executor, step: StepId, time: Duration) {
    sleep(time + GRACE).await;
    // A step that cannot be reached may have finished in time, and its work is paid for.
    let mut was_hindered = executor.hindrance(step.run).is_some();
    while was_hindered {
        was_hindered = executor.hindrance(step.run).is_some();
        sleep(GRACE).await;
    }
}

/// Why the daemon no longer follows a step.
enum Followed {
    /// The step ended by itself.
    Died(Ending, Dead),
    /// The step must be killed, and then has this ending.
    Kill(Ending),
    /// The step must be killed, because one of its services has ended.
    LostAService(ServiceFailure),
}

/// Makes sure that the step is dead, and gets its files. Only then is a workspace safe to read.
async fn finish(run: &RunContext<'_>, step: StepId, end: Result<Followed>) -> Result<Ending> {
    let (ending, dead) = match end {
        Ok(Followed::Died(ending, dead)) => (Ok(ending), dead),
        Ok(Followed::Kill(ending)) => (Ok(ending), run.executor().kill(step).await?),
        Ok(Followed::LostAService(failure)) => {
            (Err(failure.into()), run.executor().kill(step).await?)
        }
        Err(error) => {
            run.executor().kill(step).await?;
            return Err(error);
        }
    };
    if !download(run, step, dead).await? {
        return Ok(Ending::Interrupted);
    }
    ending
}

/// Brings a dead step's files to the host. Returns false if `stop-all` came first, which must not
/// wait for that.
pub async fn download(run: &RunContext<'_>, step: StepId, dead: Dead) -> Result<bool> {
    let all_is_stopped = async {
        run.cancelled().await;
        while !run.shared.stop.is_set() {
            sleep(STOP_CHECK_INTERVAL).await;
        }
    };
    let executor = run.executor();
    let volume = run.shared.layout.volume(step);
    tokio::select! {
        biased;
        downloaded = executor.download(&volume, dead) => downloaded.map(|()| true),
        () = all_is_stopped => Ok(false),
    }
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
        let mut exiting = pin!(patiently(|| executor.wait(step)));
        let (report, exited) = until_report_or_exit(link.log, log, &mut exiting).await?;
        let (exit, dead) = match exited {
            Some(exited) => exited,
            None => exiting.await,
        };
        Ok(Followed::Died(Ending::of(exit, report)?, dead))
    };

    tokio::select! {
        Some(served) = serving => served.map(|()| Followed::Kill(Ending::Interrupted)),
        error = link.backend => Err(error),
        end = until_dead => end,
    }
}
