//! The parts of the executor that need no cluster.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::Arc,
    thread,
    time::Duration,
};

use cordon_helper::link::Session;
use jiff::Timestamp;
use serde_json::{Value, from_value, json};
use tempfile::TempDir;

use super::{
    api_server::quote,
    inspection::loosened,
    manifest::{Container, KEEPER, Manifest, NOBODY, Purpose, Volume},
    pod_state::PodState,
    policies::{Labels, judge},
    unconfirmed::{Unconfirmed, Worker},
};
use crate::domain::{ids::StepId, sandbox::Sandbox};

fn step() -> StepId {
    "1-1-agent".parse().unwrap()
}

fn wanted() -> Value {
    let sandbox: Sandbox = from_value(json!({
        "executor": "kubernetes", "namespace": "runs", "runtime_class": "gvisor",
        "image": format!("sha256:{}", "a".repeat(64)),
        "network": "none", "millicpus": 1000, "memory_bytes": 1 << 30, "pids": 512,
    }))
    .unwrap();
    let mut container = Container::awaiting_the_helper(KEEPER, &sandbox.image, NOBODY, &[]);
    container
        .environment
        .insert("PRICE".into(), "$(HOME) $$".into());
    let manifest = Manifest {
        purpose: Purpose::Step(step()),
        sandbox: &sandbox,
        lifetime: Duration::from_secs(60),
        init_containers: Vec::new(),
        containers: vec![container],
        volumes: vec![Volume::in_memory("tmp", 2_000_000)],
    };
    manifest.to_json("pod", "installation")
}

/// Returns what is said of the pod once admission has set the field at this JSON pointer.
fn verdict(pointer: &str, value: Value) -> String {
    let mut stored = wanted();
    let (parent, name) = pointer.rsplit_once('/').unwrap();
    match stored.pointer_mut(parent).unwrap() {
        Value::Array(items) => items.push(value),
        object => object[name] = value,
    }
    loosened(&wanted(), &stored).join(", ")
}

#[test]
fn a_pod_that_is_stored_looser_than_it_was_asked_for_is_refused() {
    for (pointer, value) in [
        ("/spec/hostNetwork", json!(true)),
        ("/spec/shareProcessNamespace", json!(true)),
        ("/spec/automountServiceAccountToken", json!(true)),
        ("/spec/runtimeClassName", json!(null)),
        ("/spec/restartPolicy", json!("Always")),
        ("/spec/activeDeadlineSeconds", json!(61)),
        ("/spec/activeDeadlineSeconds", json!(null)),
        ("/spec/aFieldOfTheFuture", json!(true)),
        (
            "/spec/securityContext/seccompProfile/type",
            json!("Unconfined"),
        ),
        ("/spec/initContainers", json!([{ "name": "mesh" }])),
        ("/spec/containers/-", json!({ "name": "mesh" })),
        ("/spec/volumes/-", json!({ "name": "token", "secret": {} })),
        ("/spec/volumes/1/emptyDir/sizeLimit", json!("2Mi")),
        ("/spec/containers/0/image", json!("another")),
        ("/spec/containers/0/envFrom", json!([{ "secretRef": {} }])),
        ("/spec/containers/0/resources/limits/memory", json!("1Gi")),
        ("/spec/containers/0/resources/limits/cpu", json!("1001m")),
        ("/spec/containers/0/resources/limits/gpu", json!("1")),
        ("/spec/containers/0/securityContext/privileged", json!(true)),
        ("/spec/containers/0/securityContext/runAsUser", json!(0)),
        (
            "/spec/containers/0/securityContext/capabilities/add",
            json!(["NET_RAW"]),
        ),
        ("/metadata/labels/cordon.role", json!("beacon")),
        (
            "/metadata/annotations",
            json!({ "k8s.v1.cni.cncf.io/networks": "lan" }),
        ),
    ] {
        assert_ne!(verdict(pointer, value), "", "{pointer}");
    }
}

