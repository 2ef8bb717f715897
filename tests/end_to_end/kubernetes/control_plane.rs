//! Admission, permissions, policies and the quota, which need only the cluster's API server.

use std::fs;

use cordon_testkit::{World, assert_says, kubectl, until, until_it_says};
use serde_json::{Value, json};

use super::{patch, until_status_says, with_one_attempt};
use crate::text;

/// Returns what `doctor` says, which must be a failure.
fn diagnosis(world: &World) -> String {
    world.write_config();
    let ran = world.try_cordon(&["doctor", "--json"]);
    assert_eq!(ran.status, 1, "{}", ran.stdout);
    ran.stdout
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn doctor_names_each_permission_that_is_taken_from_the_shipped_role() {
    let world = with_one_attempt("fix");
    let role: Value =
        serde_json::from_str(&world.kubectl(&["get", "role/cordon", "-ojson"])).unwrap();
    let set_rules = |rules: &Value| {
        patch(
            &world,
            "role/cordon",
            json!({ "op": "replace", "path": "/rules", "value": rules }),
        );
    };

    for (number, rule) in role["rules"].as_array().unwrap().iter().enumerate() {
        for (place, verb) in rule["verbs"].as_array().unwrap().iter().enumerate() {
            let mut rules = role["rules"].clone();
            rules[number]["verbs"][place] = "none".into();
            set_rules(&rules);
            let lack = format!("may not: {} {}\"", text(verb), text(&rule["resources"][0]));
            assert_says!(diagnosis(&world), lack);
        }
    }
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn the_namespace_admits_cordons_pods_and_none_that_is_not_restricted() {
    let world = with_one_attempt("fix").started();
    world.request("Fix");
    until(|| world.pods("beacon").len() == 2);

    let namespace = world.namespace.as_deref().unwrap();
    let plain = format!("kubectl --namespace {namespace} run plain --image none 2>&1 || true");
    let said = world
        .shell(&plain)
        .env("KUBECONFIG", world.path("kubeconfig"))
        .output();
    assert_says!(
        String::from_utf8_lossy(&said.unwrap().stdout),
        "violates PodSecurity"
    );
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_pod_that_admission_has_loosened_is_refused_and_deleted() {
    let world = with_one_attempt("fix");
    let namespace = world.namespace.as_deref().unwrap();
    let change = r#"[JSONPatch{op: "replace", value: false,
        path: "/spec/containers/0/securityContext/readOnlyRootFilesystem"}]"#;
    let ours = json!({ "matchLabels": { "kubernetes.io/metadata.name": namespace } });
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"],
    });
    let policy = json!({
        "matchConstraints": { "namespaceSelector": ours, "resourceRules": [rule] },
        "reinvocationPolicy": "Never",
        "mutations": [{ "patchType": "JSONPatch", "jsonPatch": { "expression": change } }],
    });
    for (kind, spec) in [
        ("MutatingAdmissionPolicy", policy),
        (
            "MutatingAdmissionPolicyBinding",
            json!({ "policyName": namespace }),
        ),
    ] {
        let object = json!({
            "apiVersion": "admissionregistration.k8s.io/v1beta1",
            "kind": kind,
            "metadata": { "name": namespace },
            "spec": spec,
        });
        kubectl(&["create", "-f", "-"], &object.to_string());
    }
    // The API server takes a moment to load a policy.
    let resources = json!({ "limits": { "cpu": 1, "memory": "1Gi" } });
    let trial = json!({ "spec": {
        "securityContext": { "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } },
        "containers": [{ "name": "a", "image": "none", "resources": resources, "securityContext": {
            "readOnlyRootFilesystem": true,
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
        } }],
    } });
    let overrides = format!("--overrides={trial}");
    let dry_run = [
        "run",
        "a",
        "--image=none",
        "--dry-run=server",
        "-oyaml",
        &overrides,
    ];
    until_it_says("readOnlyRootFilesystem: false", || world.kubectl(&dry_run));

    let world = world.started();
    let id = world.request("Fix");
    let status = until_status_says(&world, "admission changed the pod");
    assert_says!(status, "containers.securityContext.readOnlyRootFilesystem");
    world.cordon(&["kill", "1"]);
    assert_eq!(world.log(id), "");
    until(|| world.pods("beacon").is_empty());
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn no_job_starts_while_a_policy_is_missing_or_another_opens_the_network() {
    let mut world = with_one_attempt("fix");
    world.top = "poll_interval = '1s'".into();
    let everywhere = json!({ "op": "add", "path": "/spec/egress", "value": [{}] });
    patch(&world, "networkpolicy/deny-all", everywhere);
    world.start();
    let id = world.request("Fix");
    until_status_says(
        &world,
        "the NetworkPolicy `deny-all` opens a step's network",
    );

    world.kubectl(&["delete", "networkpolicy/deny-all"]);
    until_status_says(
        &world,
        "no NetworkPolicy in the namespace denies a step's Ingress",
    );
    assert_eq!(world.job(id)["state"], "queued");
    assert!(world.pods("beacon").is_empty());
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn the_context_and_the_runtime_class_are_the_ones_that_the_config_names() {
    let mut world = with_one_attempt("fix");
    world.sandbox += "\nkubernetes.context = 'elsewhere'";
    assert_says!(diagnosis(&world), "cannot use the kubeconfig", "elsewhere");

    let kubeconfig = fs::read_to_string(world.path("kubeconfig")).unwrap();
    let renamed = kubeconfig.replacen("- name: cordon", "- name: elsewhere", 1);
    fs::write(world.path("kubeconfig"), renamed).unwrap();
    world.sandbox += "\nkubernetes.runtime_class = 'gvisor'";
    assert_says!(diagnosis(&world), r#"RuntimeClass \"gvisor\" not found"#);
}
