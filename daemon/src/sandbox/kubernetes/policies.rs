//! Checks that the namespace's network policies cut a step off, if anything enforces them.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use cordon_helper::pod::BEACON_PORT;
use k8s_openapi::{
    api::networking::v1::{NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicySpec},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{
    api::ListParams,
    core::{Selector, SelectorExt},
};

use super::{
    api_server::{ApiServer, ask},
    manifest::{Purpose, ROLE_LABEL, STEP_LABEL},
};

const INGRESS: &str = "Ingress";
const EGRESS: &str = "Egress";

/// A pod's labels.
pub type Labels = BTreeMap<String, String>;

/// Returns all of the namespace's policies.
pub async fn read_policies(server: &ApiServer) -> Result<Vec<NetworkPolicy>> {
    let policies = server.api::<NetworkPolicy>().await?;
    Ok(ask(policies.list(&ListParams::default())).await?.items)
}

/// Returns an error unless the policies cut off a step with these labels, and nothing but the
/// step's own policy keeps it from a beacon.
pub fn judge(policies: &[NetworkPolicy], labels: &Labels) -> Result<()> {
    for direction in [INGRESS, EGRESS] {
        let selecting = selecting(policies, labels, direction)?;
        ensure!(
            !selecting.is_empty(),
            "no NetworkPolicy in the namespace denies a step's {direction}. Apply Cordon's \
             manifests, as docs/kubernetes.md says"
        );

        // Policies add up, so one that allows anything undoes all the others.
        for (name, spec) in selecting {
            let rules = match direction {
                INGRESS => spec.ingress.iter().flatten().count(),
                _ => spec.egress.iter().flatten().count(),
            };
            ensure!(
                rules == 0,
                "the NetworkPolicy `{name}` opens a step's network. Remove it, or make it select \
                 other pods"
            );
        }
    }

    let mut of_a_beacon = labels.clone();
    of_a_beacon.remove(STEP_LABEL);
    of_a_beacon.insert(ROLE_LABEL.into(), Purpose::Beacon.to_string());
    let selecting = selecting(policies, &of_a_beacon, INGRESS)?;
    let mut rules = selecting
        .iter()
        .flat_map(|(_, spec)| spec.ingress.iter().flatten());
    ensure!(
        selecting.is_empty() || rules.any(lets_anybody_reach_a_beacon),
        "no NetworkPolicy lets every source reach Cordon's beacons, so nothing could show that a \
         step is cut off. Apply Cordon's manifests, as docs/kubernetes.md says"
    );
    Ok(())
}

/// Returns the name and the spec of each policy that governs this direction of such a pod.
fn selecting<'a>(
    policies: &'a [NetworkPolicy],
    labels: &Labels,
    direction: &str,
) -> Result<Vec<(&'a str, &'a NetworkPolicySpec)>> {
    let mut found = Vec::new();
    for policy in policies {
        let Some(spec) = &policy.spec else { continue };
        let selector = Selector::try_from(spec.pod_selector.clone().unwrap_or_default())?;
        let mut directions = spec.policy_types.iter().flatten();
        if selector.matches(labels) && directions.any(|it| it == direction) {
            found.push((policy.metadata.name.as_deref().unwrap_or_default(), spec));
        }
    }
    Ok(found)
}

/// A rule that names its sources can lag behind a new pod, which would then seem to be cut off.
fn lets_anybody_reach_a_beacon(rule: &NetworkPolicyIngressRule) -> bool {
    let ports = rule.ports.as_deref().unwrap_or_default();
    let the_beacons = Some(IntOrString::Int(BEACON_PORT.into()));
    let has_the_port = ports.is_empty() || ports.iter().any(|it| it.port == the_beacons);
    rule.from.as_deref().unwrap_or_default().is_empty() && has_the_port
}
