//! A finished run is never lost to a detail.

mod branches;
mod moved_base;
mod refusals;
mod sign_off;

use std::process::Command;

use cordon_testkit::{
    World, assert_says,
    github::{APP, Fault, From},
    run, until, until_it_says,
};
use serde_json::{Value, json};

use crate::{
    local::with_local,
    review::{REVIEWER, after_poll},
    step_command, text, world,
};

const SIGN_OFF: &str = "sign_off = true\nauthor = 'Ada <ada@example.invalid>'\n";
const CHANGE_A_WORKFLOW: &str = "mkdir -p .github/workflows; echo x >>.github/workflows/ci.yml";

/// Starts a world with these settings for its repository, in which job 1 awaits approval.
fn waiting(settings: &str) -> World {
    let mut world = world("fix");
    world.repos += settings;
    start_and_fix(world)
}

/// Does what `waiting` does, for a daemon that acts as an App, which cannot change workflows.
fn waiting_as_an_app(settings: &str) -> World {
    let mut world = world("fix");
    world.github.install_app(&world.path("app.pem"));
    world.forge += &format!("\napp = {{ id = {APP}, private_key = {{ file = 'app.pem' }} }}");
    world.environment.clear();
    world.repos += settings;
    world.repo.commit(CHANGE_A_WORKFLOW);
    start_and_fix(world)
}

fn start_and_fix(world: World) -> World {
    let world = world.started();
    world.wait(world.request("Fix"), "awaiting_approval");
    world
}

fn push_of(job: &Value) -> &Value {
    &job["plan"]["actions"][0]
}

fn edit_message(world: &World, id: u64, message: &str) {
    let job = world.job(id);
    let digest = text(&job["plan"]["digest"]);
    world.cordon(&[
        "edit",
        &id.to_string(),
        "--plan",
        digest,
        "--message",
        message,
    ]);
}

/// Has a maintainer ask for a revision of pull request 2, and waits for job 2 to plan it.
fn revise(world: &World) {
    let pull = world.github.pull(2);
    pull.issue.comment("maintainer", "/cordon more");
    after_poll(world, 2, "awaiting_approval");
}

fn refuse(world: &World, pattern: &str, status: u16, message: &str) {
    let fault = Fault::status(status, message);
    world.github.inject(pattern, usize::MAX, fault);
}
