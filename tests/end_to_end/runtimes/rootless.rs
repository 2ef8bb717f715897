//! Rootless Podman. The private engine has no cgroups of its own, so it can enforce no limit.

use cordon_testkit::{World, assert_says, start_fake_limits_proxy, until_it_says};

use super::blocked;
use crate::{
    gateway::{chat_reply, with_model},
    world,
};

fn pretending(world: World, in_containers: bool) -> World {
    let mut world = world.as_ordinary_user();
    let socket = world.path("engine.sock");
    start_fake_limits_proxy(&socket, in_containers);
    std::os::unix::fs::chown(&socket, Some(world.uid()), None).unwrap();
    world.sandbox += &format!("\nengine = 'unix://{}'", socket.display());
    world.started()
}

#[test]
#[ignore = "make test-runtimes"]
fn an_engine_that_cannot_enforce_limits_starts_no_run() {
    assert_says!(
        blocked(world("fix").as_ordinary_user()),
        "cannot enforce `cpus`, `memory` or `pids`",
        "cgroup v2"
    );
}

#[test]
#[ignore = "make test-runtimes"]
fn a_daemon_that_is_root_is_told_to_be_the_engines_user() {
    assert_says!(blocked(world("fix")), "Run the daemon as the engine's user");
}

#[test]
#[ignore = "make test-runtimes"]
fn limits_that_it_claims_and_then_drops_keep_the_worker_from_starting() {
    let world = pretending(world("echo started; fix"), false);
    world.request("Fix");
    let dropped =
        "did not apply: the CPU limit, the memory limit, the swap limit, the process limit.";
    until_it_says(dropped, || world.job(1)["wait"].to_string());
    assert_eq!(world.log(1), "");
}

#[test]
#[ignore = "make test-runtimes"]
fn apart_from_its_limits_a_job_runs_as_the_daemons_user_and_reaches_the_model() {
    let script = "id -u; ulimit -Hc; grep CapBnd /proc/self/status | xargs; ls /sys/class/net
        for place in /open /run /var/tmp /cordon .git /tmp $HOME; \
            do touch $place/probe 2>/dev/null && echo $place; done
        ask /v1/chat/completions '{\"model\": \"m\"}'; mkdir -p /output/shut/in; \
            chmod 0 /output/shut; fix";
    let (world, server) = with_model("openai", script, "");
    server.queue(chat_reply(7, 0, 3));
    let world = pretending(world, true);
    world.publish(world.request("Fix"));
    let seen = format!(
        "{}\n0\nCapBnd: 0000000000000000\nlo\n/tmp\n/home/agent\n",
        world.uid()
    );
    assert_says!(world.log(1), seen, "prompt_tokens");
    world.until_clean();
}
