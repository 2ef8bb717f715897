//! Takes a job from each stage to the next, and records how that ends.

use anyhow::Result;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::Runner;
use crate::{
    domain::job::{Event, Job, Reason, State},
    forge,
    store::{
        Actor, {self},
    },
};

/// How a stage of a run ended.
pub(super) enum Stage {
    /// The job has moved on, and is now as given.
    Passed(Box<Job>),
    /// The run ends with this event, which is not recorded yet.
    Ended(Event),
}

impl From<Job> for Stage {
    fn from(job: Job) -> Self {
        Self::Passed(Box::new(job))
    }
}

impl From<Event> for Stage {
    fn from(event: Event) -> Self {
        Self::Ended(event)
    }
}

impl Runner {
    /// Takes a job through a run, or through publishing. The event that comes back ends that part.
    pub(super) async fn advance(
        &self,
        mut job: Job,
        obsolete: &CancellationToken,
    ) -> Result<Option<Event>> {
        let publishing = job.progress.state == State::Publishing;
        loop {
            let Some(repo) = &self.repo(&job.origin.repo) else {
                let stale = Event::flag(
                    Reason::Stale,
                    format!("{} is no longer in the config", job.origin.repo),
                );
                return Ok(Some(if publishing {
                    stale
                } else {
                    Event::Interrupted
                }));
            };
            if self.is_stopped() && !publishing {
                return Ok(Some(Event::Killed));
            }
            let stage = match job.progress.state {
                State::Publishing if publishing => self.publish(repo, &job).await.map(Stage::from),
                State::Preparing => self.prepare(repo, job.clone(), obsolete).await,
                State::Running => self.supervise(repo, &job, obsolete).await,
                State::Inspecting => self.inspect(repo, &job, obsolete).await,
                _ => return Ok(None),
            };
            let stage = match self.unless_damaged(repo, &job, stage).await {
                Err(error) if job.progress.state == State::Inspecting => Event::Delayed {
                    cause: format!("{error:#}"),
                    not_before: not_before(&error),
                }
                .into(),
                stage => stage?,
            };
            match stage {
                Stage::Passed(next) => job = *next,
                Stage::Ended(event) => return Ok(Some(event)),
            }
        }
    }

    /// Whatever a stage did not pin on the worker is the infrastructure's fault.
    pub(super) async fn conclude(
        &self,
        job: &Job,
        outcome: Result<Option<Event>>,
    ) -> store::Result<()> {
        let event = match outcome {
            // Its worker may have been killed from outside, while the daemon was hung.
            _ if self.is_stopped() && job.progress.state.is_in_a_run() => Event::Killed,
            Ok(Some(event)) => event,
            Ok(None) => return Ok(()),
            Err(error) if matches!(error.downcast_ref(), Some(store::Error::Refused(_))) => {
                return Ok(());
            }
            Err(error) => Event::InfrastructureFailed {
                cause: format!("{error:#}"),
                not_before: not_before(&error),
            },
        };
        self.record(job, event).await
    }

    /// A refusal means that somebody ended the job meanwhile, and their word stands.
    pub(super) async fn record(&self, job: &Job, event: Event) -> store::Result<()> {
        match self.store.apply(Actor::Daemon, job.id, event).await {
            Err(store::Error::Refused(_)) => Ok(()),
            other => other.map(drop),
        }
    }
}

fn not_before(error: &anyhow::Error) -> Option<Timestamp> {
    match error.downcast_ref() {
        Some(forge::Error::Unavailable { until, .. }) => *until,
        _ => None,
    }
}
