//! Judges the daemon's account in a cluster, and the namespace that its pods go into.

use super::diagnosis::Diagnosis;
use crate::{
    domain::sandbox::Sandbox,
    sandbox::{Access, examine_access},
};

const APPLY: &str = "Apply Cordon's manifests, as docs/kubernetes.md says.";

/// Examines the cluster of a sandbox that is a pod. Any other sandbox gets no diagnosis.
pub async fn examine(sandbox: &Sandbox) -> Vec<Diagnosis> {
    if sandbox.backend.cluster().is_none() {
        return Vec::new();
    }
    match examine_access(sandbox).await {
        Ok(access) if access.missing.is_empty() => vec![permissions(&access), admission(&access)],
        Ok(access) => vec![permissions(&access)],
        Err(error) => {
            let remedy = "Check that `kubectl` works with the same kubeconfig.";
            vec![Diagnosis::failed("cluster", error, remedy)]
        }
    }
}

fn permissions(access: &Access) -> Diagnosis {
    let mut observed = match &access.missing[..] {
        [] => format!("the account may: {}", access.granted.join(", ")),
        missing => format!("the account may not: {}", missing.join(", ")),
    };
    if !access.excess.is_empty() {
        observed += &format!(". It may also: {}", access.excess.join(", "));
    }
    Diagnosis::new("cluster permissions", observed)
        .warn_if(
            !access.excess.is_empty(),
            "That is more than Cordon needs. Use the account from Cordon's manifests.",
        )
        .fail_if(!access.missing.is_empty(), APPLY)
}

fn admission(access: &Access) -> Diagnosis {
    let observed = match &access.refusal {
        Some(refusal) => refusal,
        None if access.admits_looser_pods => "the namespace admits pods that are not restricted",
        None => "the namespace admits Cordon's pods, and refuses one that is not restricted",
    };
    Diagnosis::new("cluster admission", observed)
        .warn_if(access.admits_looser_pods, APPLY)
        .fail_if(
            access.refusal.is_some(),
            "Fix what that message names. If the quota is full, try again later.",
        )
}