#[test]
fn defaults_placement_and_stricter_settings_are_accepted() {
    for (pointer, value) in [
        ("/spec/tolerations", json!([{ "key": "sandbox" }])),
        ("/spec/imagePullSecrets", json!([{ "name": "registry" }])),
        ("/spec/hostUsers", json!(false)),
        ("/spec/volumes/1/emptyDir/sizeLimit", json!("2M")),
        ("/spec/containers/0/resources/limits/cpu", json!("1")),
        ("/spec/containers/0/resources/limits/memory", json!("256Mi")),
        (
            "/spec/containers/0/securityContext/privileged",
            json!(false),
        ),
        ("/metadata/annotations", json!({ "example.com/team": "a" })),
    ] {
        assert_eq!(verdict(pointer, value), "", "{pointer}");
    }
}

#[test]
fn a_pod_has_its_runtime_class_and_the_node_expands_nothing_in_it() {
    let spec = &wanted()["spec"];
    assert_eq!(spec["runtimeClassName"], "gvisor");
    assert_eq!(spec["containers"][0]["env"][0]["value"], "$$(HOME) $$$$");
}

#[test]
fn policies_must_deny_both_directions_and_none_that_selects_a_step_may_allow_anything() {
    let labels = Labels::from([("cordon.role".into(), "step".into())]);
    let is_accepted = |specs: &[&Value]| {
        let policies = specs
            .iter()
            .map(|spec| from_value(json!({ "spec": spec })).unwrap());
        judge(&Vec::from_iter(policies), &labels).is_ok()
    };
    let denying = |direction| json!({ "podSelector": {}, "policyTypes": [direction] });
    let allowing = |operator| {
        let test = json!({ "key": "cordon.role", "operator": operator, "values": ["beacon"] });
        let selector = json!({ "matchExpressions": [test] });
        json!({ "podSelector": selector, "policyTypes": ["Egress"], "egress": [{}] })
    };
    let to_beacons = |rule: Value| {
        let selector = json!({ "matchLabels": { "cordon.role": "beacon" } });
        json!({ "podSelector": selector, "policyTypes": ["Ingress"], "ingress": [rule] })
    };
    let ingress = denying("Ingress");
    let egress = denying("Egress");
    let beacons = to_beacons(json!({ "ports": [{ "port": 8788 }] }));

    assert!(is_accepted(&[&ingress, &egress, &beacons, &allowing("In")]));
    assert!(!is_accepted(&[
        &ingress,
        &egress,
        &beacons,
        &allowing("NotIn")
    ]));
    assert!(!is_accepted(&[&ingress, &beacons]) && !is_accepted(&[&egress, &beacons]));

    // A beacon that turns a step away would make any step seem to be cut off.
    let choosy = to_beacons(json!({ "from": [{ "podSelector": {} }] }));
    assert!(!is_accepted(&[&ingress, &egress, &choosy]) && !is_accepted(&[&ingress, &egress]));
}

#[test]
fn only_the_nodes_word_on_the_workers_container_shows_that_it_is_dead() {
    let state = |metadata: Value, mut status: Value, worker: Value| {
        status["containerStatuses"] = json!([{ "name": "worker", "state": worker }]);
        PodState::of(&from_value(json!({ "metadata": metadata, "status": status })).unwrap())
    };
    let running = json!({ "running": {} });
    let deleted = json!({ "deletionTimestamp": "2027-01-01T00:00:00Z" });
    let tainted = json!({ "conditions": [{
        "type": "DisruptionTarget", "status": "True",
        "reason": "DeletionByTaintManager", "message": "the node is unreachable",
    }] });

    let mut lost = state(deleted, tainted, running.clone());
    lost.go();
    let words = "DeletionByTaintManager: the node is unreachable";
    assert_eq!(lost.loss.as_deref(), Some(words));
    assert!(!lost.worker_is_dead());

    // The control plane itself sets this phase when it gives a node up.
    let given_up = state(json!({}), json!({ "phase": "Failed" }), running);
    assert!(given_up.loss.is_some() && !given_up.worker_is_dead());

    let evicted = json!({ "phase": "Failed", "reason": "Evicted", "message": "low on memory" });
    let evicted = state(
        json!({}),
        evicted,
        json!({ "terminated": { "exitCode": 137 } }),
    );
    assert_eq!(evicted.loss.as_deref(), Some("Evicted: low on memory"));
    assert!(evicted.worker_is_dead());
}

