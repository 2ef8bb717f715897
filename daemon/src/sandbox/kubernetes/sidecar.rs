//! Follows a service in a step's pod, and reports on it as a service's helper would.
//!
//! The node runs the service, so its log comes from the cluster and its end from the pod's state.

use std::{fs, future::pending, path::Path, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use cordon_helper::{EXIT_BROKEN, EXIT_TIMED_OUT, Report, pod::READY};
use futures_util::{AsyncBufReadExt, FutureExt, StreamExt, stream};
use k8s_openapi::api::core::v1 as core;
use kube::api::LogParams;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    api_server::ask,
    pod::PROGRAM_TIME,
    pod_state::{ContainerState, PodState},
    step_manifest::service_container,
    step_pod::{StepPod, exit_of},
};
use crate::sandbox::{
    ending::Exit,
    link::{Link, LogFeed, LogStream},
    oci::container::HELPER,
};

const PAUSE: Duration = Duration::from_millis(250);
/// How long the rest of a dead service's log may take to arrive.
const DRAIN_TIME: Duration = Duration::from_secs(5);
/// How long the last lines of a service that still runs are waited for.
const SHORT_DRAIN_TIME: Duration = Duration::from_millis(100);
/// How the kubelet's words start for a container whose program could not be run.
const NOT_STARTED: &str = "StartError";

/// One service of one step.
pub struct Sidecar {
    pub step: Arc<StepPod>,
    pub number: usize,
    /// This gets the service's exit, once its log has been read to the end.
    pub exit: watch::Sender<Option<Exit>>,
}

/// How one part of a service's log ends.
struct End {
    report: Report,
    /// It is `None` for a service that is ready.
    exit: Option<Exit>,
    /// What Cordon adds to the log.
    remark: Vec<u8>,
}

impl Sidecar {
    /// Returns the link. Its log ends when the service is ready, or after that when it has ended.
    pub fn connect(self, cursor: u64) -> Link {
        let log = async move {
            let (feed, log) = LogStream::fed(cursor);
            tokio::spawn(async move {
                tokio::select! {
                    biased;
                    () = self.follow(&feed, cursor) => {}
                    () = feed.until_unread() => {}
                }
            });
            Ok(log)
        };
        Link {
            log: log.boxed(),
            gateway: stream::pending().boxed(),
            backend: pending().boxed(),
        }
    }

    async fn follow(&self, feed: &LogFeed, cursor: u64) {
        let container = service_container(self.number);
        let mut copying = pin!(self.copy_log(&container, feed, cursor));
        let mut ending = pin!(self.until_an_end(&container));
        let mut is_copied = false;
        let end = tokio::select! {
            end = &mut ending => end,
            () = &mut copying => {
                is_copied = true;
                ending.await
            }
        };

        if !is_copied && end.exit.is_some() {
            let is_dead = self.step.pod.state.borrow().status_of(&container).is_some();
            let time = if is_dead {
                DRAIN_TIME
            } else {
                SHORT_DRAIN_TIME
            };
            timeout(time, copying).await.ok();
        }
        feed.add(&end.remark).await;
        feed.end_with(end.report).await;
        self.exit.send_replace(end.exit);
    }

    async fn until_an_end(&self, container: &str) -> End {
        let with_its_step = |remark: String| End {
            report: Report::StepEnded,
            exit: Some(Exit::Status(EXIT_TIMED_OUT)),
            remark: remark.into(),
        };
        let step = &self.step;
        let its_own_end = step.pod.until(|state| end_of(state, container));
        let ready_or_done = async {
            let marker = step.directory.join(format!("{container}-ready"));
            if !step.is_released() && !marker.exists() {
                return self.until_ready(container, &marker).await;
            }
            while !step.is_released() {
                sleep(PAUSE).await;
            }
            step.unconfirmed.until_confirmed(&step.pod.name).await;
            with_its_step(String::new())
        };

        tokio::select! {
            biased;
            end = its_own_end => end,
            end = ready_or_done => end,
            loss = step.until_lost() => with_its_step(format!("cordon: {loss:#}\n")),
        }
    }

    /// Returns when the service is ready, or has had its time. The file `marker` records the first.
    async fn until_ready(&self, container: &str, marker: &Path) -> End {
        let asking = async {
            let (report, remark) = self.ask_for_readiness(container).await?;
            if report == Report::Ready {
                fs::write(marker, "")?;
            }
            anyhow::Ok((report, remark))
        };
        let Ok((report, remark)) = asking.await else {
            // The service has ended, or the pod is lost. The caller hears of either.
            return pending().await;
        };
        End {
            report,
            exit: (report != Report::Ready).then_some(Exit::Status(EXIT_BROKEN)),
            remark,
        }
    }

    async fn ask_for_readiness(&self, container: &str) -> Result<(Report, Vec<u8>)> {
        let pod = &self.step.pod;
        let settings = &self.step.briefing()?.services[self.number];
        let command = [vec![HELPER.into(), READY.into()], settings.to_arguments()].concat();
        let time = settings.ready_time + PROGRAM_TIME;

        pod.until_running(container).await?;
        let answer = pod
            .persist(|| pod.run(container, &command, &[], time))
            .await?;
        let (report, remark) = answer.split_first().context("there is no answer")?;
        let report = Report::from_byte(*report).context("the answer is unknown")?;
        Ok((report, remark.into()))
    }

    /// Returns once the service is dead and its whole log is copied.
    async fn copy_log(&self, container: &str, feed: &LogFeed, mut cursor: u64) {
        let pod = &self.step.pod;
        let has_started =
            |state: &PodState| state.runs(container) || state.status_of(container).is_some();
        pod.until(|state| has_started(state).then_some(())).await;
        loop {
            let is_dead = pod.state.borrow().status_of(container).is_some();
            if self.copy_from(container, feed, &mut cursor).await.is_ok() && is_dead {
                return;
            }
            sleep(PAUSE).await;
        }
    }

    /// The cluster sends a log only from its start, so what is before the cursor is skipped.
    async fn copy_from(&self, container: &str, feed: &LogFeed, cursor: &mut u64) -> Result<()> {
        let pod = &self.step.pod;
        let how = LogParams {
            container: Some(container.into()),
            follow: true,
            ..LogParams::default()
        };
        let pods = pod.server.api::<core::Pod>().await?;
        let mut log = pin!(ask(pods.log_stream(&pod.name, &how)).await?);

        let mut offset = 0;
        loop {
            let piece = log.fill_buf().await?;
            let length = piece.len();
            if length == 0 {
                return Ok(());
            }
            let known = cursor.saturating_sub(offset).min(length as u64);
            feed.add(&piece[known as usize..]).await;
            offset += length as u64;
            *cursor = offset.max(*cursor);
            log.consume_unpin(length);
        }
    }
}

/// Returns how the service ended, unless it still runs or went with its pod.
fn end_of(state: &PodState, container: &str) -> Option<End> {
    let exit = exit_of(state, container).filter(|_| state.loss.is_none())?;
    let (report, remark) = match &state.containers[container] {
        ContainerState::Ended { words, .. } if words.starts_with(NOT_STARTED) => {
            (Report::NotStarted, format!("cordon: {words}\n"))
        }
        _ => (Report::Exited, String::new()),
    };
    Some(End {
        report,
        exit: Some(exit),
        remark: remark.into(),
    })
}
