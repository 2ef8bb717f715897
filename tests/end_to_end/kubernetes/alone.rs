//! The tests that stop the cluster's only node, and so must run with no other beside them.

use std::{fs, process::Command};

use cordon_testkit::{assert_says, cluster_file, run, until};

use super::{name_of, the_pod, with_one_attempt};

/// Keeps the kubelet from doing or saying anything, until this is dropped. Its pods go on.
struct SilentNode;

impl SilentNode {
    fn new() -> Self {
        Self::signal("-STOP");
        Self
    }

    fn signal(signal: &str) {
        let kubelet = fs::read_to_string(cluster_file("kubelet.pid")).unwrap();
        run(Command::new("kill").args([signal, kubelet.trim()]));
    }
}

impl Drop for SilentNode {
    fn drop(&mut self) {
        Self::signal("-CONT");
    }
}

#[test]
#[ignore = "needs a cluster: make test-kubernetes"]
fn a_pod_that_is_deleted_on_a_lost_node_is_not_taken_for_dead() {
    let mut world = with_one_attempt("echo holding; sleep 613").started();
    world.until_held(world.request("Fix"));
    let pod = the_pod(&world);
    let worker_lives = || {
        Command::new("pgrep")
            .args(["-fx", "sleep 613"])
            .output()
            .unwrap()
            .status
            .success()
    };

    let node = SilentNode::new();
    world.kubectl(&["delete", "pod", name_of(&pod), "--force"]);
    until(|| {
        world.job(1)["timeline"]
            .to_string()
            .contains("has not said that the pod")
    });
    assert_ne!(world.job(1)["state"], "failed");

    // The API server no longer has the pod, and the daemon has died. The record outlasts both.
    world.crash();
    let stopped = world.try_cordon(&["stop-all"]);
    assert_eq!(stopped.status, 1, "{}", stopped.stdout);
    assert_says!(
        stopped.stdout + &stopped.stderr,
        "may still run",
        name_of(&pod)
    );
    assert!(worker_lives());

    drop(node);
    until(|| !worker_lives());
}
