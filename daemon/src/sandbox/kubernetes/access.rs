//! Asks the cluster what the daemon's account may do, for `cordon doctor`.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::{Api, api::PostParams};

use super::{
    api_server::{ApiServer, Refusal, ask},
    manifest::{Container, KEEPER, Manifest, NOBODY, Purpose},
};
use crate::domain::sandbox::Sandbox;

/// What the daemon must be allowed in its namespace. Each is a verb and a resource, as
/// `kubectl auth can-i` takes them.
const NEEDED: [(&str, &str); 8] = [
    ("create", "pods"),
    ("delete", "pods"),
    ("list", "pods"),
    ("watch", "pods"),
    ("create", "pods/exec"),
    ("get", "pods/exec"),
    ("get", "pods/log"),
    ("list", "networkpolicies.networking.k8s.io"),
];
/// What shows that the account is more than Cordon's own.
const SIGNS_OF_TOO_MUCH: [(&str, &str); 3] = [
    ("get", "secrets"),
    ("create", "networkpolicies.networking.k8s.io"),
    ("delete", "networkpolicies.networking.k8s.io"),
];

/// What the daemon's account may do, and what its namespace admits.
pub struct Access {
    /// The permissions that are needed, and granted.
    pub granted: Vec<String>,
    /// The permissions that are needed, and not granted.
    pub missing: Vec<String>,
    /// Permissions that the account has, and should not.
    pub excess: Vec<String>,
    /// The cluster's words, if it would refuse a pod of Cordon's now.
    pub refusal: Option<String>,
    /// The namespace would admit a pod that is not restricted.
    pub admits_looser_pods: bool,
}

/// Examines the namespace of a sandbox that is a pod. Nothing is created.
pub async fn examine_access(sandbox: &Sandbox) -> Result<Access> {
    let cluster = sandbox.backend.cluster().context("not a pod")?;
    let server = ApiServer::of(cluster.namespace.clone());
    let (granted, missing) = sort_out(&server, &NEEDED).await?;
    let (excess, _) = sort_out(&server, &SIGNS_OF_TOO_MUCH).await?;

    let manifest = Manifest {
        purpose: Purpose::Survey,
        sandbox,
        lifetime: Duration::from_secs(1),
        init_containers: Vec::new(),
        containers: vec![Container::awaiting_the_helper(
            KEEPER,
            &sandbox.image,
            NOBODY,
            &[],
        )],
        volumes: Vec::new(),
    };
    let mut pod = manifest.to_json("cordon-doctor", "doctor");
    let only_ask = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let refusal = match server.create_pod(&pod, &only_ask).await {
        Ok(_) => None,
        Err(error) => Some(error.downcast::<Refusal>()?.to_string()),
    };

    pod["spec"]["securityContext"].take();
    Ok(Access {
        granted,
        missing,
        excess,
        refusal,
        admits_looser_pods: server.create_pod(&pod, &only_ask).await.is_ok(),
    })
}

/// Returns the `permissions` that the account has, and those that it lacks.
async fn sort_out(
    server: &ApiServer,
    permissions: &[(&str, &str)],
) -> Result<(Vec<String>, Vec<String>)> {
    let reviews: Api<SelfSubjectAccessReview> = Api::all(server.client().await?);
    let mut granted = Vec::new();
    let mut denied = Vec::new();
    for (verb, whole) in permissions {
        let (name, group) = whole.split_once('.').unwrap_or((whole, ""));
        let (resource, part) = name.split_once('/').unwrap_or((name, ""));
        let attributes = ResourceAttributes {
            namespace: Some(server.namespace.name.clone()),
            verb: Some(verb.to_string()),
            group: Some(group.into()),
            resource: Some(resource.into()),
            subresource: Some(part.into()),
            ..ResourceAttributes::default()
        };
        let review = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(attributes),
                non_resource_attributes: None,
            },
            ..SelfSubjectAccessReview::default()
        };

        let answer = ask(reviews.create(&PostParams::default(), &review)).await?;
        match answer.status.is_some_and(|status| status.allowed) {
            true => granted.push(format!("{verb} {name}")),
            false => denied.push(format!("{verb} {name}")),
        }
    }
    Ok((granted, denied))
}
