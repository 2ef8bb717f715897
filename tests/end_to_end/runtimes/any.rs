//! What holds on every engine.

use cordon_testkit::{EngineKind, assert_says};

use super::blocked;
use crate::world;

#[test]
fn a_missing_runtime_shows_in_status_and_starts_no_run() {
    let mut world = world("fix");
    world.runtime = Some("absent");
    let remedy = if matches!(
        EngineKind::current(),
        EngineKind::Podman | EngineKind::RootlessPodman
    ) {
        "containers.conf"
    } else {
        "daemon.json"
    };
    assert_says!(blocked(world), "the runtime absent", remedy);
}

#[test]
fn a_runtime_is_a_name_and_needs_a_container() {
    let mut world = world("");
    world.runtime = Some("/usr/bin/runsc");
    world.write_config();
    assert_says!(
        world.try_cordon(&["config", "check"]).stderr,
        "runtime",
        "with no path"
    );

    world.sandbox = "executor = 'host'\ntrust_host = true\nruntime = 'runsc'".into();
    world.write_config();
    assert_says!(
        world.try_cordon(&["config", "check"]).stderr,
        "runtime",
        "the host executor cannot enforce this"
    );
}

#[test]
#[ignore = "make test-runtimes"]
fn a_worker_over_its_memory_is_killed() {
    let mut world = world("dd if=/dev/zero of=/dev/null bs=400M count=1 && fix");
    world.sandbox += "\nmemory = '128MiB'";
    world.worker += "\nattempts = 1";
    world.start();

    let detail = world.wait(world.request("Fix"), "failed")["detail"].to_string();
    // On cgroup v1, Podman kills the worker but does not say why.
    if EngineKind::current() != EngineKind::Podman || !detail.contains("status 137") {
        assert_says!(detail, "ran out of memory");
    }
}

#[test]
#[ignore = "make test-runtimes"]
fn kill_ends_the_worker_and_leaves_nothing() {
    let world = world("trap '' TERM; hold").started();
    world.until_held(world.request("Fix"));
    world.cordon(&["kill", "1"]);
    assert_says!(world.job(1)["state"], "killed");
    world.until_clean();
}
