//! Rootful Podman.

use cordon_testkit::assert_says;

use super::blocked;
use crate::world;

#[test]
#[ignore = "make test-runtimes"]
fn a_runtime_that_podman_has_but_would_not_use_is_refused() {
    let mut world = world("fix");
    world.runtime = Some("runsc");
    assert_says!(
        blocked(world),
        "Podman ignores a request for the runtime runsc",
        "containers.conf"
    );
}

#[test]
#[ignore = "make test-runtimes"]
fn the_runtime_that_podman_uses_can_be_named() {
    let mut world = world("echo $container; fix");
    world.runtime = Some("runc");
    world.start();

    world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(world.log(1), "podman\n");
}
