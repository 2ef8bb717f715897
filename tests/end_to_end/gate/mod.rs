//! What an operator can do to a job's work at the gate, with no further run.

mod amend;
mod edit;
mod preview;
mod rebase;
mod shell;
mod unfinished;

use cordon_testkit::{World, assert_says};
use serde_json::Value;

use crate::text;

fn digest(job: &Value) -> &str {
    text(&job["plan"]["digest"])
}

fn paths(job: &Value) -> Vec<&str> {
    let files = job["files"].as_array().unwrap().iter();
    files.map(|file| text(&file["path"])).collect()
}

/// Returns the text of the pull request that a fix would open.
fn description(job: &Value) -> &str {
    text(&job["plan"]["actions"][1]["body"])
}

#[track_caller]
fn assert_cannot_approve(world: &World, old: &Value) {
    let id = old["id"].to_string();
    for digest in [digest(old), &digest(old)[..12]] {
        let refusal = world.refused(&["approve", &id, "--plan", digest]);
        assert_says!(refusal, "not its current plan");
    }
}
