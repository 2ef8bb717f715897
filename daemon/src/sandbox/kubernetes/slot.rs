//! Holds one step while its pod starts, which goes on beside the checkout, and after that.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use anyhow::{Result, anyhow};
use cordon_helper::lock::lock;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{pod::Pod, pods::Pods, start::Start, step_pod::StepPod};
use crate::{
    domain::sandbox::ServiceName,
    sandbox::{ending::Exit, executor::HeldUp},
};

/// How long the cluster may hold a start up. The job then goes back to the queue, at no cost.
pub const START_TIME: Duration = Duration::from_mins(15);

/// One step of the executor's.
pub struct Slot {
    /// The step's own pod, once it has a name.
    pod: Arc<OnceLock<Arc<Pod>>>,
    started: watch::Receiver<Option<Result<Arc<StepPod>, String>>>,
    starting: Option<AbortOnDropHandle<()>>,
    service_exits: Mutex<BTreeMap<ServiceName, watch::Sender<Option<Exit>>>>,
}

impl Slot {
    /// Begins a step's start. A start that fails has its pod deleted.
    pub fn starting(start: Start) -> Arc<Self> {
        let (tell, started) = watch::channel(None);
        let pod = start.pod.clone();
        let starting = async move {
            let shared = start.shared.clone();
            let pod = start.pod.clone();
            let started = {
                // The start holds the pods that say why it is late, so it is not dropped yet.
                let mut running = pin!(start.run());
                let in_time = timeout(START_TIME, &mut running).await;
                in_time.unwrap_or_else(|_| {
                    let cause = hindrance_to_a_start(&pod, &shared.pods);
                    Err(anyhow!(cause.unwrap_or("the pod has not started".into())))
                })
            };
            if let (Err(_), Some(pod)) = (&started, pod.get()) {
                pod.delete().await.ok();
            }
            tell.send_replace(Some(started.map(Arc::new).map_err(|it| format!("{it:#}"))));
        };

        Arc::new(Self {
            pod,
            started,
            starting: Some(AbortOnDropHandle::new(tokio::spawn(starting))),
            service_exits: Mutex::default(),
        })
    }

    /// Takes over a pod that an earlier daemon started.
    pub fn adopting(pod: StepPod) -> Arc<Self> {
        Arc::new(Self {
            pod: Arc::default(),
            started: watch::channel(Some(Ok(Arc::new(pod)))).1,
            starting: None,
            service_exits: Mutex::default(),
        })
    }

    /// Waits for the end of the start.
    pub async fn until_running(&self) -> Result<Arc<StepPod>> {
        let mut started = self.started.clone();
        let started = started.wait_for(Option::is_some).await.ok();
        match started.and_then(|started| started.clone()) {
            Some(started) => started.map_err(|cause| HeldUp(cause).into()),
            None => Err(anyhow!("the pod's start was given up")),
        }
    }

    /// Returns the pod, if its start has succeeded.
    pub fn running(&self) -> Option<Arc<StepPod>> {
        self.started.borrow().clone()?.ok()
    }

    /// Returns the channel for the exit of one of the step's services.
    pub fn exit_of(&self, service: &ServiceName) -> watch::Sender<Option<Exit>> {
        let mut exits = lock(&self.service_exits);
        exits.entry(service.clone()).or_default().clone()
    }

    /// Returns what holds the step up.
    pub fn hindrance(&self, pods: &Pods) -> Option<String> {
        match &*self.started.borrow() {
            None => hindrance_to_a_start(&self.pod, pods),
            Some(Ok(running)) if running.is_ready() => running.hindrance(),
            Some(Ok(running)) => running.hindrance().or_else(|| of_the_shared(pods)),
            Some(Err(_)) => None,
        }
    }

    /// Gives up the start, or closes the line.
    pub fn close(&self) {
        if let Some(starting) = &self.starting {
            starting.abort();
        }
        if let Some(running) = self.running() {
            running.line.close();
        }
    }
}

fn hindrance_to_a_start(own: &OnceLock<Arc<Pod>>, pods: &Pods) -> Option<String> {
    let own = own.get().and_then(|pod| pod.hindrance());
    own.or_else(|| of_the_shared(pods))
}

/// Returns what holds up a beacon or a survey that some step waits for.
fn of_the_shared(pods: &Pods) -> Option<String> {
    let shared = pods.all(|pod, state| state.step.is_none() && !Pods::is_unused(pod));
    shared.iter().find_map(|pod| pod.hindrance())
}
