//! Tests choosing a runtime, and what is special about each engine. `make test-runtimes` runs the
//! tests that are ignored.

mod any;
mod gvisor;
mod podman;
mod rootless;

use cordon_testkit::{World, assert_says};

/// Starts the daemon, asserts that a request starts no run, and returns what `status` says.
#[track_caller]
fn blocked(world: World) -> String {
    let world = world.started();
    let job = world.job(world.request("Fix"));
    assert_says!(job["state"], "queued");
    assert_eq!((job["run"].as_u64(), world.containers()), (Some(0), vec![]));
    world.cordon(&["status"])
}
