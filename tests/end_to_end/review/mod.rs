//! Reviews of pull requests.

mod commands;
mod evidence;
mod forks;
mod identity;
mod mutations;
mod prompt;
mod publishing;
mod workspace;

use cordon_testkit::{
    World,
    github::{From, PullRef},
};
use serde_json::Value;

use crate::world;

/// A reviewer that runs the pull request's own `review.sh` if there is one, and otherwise passes
/// the pull request. That script can call `judge` and `finding`.
pub const REVIEWER: &str = r#"
judge() { printf '{"status":"success","verdict":"%s","summary":"Looked.","findings":[%s]}' "$1" "$2" >"$CORDON_RESULT"; }
finding() { printf '{"severity":"%s","title":"%s","body":"Because.","path":"%s","line":%s}' "$1" "$2" "$3" "${4:-null}"; }
judge pass
[ ! -e review.sh ] || . ./review.sh
"#;

fn reviewing(settings: &str) -> World {
    let mut world = world(REVIEWER);
    world.repos += &format!("review = true\n{settings}\n");
    world
}

/// Returns a script that makes `body` the pull request's `review.sh`.
pub fn reviewer_does(body: &str) -> String {
    format!("cat >review.sh <<'END_OF_REVIEW'\n{body}\nEND_OF_REVIEW")
}

fn open<'a>(world: &'a World, script: &str) -> PullRef<'a> {
    world
        .github
        .open_pull("maintainer", From::SameRepository, script)
}

/// Polls, and returns every job's state.
pub fn states(world: &World) -> Vec<Value> {
    world.cordon(&["poll"]);
    world
        .jobs()
        .iter()
        .map(|job| job["state"].clone())
        .collect()
}

/// Polls, and waits for a job to reach a state.
pub fn after_poll(world: &World, id: u64, state: &str) -> Value {
    world.cordon(&["poll"]);
    world.wait(id, state)
}
