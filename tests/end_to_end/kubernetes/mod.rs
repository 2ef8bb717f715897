//! What only the executor for Kubernetes has to do. `conformance` has the rest.
//!
//! `make test-kubernetes` starts the cluster. The tests in `control_plane` need no node.

mod alone;
mod control_plane;
mod isolation;
mod troubles;

use cordon_testkit::{World, until_it_says};
use serde_json::Value;

use crate::{text, world};

/// Returns a world in pods, in which a job fails for good if it spends one attempt.
fn with_one_attempt(script: &str) -> World {
    only_one_attempt(world(script).in_pods())
}

fn only_one_attempt(mut world: World) -> World {
    world.worker += "\nattempts = 1";
    world
}

/// Waits until `status` has these words, and returns all that it says.
#[track_caller]
fn until_status_says(world: &World, words: &str) -> String {
    until_it_says(words, || world.json(&["status"]).to_string())
}

/// Returns the world's only pod that is for a step.
fn the_pod(world: &World) -> Value {
    let [pod] = world.pods("step").try_into().unwrap();
    pod
}

fn name_of(pod: &Value) -> &str {
    text(&pod["metadata"]["name"])
}

/// Changes one of the namespace's objects with a JSON patch.
fn patch(world: &World, object: &str, change: Value) {
    let change = Value::from([change]).to_string();
    world.kubectl(&["patch", object, "--type=json", "--patch", &change]);
}
