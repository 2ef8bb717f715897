//! How Cordon works with the people on the forge, who never see the console.

mod commands;
mod conflicts;
mod provenance;
mod questions;
mod reviews;
mod reviser;
pub mod story;
mod submit;

use cordon_testkit::World;
use serde_json::Value;

use crate::{text, world};

/// Starts a world in which job 1 has opened pull request 2. Each run prints its prompt, and a
/// revision then runs `reviser`.
fn opened(reviser: &str, settings: &str) -> World {
    let mut world = world(&format!(
        "cat $CORDON_PROMPT; [ $CORDON_KIND = fix ] && fix && exit\n{reviser}"
    ));
    world.repos += settings;
    world.start();
    world.publish(world.request("Paint it"));
    world
}

/// Returns a script that gives `result` as the worker's result.
fn gives(result: Value) -> String {
    format!("cat >$CORDON_RESULT <<'END'\n{result}\nEND\n")
}

fn digest(job: &Value) -> &str {
    text(&job["plan"]["digest"])
}

/// Returns the type of each write of a job's plan.
fn writes(job: &Value) -> Vec<&str> {
    let actions = job["plan"]["actions"].as_array().unwrap().iter();
    actions.map(|action| text(&action["type"])).collect()
}
