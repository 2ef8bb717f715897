//! What the cluster says about a pod, cut down to what Cordon goes by.

use std::{collections::BTreeMap, net::IpAddr};

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodStatus};

use super::{
    api_server::quote,
    manifest::{KEEPER, STEP_LABEL, WORKER},
};
use crate::domain::ids::StepId;

/// The reasons for waiting that every container has for a moment.
const USUAL_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// One pod, as last heard of.
#[derive(Clone, Debug, Default)]
pub struct PodState {
    /// The step that the pod is for. Beacons and surveys have none.
    pub step: Option<StepId>,
    pub node: Option<String>,
    pub addresses: Vec<IpAddr>,
    pub containers: BTreeMap<String, ContainerState>,
    /// Why the pod has not started, if that is more than the usual delay.
    pub delay: Option<String>,
    /// Why the pod cannot go on, once that is so.
    pub loss: Option<String>,
    pub is_being_deleted: bool,
    /// The API server no longer has the pod. On a node that is cut off, the pod may still run.
    pub is_gone: bool,
}

/// What the pod's node says about one container.
#[derive(Clone, Debug, PartialEq)]
pub enum ContainerState {
    /// It has not started. The reason is one of the kubelet's codes.
    Waiting {
        reason: String,
        words: String,
    },
    Running,
    /// All its processes are dead.
    Ended {
        status: i32,
        is_out_of_memory: bool,
        words: String,
    },
}

impl PodState {
    /// Reads a pod that the API server has sent.
    pub fn of(pod: &Pod) -> Self {
        let status = pod.status.clone().unwrap_or_default();
        let labels = pod.metadata.labels.as_ref();
        let addresses = status.pod_ips.iter().flatten();
        let containers = [&status.init_container_statuses, &status.container_statuses];
        let containers = containers.into_iter().flatten().flatten();

        let mut state = Self {
            step: labels.and_then(|labels| labels.get(STEP_LABEL)?.parse().ok()),
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
            addresses: addresses.flat_map(|address| address.ip.parse()).collect(),
            containers: containers
                .map(|it| (it.name.clone(), state_of(it)))
                .collect(),
            is_being_deleted: pod.metadata.deletion_timestamp.is_some(),
            ..Self::default()
        };
        state.delay = condition(&status, "PodScheduled", "False").or(state.unusual_wait());
        state.loss = state.loss_by(&status);
        state
    }

    /// Records that the API server no longer has the pod.
    pub fn go(&mut self) {
        self.is_gone = true;
        self.loss.get_or_insert_with(|| "it was deleted".into());
    }

    /// Returns true if the node has said that this container runs.
    pub fn runs(&self, container: &str) -> bool {
        self.containers.get(container) == Some(&ContainerState::Running)
    }

    /// Returns the container's exit status, once the node has said that it is dead.
    pub fn status_of(&self, container: &str) -> Option<i32> {
        match self.containers.get(container)? {
            ContainerState::Ended { status, .. } => Some(*status),
            ContainerState::Waiting { .. } | ContainerState::Running => None,
        }
    }

    /// Returns true if the node has said that the worker is dead. Nothing else proves that.
    pub fn worker_is_dead(&self) -> bool {
        self.status_of(WORKER).is_some()
    }

    /// Returns true if the pod's files can never be fetched any more.
    pub fn keeper_is_lost(&self) -> bool {
        self.is_gone || self.status_of(KEEPER).is_some()
    }

    /// Says how the container ended, if it has.
    pub fn end_of(&self, container: &str) -> Option<String> {
        let ContainerState::Ended { status, words, .. } = self.containers.get(container)? else {
            return None;
        };
        Some(format!(
            "its container `{container}` ended with status {status} ({words})"
        ))
    }

    fn unusual_wait(&self) -> Option<String> {
        self.containers.values().find_map(|state| match state {
            ContainerState::Waiting { reason, words } if !USUAL_WAITS.contains(&&**reason) => {
                Some(words.clone()).filter(|words| !words.is_empty())
            }
            _ => None,
        })
    }

    fn loss_by(&self, status: &PodStatus) -> Option<String> {
        let has_ended = matches!(status.phase.as_deref(), Some("Failed" | "Succeeded"));
        if has_ended && status.reason.is_some() {
            return Some(words(&status.reason, &status.message));
        }
        if let Some(disruption) = condition(status, "DisruptionTarget", "True") {
            return Some(disruption);
        }
        if self.is_being_deleted {
            return Some("it was deleted".into());
        }
        if !has_ended {
            return self.end_of(KEEPER);
        }

        let mut names = self.containers.keys();
        let failed = names.find(|name| self.status_of(name).is_some_and(|status| status != 0));
        let end = failed.and_then(|name| self.end_of(name));
        Some(end.unwrap_or("it has ended".into()))
    }
}

fn state_of(container: &ContainerStatus) -> ContainerState {
    let state = container.state.clone().unwrap_or_default();
    if let Some(end) = state.terminated {
        return ContainerState::Ended {
            status: end.exit_code,
            is_out_of_memory: end.reason.as_deref() == Some("OOMKilled"),
            words: words(&end.reason, &end.message),
        };
    }
    if state.running.is_some() {
        return ContainerState::Running;
    }
    let wait = state.waiting.unwrap_or_default();
    ContainerState::Waiting {
        words: words(&wait.reason, &wait.message),
        reason: wait.reason.unwrap_or_default(),
    }
}

/// Returns the words of the pod's condition of this `kind`, if it has this `value`.
fn condition(status: &PodStatus, kind: &str, value: &str) -> Option<String> {
    let mut conditions = status.conditions.iter().flatten();
    let found = conditions.find(|it| it.type_ == kind && it.status == value)?;
    Some(words(&found.reason, &found.message))
}

fn words(reason: &Option<String>, message: &Option<String>) -> String {
    let parts: Vec<_> = reason.iter().chain(message).map(String::as_str).collect();
    quote(&parts.join(": "))
}
