//! Tests Cordon against a real Gitea server. `make test-gitea` runs these tests.

mod colleague;
mod flows;
mod organisations;
mod pulls;
mod report;
mod stand_in;

use cordon_testkit::{Gitea, World, until};
use serde_json::{Value, json};

use crate::{
    review::{REVIEWER, states},
    world,
};

fn on_gitea(settings: &str) -> (Gitea, World) {
    let gitea = Gitea::start();
    let mut world = world(&format!(
        "[ $CORDON_KIND != review ] && cat $CORDON_PROMPT *.bin lib/file; \
         [ $CORDON_KIND != review ] && fix && exit\n{REVIEWER}"
    ));
    world.api_url = format!("{}/api/v1", gitea.origin);
    world.environment = vec![("GITHUB_TOKEN".into(), gitea.token.clone())];
    world.repos += settings;
    until(|| gitea.get("/repos/acme/app")["empty"] == false);
    (gitea, world.started())
}

fn ask(gitea: &Gitea, author: &str) -> u64 {
    let number = gitea.call(author, "POST issues", json!({ "title": "Paint it" }))["number"]
        .as_u64()
        .unwrap();
    gitea.call(
        "acme",
        &format!("POST issues/{number}/labels"),
        json!({ "labels": ["cordon:fix"] }),
    );
    number
}

/// Polls until a job exists, and waits for its plan. One poll may not be enough, since Gitea moves
/// a pull request's head in the background.
fn job_appears(world: &World, id: usize) -> Value {
    until(|| states(world).len() >= id);
    world.wait(id as u64, "awaiting_approval")
}
