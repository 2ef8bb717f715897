//! Follows a step's services: first until they are ready, and then until the step ends.

use std::{fmt, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::timeout;

use super::{
    follow::{patiently, until_report_or_exit},
    log::Log,
    log_end::end_of_file,
};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Service, ServiceName, StepSpec},
    },
    runner::pipeline::context::RunContext,
    sandbox::{Executor, ServiceEnding},
    store::{Actor, AuditEvent},
};

/// How long after its `ready_timeout` the daemon gives up on a service whose helper has not.
const GRACE: Duration = Duration::from_secs(30);
/// How much of the end of a service's log goes into a message.
const QUOTED_BYTES: u64 = 600;
const QUOTED_LINES: usize = 8;

/// The error for a service that ended before its step did.
#[derive(Clone, Debug, thiserror::Error)]
pub struct ServiceFailure {
    pub step: StepId,
    pub service: ServiceName,
    /// Says which service ended, and how. It has no words of the service's own.
    pub sentence: String,
    last_output: String,
}

/// The services of one step, each with the task that copies its log.
pub struct Services {
    step: StepId,
    following: FuturesUnordered<BoxFuture<'static, Followed>>,
    /// The services whose logs have ended.
    done: Vec<Followed>,
}

/// A service whose log has ended.
struct Followed {
    service: Service,
    log: Log,
    /// This is `None` if the service is alive, and has said that it is ready.
    ending: Result<Option<ServiceEnding>>,
}

impl Services {
    /// Opens the logs of the step's services. They are copied while any other method is awaited.
    pub async fn follow(run: &RunContext<'_>, step: StepId, spec: &StepSpec) -> Result<Self> {
        let following = FuturesUnordered::new();
        for service in spec.confinement.services() {
            let log = Log::of_service(run.shared, step, &service.name).await;
            let log = log.context("cannot open the log")?;
            let task = follow_one(run.executor(), step, service.clone(), log, spec.timeout);
            following.push(task.boxed());
        }

        Ok(Self {
            step,
            following,
            done: Vec::new(),
        })
    }

    /// Starts the services, and returns when all are ready. It fails as soon as one has ended.
    pub async fn until_ready(mut self, spec: StepSpec) -> Result<()> {
        let times = spec
            .confinement
            .services()
            .iter()
            .map(|it| it.ready_timeout);
        let time = times.max().unwrap_or_default() + GRACE;

        let waiting = async {
            while let Some(followed) = self.following.next().await {
                if let Some(ending) = followed.ending? {
                    return Err(ServiceFailure::new(self.step, &followed.service, ending).into());
                }
            }
            Ok(())
        };
        let waited = timeout(time, waiting).await;
        waited.context("the sandbox of a service does not answer")?
    }

    /// Returns when a service has ended before the worker. It never returns if none does.
    pub async fn until_one_ends(&mut self) -> Result<ServiceFailure> {
        while let Some(followed) = self.following.next().await {
            let outcome = match &followed.ending {
                Ok(None | Some(ServiceEnding::WithItsStep)) => None,
                Ok(Some(ending)) => Some(Ok(ServiceFailure::new(
                    self.step,
                    &followed.service,
                    *ending,
                ))),
                Err(error) => Some(Err(anyhow!("{error:#}"))),
            };

            self.done.push(followed);
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
        std::future::pending().await
    }

    /// Kills the services, and puts their logs on record.
    ///
    /// Returns the failure of a service that turns out to have ended by itself.
    pub async fn stop(
        mut self,
        run: &RunContext<'_>,
        is_adopted: bool,
    ) -> Result<Option<ServiceFailure>> {
        if !self.following.is_empty() {
            let executor = run.executor();
            let draining = self.following.collect::<Vec<_>>().map(Ok);
            let (_, drained) = tokio::try_join!(executor.kill(self.step), draining)?;
            self.done.extend(drained);
        }

        let mut failure = None;
        for Followed {
            service,
            log,
            ending,
        } in self.done
        {
            let closed = AuditEvent::LogClosed {
                step: self.step.to_string(),
                service: Some(service.name.to_string()),
                log: log.close(is_adopted).await?,
            };
            let job = Some(run.job.id);
            run.shared.store.audit(Actor::Daemon, job, closed).await?;

            if let Ok(Some(ending)) = ending
                && !matches!(ending, ServiceEnding::WithItsStep | ServiceEnding::Killed)
            {
                failure.get_or_insert(ServiceFailure::new(self.step, &service, ending));
            }
        }
        Ok(failure)
    }
}

async fn follow_one(
    executor: Arc<dyn Executor>,
    step: StepId,
    service: Service,
    mut log: Log,
    time: Duration,
) -> Followed {
    let following = async {
        let name = &service.name;
        let link = executor.connect_to_service(step, name, log.cursor(), time);
        let link = link.await?;

        let mut exiting = pin!(patiently(|| executor.wait_for_service(step, name)));
        let (report, exit) = until_report_or_exit(link.log, &mut log, &mut exiting).await?;
        let exit = match exit {
            Some(exit) => exit,
            None if report.is_some_and(|report| report.says_ready()) => return Ok(None),
            None => exiting.await,
        };
        Ok(Some(ServiceEnding::of(exit, report)))
    };

    let ending = following.await;
    Followed {
        service,
        log,
        ending,
    }
}

impl ServiceFailure {
    fn new(step: StepId, service: &Service, ending: ServiceEnding) -> Self {
        Self {
            step,
            service: service.name.clone(),
            sentence: ending.sentence(service),
            last_output: String::new(),
        }
    }

    /// Adds the last lines of the service's log to the message, with secrets masked.
    pub async fn add_last_output(&mut self, run: &RunContext<'_>) {
        let log = run.shared.layout.service_log(self.step, &self.service);
        // More is read than is quoted, so that no secret is cut in two before it is masked.
        let end = end_of_file(run, log, 16 * QUOTED_BYTES).await;
        let end = end.unwrap_or_default();

        let lines = end.lines().map(str::trim).filter(|line| !line.is_empty());
        let mut last: Vec<_> = lines.rev().take(QUOTED_LINES).collect();
        last.reverse();

        let joined = last.join(" | ");
        let start = joined.len().saturating_sub(QUOTED_BYTES as usize);
        self.last_output = joined[joined.ceil_char_boundary(start)..].into();
    }
}

impl fmt::Display for ServiceFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.last_output.as_str() {
            "" => write!(f, "{}, and printed nothing", self.sentence),
            output => write!(f, "{}. Its last output: {output}", self.sentence),
        }
    }
}
