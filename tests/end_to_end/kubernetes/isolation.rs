//! What a pod has, what shows that it is cut off, and what the daemon asks of the cluster.

use std::{collections::BTreeSet, fs};

use cordon_testkit::{World, assert_says, cluster_file, until, until_it_says};
use serde_json::{Value, json};

use super::{name_of, only_one_attempt, patch, the_pod, until_status_says, with_one_attempt};
use crate::{
    conformance::On,
    services::{ASK, service},
    step_command, text, world,
};

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_cluster_that_does_not_enforce_the_policy_is_refused() {
    let mut world = only_one_attempt(world("fix").in_pods_named("open"));
    world.repos += &step_command("setup", "echo ran");
    world.start();
    let id = world.request("Fix");
    until_status_says(&world, "does not enforce its NetworkPolicy");

    // A job needs attention after three lost runs, and none of these counts as one.
    cordon_testkit::be_patient();
    until(|| world.job(id)["run"] == 4);
    assert_eq!(
        world.try_cordon(&["logs", "1", "--step", "setup"]).stdout,
        ""
    );
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_beacon_that_nothing_can_reach_does_not_pass_for_isolation() {
    let world = only_one_attempt(world("echo ran; fix").in_pods_named("closed")).started();
    let id = world.request("Fix");
    until_status_says(&world, "beacons cannot reach the other");
    assert_eq!(world.log(id), "");
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_pod_has_no_token_of_any_kind_and_nothing_of_its_nodes() {
    let (mut world, _let_go) = On::Pods.holding(
        "ls /run/secrets /var/run/secrets /.pod /.cordon/closed 2>&1 | grep -c 'No such\\|denied'
         env | grep -c ^KUBERNETES; cat /etc/resolv.conf; hold",
    );
    world.sandbox += "\ncpus = 0.5\nmemory = '300MiB'";
    world.start();
    world.until_held(world.request("Fix"));
    assert_eq!(world.log(1), "4\n0\nnameserver 127.0.0.1\nholding\n");

    let pod = the_pod(&world);
    assert!(!pod.to_string().contains("cordon-run-"), "{pod}");
    let volumes = pod["spec"]["volumes"].as_array().unwrap();
    assert!(volumes.iter().all(|it| it["emptyDir"].is_object()));
    let limits = &pod["spec"]["containers"][1]["resources"]["limits"];
    assert_eq!(*limits, json!({ "cpu": "500m", "memory": "314572800" }));
    assert_eq!(
        world.kubectl(&["logs", name_of(&pod), "--all-containers"]),
        ""
    );
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_pod_ends_by_its_own_deadline_if_the_daemon_never_returns() {
    let mut world = with_one_attempt("echo holding; sleep 600");
    world.worker += "\ntimeout = '10m'";
    world.start();
    world.until_held(world.request("Fix"));
    world.crash();

    let pod = the_pod(&world);
    assert_eq!(pod["spec"]["activeDeadlineSeconds"], 70 * 60);
    assert_eq!(
        world.pods("beacon")[0]["spec"]["activeDeadlineSeconds"],
        120 * 60
    );

    // A deadline may be brought forward, which saves this test the wait.
    let now = json!({ "op": "replace", "path": "/spec/activeDeadlineSeconds", "value": 1 });
    patch(&world, &format!("pod/{}", name_of(&pod)), now);
    until(|| the_pod(&world)["status"]["reason"] == "DeadlineExceeded");
    assert!(world.pods_at_work().is_empty());

    world.script = "fix".into();
    world.start();
    assert_eq!(world.wait(1, "awaiting_approval")["run"], 2);
    world.until_clean();
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn stop_all_with_the_daemon_dead_leaves_no_pod() {
    let mut world = with_one_attempt("echo holding; sleep 600").started();
    world.until_held(world.request("Fix"));
    world.crash();

    assert_eq!(world.json(&["stop-all"])["workers"], 1);
    until(|| world.kubectl(&["get", "pods", "--output=name"]).is_empty());
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn doctor_runs_a_probe_pod_and_leaves_none() {
    let world = with_one_attempt("fix");
    world.write_config();
    let said = world.cordon(&["doctor", "--drill", "--json"]);
    assert_says!(
        said,
        "refuses one that is not restricted",
        "could not reach a beacon",
        "a running worker was dead"
    );
    assert!(!said.contains("may also"), "{said}");
    until(|| world.kubectl(&["get", "pods", "--output=name"]).is_empty());
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn the_shipped_role_is_enough_and_has_nothing_to_spare() {
    let mut world = with_one_attempt("fix");
    world.repos += &service("db", "");
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
    let service_log = ["logs", "1", "--step", "agent", "--service", "db"];
    until_it_says("entered as store in /spool", || world.cordon(&service_log));
    world.until_clean();

    let role: Value =
        serde_json::from_str(&world.kubectl(&["get", "role/cordon", "-ojson"])).unwrap();
    let mut granted = BTreeSet::new();
    for rule in role["rules"].as_array().unwrap() {
        let verbs = rule["verbs"].as_array().unwrap().iter();
        granted.extend(verbs.map(|verb| format!("{} {}", text(verb), text(&rule["resources"][0]))));
    }
    // This cluster is older than 1.35, and does not ask for this.
    assert!(granted.remove("create pods/exec"));
    assert_eq!(requests_of(&world), granted);
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_sidecar_has_its_images_user_and_limits_and_none_of_the_steps_files() {
    let inside = "id -un; cat /data/link; ulimit -u; ls /workspace /cordon /.pod 2>/dev/null
                  touch /etc/new 2>/dev/null || echo read-only; head -c 99m /dev/zero >/data/big";
    let mut world = with_one_attempt(&format!("{ASK}ask '{inside}'; fix"));
    world.sandbox += "\ndisk = '16MiB'";
    world.repos += &service("my_db", "");
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
    assert_says!(world.log(1), "store\nseeded\n8192\nread-only\n", "head: ");
}

/// Returns each kind of request that the world's daemon has made, by the cluster's audit log.
fn requests_of(world: &World) -> BTreeSet<String> {
    let account = format!("{}-daemon:cordon", world.namespace.as_deref().unwrap());
    let log = fs::read_to_string(cluster_file("audit.log")).unwrap();
    let describe = |line: &str| {
        let event: Value = serde_json::from_str(line).unwrap();
        let object = &event["objectRef"];
        let part = object["subresource"]
            .as_str()
            .map(|part| format!("/{part}"));
        let resource = text(&object["resource"]);
        format!(
            "{} {resource}{}",
            text(&event["verb"]),
            part.unwrap_or_default()
        )
    };
    let ours = log.lines().filter(|line| line.contains(&account));
    ours.map(describe).collect()
}
