//! Docker with gVisor.

use cordon_testkit::{assert_says, docker, until, until_it_says};

use crate::world;

#[test]
#[ignore = "make test-runtimes"]
fn only_the_runtime_key_puts_a_worker_under_gvisor() {
    let mut world = world("dmesg; fix").started();
    assert_says!(
        world.wait(world.request("Named"), "awaiting_approval"),
        "runtime runsc"
    );
    assert_says!(world.log(1), "Starting gVisor");

    world.runtime = None;
    world.restart();
    world.wait(world.request("Not named"), "awaiting_approval");
    assert!(!world.log(2).contains("gVisor"));
}

#[test]
#[ignore = "make test-runtimes"]
fn without_host_sockets_the_job_waits_with_the_remedy() {
    let mut world = world("echo started; fix");
    world.runtime = Some("runsc-no-sockets");
    world.start();

    world.request("Fix");
    let wait = until_it_says("cannot connect to the daemon's socket", || {
        world.job(1)["wait"].to_string()
    });
    assert_says!(wait, "--host-uds=open");
    assert_eq!(
        (
            world.job(1)["attempts_spent"].as_u64(),
            world.log(1).as_str()
        ),
        (Some(0), "")
    );
}

#[test]
#[ignore = "make test-runtimes"]
fn a_process_limit_that_gvisor_would_use_up_itself_is_refused() {
    let mut world = world("fix");
    world.sandbox += "\npids = 64";
    world.write_config();
    assert_says!(world.refused(&["daemon"]), "under gVisor", "at least 256");
}

#[test]
#[ignore = "make test-runtimes"]
fn a_worker_that_reaches_the_process_limit_fails_with_the_remedy() {
    let mut world = world("for i in $(seq 300); do sleep 100 & done; fix");
    world.sandbox += "\npids = 256";
    world.worker += "\nattempts = 1";
    world.start();

    assert_says!(
        world.wait(world.request("Fix"), "failed")["detail"],
        "Raise `pids`"
    );
}

#[test]
#[ignore = "make test-runtimes"]
fn the_deadline_holds_with_the_daemon_dead_and_the_helper_stopped() {
    let mut world = world("hold; echo >/output/stopping; while :; do kill -STOP 1; done");
    world.worker += "\ntimeout = '10s'";
    world.start();

    world.until_held(world.request("Fix"));
    world.crash();
    world.release(1, 1);
    let container = world.containers().remove(0);
    until(|| docker(&["inspect", "--format", "{{.State.Running}}", &container]) == "false");
    assert!(world.path("state/work/1-1/output/stopping").exists());
}

#[test]
#[ignore = "make test-runtimes"]
fn a_worker_that_kills_the_helper_ends_its_sandbox_and_gets_no_plan() {
    let world = world("fix; kill -KILL 1; hold").started();
    let job = world.wait(world.request("Fix"), "needs_attention");
    assert_eq!(
        (job["reason"].as_str(), job["plan"].is_null()),
        (Some("runs_lost"), true)
    );
}
