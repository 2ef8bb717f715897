//! Tests the keys that only a microVM or a pod has.

use super::tests::{BASE, parse};
use crate::domain::sandbox::Confinement;

#[test]
fn a_microvm_runs_on_kvm_unless_told_otherwise_and_refuses_what_it_cannot_have() {
    let with = |keys: &str| parse(&format!("{BASE}{keys}"));
    let microvm = |keys: &str| with(&format!("[repo.sandbox]\nexecutor = 'microvm'\n{keys}"));
    let stored = |keys| serde_json::json!(microvm(keys).unwrap().repos[0].confinement);

    let plain = stored("");
    assert_eq!(
        [&plain["executor"], &plain["accelerator"]],
        ["microvm", "kvm"]
    );
    assert_eq!(plain["docker"], false);
    let full = stored("kernel = 'boot/k'\ndocker = true\ndocker_images = ['a.test:1/db', 'db:1']");
    assert_eq!(full["kernel"], "/etc/boot/k");
    assert_eq!(
        full["docker_images"],
        serde_json::json!(["a.test:1/db:latest", "db:1"])
    );
    let confinement: Confinement = serde_json::from_value(full.clone()).unwrap();
    assert_eq!(serde_json::json!(confinement), full);

    assert!(with("tier = 3\n[repo.sandbox]\nexecutor = 'microvm'").is_ok());
    for (config, expected) in [
        (
            microvm("network = 'unrestricted'"),
            ":11: repo.sandbox.network: cannot be",
        ),
        (
            microvm("runtime = 'runsc'"),
            "a microVM has a kernel of its own",
        ),
        (microvm("disk = '8MiB'"), "at least 32.0 MiB"),
        (microvm("accelerator = 'tcg'"), "emulated"),
        (
            microvm("docker_images = ['db']"),
            "no effect without `docker = true`",
        ),
        (
            microvm("docker = true\ndocker_images = ['db@sha256:a']"),
            "name and tag",
        ),
        (
            with("[repo.sandbox]\ndocker = true"),
            "unless `executor` is \"microvm\"",
        ),
        (
            with("tier = 3\n[repo.sandbox]\nexecutor = 'microvm'\naccelerator = 'emulated'"),
            "Tier 3 needs KVM",
        ),
    ] {
        let refusal = config.err().unwrap_or_default();
        assert!(refusal.contains(expected), "{expected}: {refusal}");
    }
}

#[test]
fn a_microvms_keys_have_a_table_of_their_own_and_two_may_stand_above_it() {
    let with = |keys: &str| {
        parse(&format!(
            "{BASE}[repo.sandbox]\nexecutor = 'microvm'\n{keys}"
        ))
    };
    let config =
        with("[repo.sandbox.microvm]\naccelerator = 'emulated'\nkernel = 'k'\nmodules = 'm'");
    let stored = serde_json::json!(config.unwrap().repos[0].confinement);
    assert_eq!(
        [
            &stored["accelerator"],
            &stored["kernel"],
            &stored["modules"]
        ],
        ["emulated", "/etc/k", "/etc/m"]
    );

    let twice = with("kernel = 'a'\nmicrovm.kernel = 'b'").err().unwrap();
    assert!(
        twice.contains("is also set under [sandbox.microvm]"),
        "{twice}"
    );
}

#[test]
fn a_cluster_needs_a_namespace_and_refuses_what_a_pod_cannot_have() {
    let with = |keys: &str| parse(&format!("{BASE}{keys}"));
    let sandbox = "[repo.sandbox]\nexecutor = 'kubernetes'\n";
    let in_runs = format!("{sandbox}kubernetes.namespace = ' runs '\n");
    let pod = |keys: &str| with(&format!("{in_runs}{keys}"));

    let full = pod("kubernetes.kubeconfig = 'k'\nkubernetes.context = 'c'").unwrap();
    let stored = serde_json::json!(full.repos[0].confinement);
    let keys = ["executor", "namespace", "kubeconfig", "context"];
    assert_eq!(
        keys.map(|key| &stored[key]),
        ["kubernetes", "runs", "/etc/k", "c"]
    );
    let confinement: Confinement = serde_json::from_value(stored).unwrap();
    assert_eq!(confinement, full.repos[0].confinement);
    assert!(
        with(&format!(
            "tier = 3\n{in_runs}kubernetes.runtime_class = 'kata-qemu'"
        ))
        .is_ok()
    );

    for (config, expected) in [
        (with(sandbox), "sandbox.kubernetes.namespace"),
        (
            with(&format!("{sandbox}kubernetes.namespace = 'My_Runs'")),
            "lower-case letters",
        ),
        (
            with("[repo.sandbox.kubernetes]\nnamespace = 'a'"),
            "unless `executor` is \"kubernetes\"",
        ),
        (
            with(&format!("tier = 3\n{in_runs}")),
            "sandbox.kubernetes.runtime_class",
        ),
        (pod("network = 'unrestricted'"), "the rest of the cluster"),
        (pod("runtime = 'runsc'"), "Set `runtime_class`"),
        (
            pod("kubernetes.runtimeclass = 'a'"),
            "Did you mean `runtime_class`?",
        ),
    ] {
        let refusal = config.err().unwrap_or_default();
        assert!(refusal.contains(expected), "{expected}: {refusal}");
    }
}
