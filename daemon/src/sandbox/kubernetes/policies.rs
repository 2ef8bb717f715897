//! Checks that the namespace's network policies cut a step off, if anything enforces them.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::{
    api::ListParams,
    core::{Selector, SelectorExt},
};

use super::api_server::{ApiServer, ask};

/// A pod's labels.
pub type Labels = BTreeMap<String, String>;

/// Reads the policies, and returns an error unless they deny all to a pod with these labels.
pub async fn check_policies(server: &ApiServer, labels: &Labels) -> Result<()> {
    judge(&read_policies(server).await?, labels)
}

/// Returns all of the namespace's policies.
pub async fn read_policies(server: &ApiServer) -> Result<Vec<NetworkPolicy>> {
    let policies = server.api::<NetworkPolicy>().await?;
    Ok(ask(policies.list(&ListParams::default())).await?.items)
}

/// Policies add up, so one that allows anything undoes all the others.
pub fn judge(policies: &[NetworkPolicy], labels: &Labels) -> Result<()> {
    let mut denied = Vec::new();
    for policy in policies {
        let spec = policy.spec.clone().unwrap_or_default();
        let selector = Selector::try_from(spec.pod_selector.unwrap_or_default())?;
        if !selector.matches(labels) {
            continue;
        }

        for direction in spec.policy_types.unwrap_or_default() {
            let rules = match direction.as_str() {
                "Ingress" => spec.ingress.iter().flatten().count(),
                _ => spec.egress.iter().flatten().count(),
            };
            if rules > 0 {
                bail!(
                    "the NetworkPolicy `{}` opens a step's network. Remove it, or make it select \
                     other pods",
                    policy.metadata.name.as_deref().unwrap_or_default()
                );
            }
            denied.push(direction);
        }
    }

    for direction in ["Ingress", "Egress"] {
        ensure!(
            denied.iter().any(|it| it == direction),
            "no NetworkPolicy in the namespace denies a step's {direction}. Apply Cordon's \
             manifests, as docs/kubernetes.md says"
        );
    }
    Ok(())
}