#[test]
fn a_worker_may_be_running_until_it_is_confirmed_dead_or_past_its_deadline() {
    let directory = TempDir::new().unwrap();
    let load = || Unconfirmed::load(directory.path().into());
    let worker = |ends_by| Worker {
        step: step().to_string(),
        node: "node".into(),
        ends_by,
    };

    load().add("late", worker(Timestamp::UNIX_EPOCH)).unwrap();
    assert_eq!(load().steps(), []);
    load()
        .add("pod", worker(Timestamp::now() + Duration::from_hours(1)))
        .unwrap();
    assert_eq!(load().steps(), [step()]);
    load().confirm("pod");
    assert_eq!(load().steps(), []);
}

#[test]
fn the_clusters_words_stay_one_short_line_of_text() {
    assert_eq!(quote("no\x1b room\n  left."), "no room left");
    assert!(quote(&"é".repeat(10_000)).len() <= 600);
}

/// Carries both sessions on one connection, which breaks after so many bytes in either direction.
fn connect(ends: [&Session; 2], bytes: u64) -> [io::Result<()>; 2] {
    let [(one, near), (other, far)] = [(); 2].map(|()| UnixStream::pair().unwrap());
    let copy = |from: &UnixStream, mut to: &UnixStream| {
        io::copy(&mut from.take(bytes), &mut to).ok();
        for socket in [from, to] {
            socket.shutdown(Shutdown::Both).ok();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| copy(&near, &far));
        scope.spawn(|| copy(&far, &near));
        let first = scope.spawn(|| ends[0].carry_on(one));
        let second = ends[1].carry_on(other);
        [first.join().unwrap(), second]
    })
}

#[test]
fn a_session_loses_and_repeats_no_byte_wherever_its_connections_break() {
    let ends = [(); 2].map(|()| Arc::<Session>::default());
    let sent = Vec::from_iter((0..800_000u32).flat_map(u32::to_be_bytes));

    thread::scope(|scope| {
        let readers = ends.each_ref().map(|end| {
            scope.spawn(|| end.port().write_all(&sent).unwrap());
            scope.spawn(|| {
                let mut received = vec![0; sent.len()];
                end.port().read_exact(&mut received).unwrap();
                // The other end may still need this one to confirm what it gets.
                let mut port = end.port();
                thread::spawn(move || port.read(&mut [0]));
                received
            })
        });
        let is_done = Arc::new(());
        let goes_on = Arc::downgrade(&is_done);
        let ends = &ends;
        scope.spawn(move || {
            let lengths = [3, 8, 13, 20, 40_001, 32_788, 150_000, 299_999];
            for bytes in lengths
                .into_iter()
                .cycle()
                .take_while(|_| goes_on.strong_count() > 0)
            {
                drop(connect([&ends[0], &ends[1]], bytes));
            }
        });

        let received = readers.map(|reader| reader.join().unwrap());
        drop(is_done);
        ends.iter().for_each(|end| end.close());
        assert!(received.iter().all(|received| *received == sent));
    });
}

#[test]
fn a_session_is_not_resumed_from_a_place_that_it_never_had() {
    let (ours, mut theirs) = UnixStream::pair().unwrap();
    theirs.write_all(&1u64.to_be_bytes()).unwrap();
    let error = Session::default().carry_on(ours).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
}
