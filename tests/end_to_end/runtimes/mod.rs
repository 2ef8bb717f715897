//! Naming a runtime, and what is peculiar to each engine. `make test-runtimes` runs those that are ignored.

mod any;
mod gvisor;
mod podman;
mod rootless;

use cordon_testkit::{World, assert_says};

/// Returns what `status` says, having seen that a request starts no run.
#[track_caller]
fn blocked(world: World) -> String {
    let world = world.started();
    let job = world.job(world.request("Fix"));
    assert_says!(job["state"], "queued");
    assert_eq!((job["run"].as_u64(), world.containers()), (Some(0), vec![]));
    world.cordon(&["status"])
}
