//! Tests Cordon when it acts as a GitHub App.

use std::{process::Command, time::Duration};

use cordon_testkit::{
    Ran, World, assert_says,
    github::{APP, Fault, From},
    until,
};
use serde_json::{Value, json};

use crate::{
    contents::{library, link},
    review::{REVIEWER, after_poll, states},
    world,
};

/// Returns a world whose daemon acts as a GitHub App, and has no personal token.
pub fn with_app(script: &str) -> World {
    let mut world = world(script);
    world.github.install_app(&world.path("app.pem"));
    world.forge += &format!("\napp = {{ id = {APP}, private_key.file = 'app.pem' }}");
    world.environment.clear();
    world
}

/// Returns the permissions of each token that could write, and whether that token has been revoked.
fn writers(world: &World) -> Value {
    let writers = world
        .github
        .minted()
        .into_iter()
        .filter(|minted| minted.permissions.to_string().contains("write"));
    writers
        .map(|minted| json!([minted.permissions, minted.revoked]))
        .collect()
}

#[test]
fn a_token_that_writes_exists_only_between_approval_and_the_end_of_publishing() {
    let mut world = with_app("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(
        (world.github.minted().len(), writers(&world)),
        (1, json!([]))
    );

    world.publish(1);
    let needed = json!({
        "contents": "write",
        "issues": "write",
        "metadata": "read",
        "pull_requests": "write",
    });
    assert_eq!(
        (writers(&world), world.github.pulls().len()),
        (json!([[needed, true]]), 1)
    );
    assert_says!(
        world.cordon(&["audit", "replay", "1"]),
        "token minted",
        "contents:write",
        "token revoked"
    );

    world.stop();
    for minted in world.github.minted() {
        let found = Ran::of(
            Command::new("grep")
                .args(["-rlF", &minted.token])
                .arg(world.path("")),
        );
        assert!(
            minted.revoked && found.stdout.is_empty(),
            "{}",
            found.stdout
        );
    }
}

#[test]
fn a_reviews_token_cannot_push_and_finds_its_own_comment() {
    let mut world = with_app(&format!("{REVIEWER} judge pass"));
    world.repos += "review = true\nauto_approve = ['review']";
    world.start();

    let pull = world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    for id in [1, 2] {
        pull.push(&format!("echo {id} >a"));
        world.cordon(&["poll"]);
        world.wait(id, "done");
    }

    let writer =
        json!([{ "metadata": "read", "pull_requests": "write", "statuses": "write" }, true]);
    assert_eq!(
        (writers(&world), pull.our_comments().len()),
        (json!([writer, writer]), 1)
    );
}

#[test]
fn a_token_is_replaced_before_it_expires_and_after_it_is_rejected() {
    let world = with_app("").started();
    world.github.state().app.as_mut().unwrap().tokens[0].revoked = true;
    world.github.state().app.as_mut().unwrap().lifetime = Duration::from_secs(60);
    until(|| !world.cordon(&["poll"]).contains("401"));
    let count = world.github.minted().len();
    assert!(!world.cordon(&["poll"]).contains('!') && world.github.minted().len() > count);
}

#[test]
fn a_wrong_key_or_a_missing_permission_says_so_and_needs_no_restart() {
    let mut world = with_app("");
    world.github.install_app(&world.path("right.pem"));
    world.github.state().app.as_mut().unwrap().granted["contents"] = "read".into();
    world.start();

    assert_says!(
        world.cordon(&["status"]),
        "Check the App's `id` and `private_key`"
    );

    std::fs::rename(world.path("right.pem"), world.path("app.pem")).unwrap();
    assert_says!(world.cordon(&["poll"]), "the App cannot write");
    world.github.state().app.as_mut().unwrap().granted["contents"] = "write".into();
    assert!(!world.cordon(&["poll"]).contains('!'));
}

#[test]
fn a_submodule_is_read_and_a_notice_written_with_tokens_of_their_own() {
    let mut world = with_app("cat lib/file; hold");
    world
        .repo
        .commit(&link("lib", "../lib", &library(&world, "lib", "")));
    world.repos += "submodules = ['acme/lib']\nstatus_comments = true";
    world.start();

    world.until_held(world.request("Fix"));
    assert_says!(world.log(1), "from lib");
    assert_eq!(
        writers(&world),
        json!([[{ "issues": "write", "metadata": "read" }, true]])
    );

    world.cordon(&["stop-all"]);
    let lib = world.github.state().repo("acme/lib").id;
    let minted = world.github.minted();
    let token = minted.iter().find(|minted| minted.repo == lib).unwrap();
    assert_eq!(
        (&token.permissions, token.revoked),
        (&json!({ "contents": "read", "metadata": "read" }), true)
    );
}

#[test]
fn a_private_pull_request_is_opened_by_a_try_that_starts_after_the_push() {
    let world = with_app("fix").started();
    world.github.state().repo("acme/app").private = true;
    world
        .github
        .inject("POST */pulls", 1, Fault::status(502, "Bad Gateway"));

    world.publish(world.request("Fix"));
    assert_eq!(world.github.pulls().len(), 1);
    assert_eq!(writers(&world)[1][0]["contents"], "read");
}

#[test]
fn a_new_token_that_is_refused_at_first_is_tried_again_and_not_replaced() {
    let mut world = with_app("fix");
    world.repos += "status_comments = true";
    world.github.state().app.as_mut().unwrap().early_refusals = vec![401, 403];
    world.start();

    world.publish(world.request("Fix"));
    assert_eq!(world.github.pulls().len(), 1);
    assert_says!(
        world.github.issue("acme/app", 1).get().comments[0].body,
        "has taken this on"
    );
    // One token reads, one posts that comment, and one publishes.
    assert_eq!(world.github.minted().len(), 3);
}

#[test]
fn an_app_that_may_not_read_checks_does_the_rest_and_reads_them_once_it_may() {
    let mut world = with_app("cat $CORDON_PROMPT; fix");
    world.repos += "revise_on_failed_check = true";
    world.start();

    let commit = world.publish(world.request("Fix"));
    let run = json!({ "head_sha": commit, "name": "tests", "conclusion": "failure" });
    world.github.state().repo("acme/app").check_runs.push(run);
    assert_says!(world.cordon(&["poll"]), "check runs cannot be read");

    world.github.state().app.as_mut().unwrap().granted["checks"] = "read".into();
    until(|| states(&world).len() == 2);
    after_poll(&world, 2, "awaiting_approval");
    assert_says!(world.log(2), "tests failed");
}

#[test]
fn people_are_always_asked_for_a_review_and_teams_if_the_app_may_read_members() {
    let mut world = with_app("fix");
    world.repos += "reviewers = ['admin', 'acme/core']";
    world.start();

    world.publish(world.request("Fix"));
    assert_eq!(
        world.github.pulls()[0].reviewers,
        json!({ "reviewers": ["admin"], "team_reviewers": [] })
    );
    assert_says!(world.job(1)["published"], "acme/core");

    world.github.state().app.as_mut().unwrap().granted["members"] = "read".into();
    world.publish(world.request("Fix more"));
    assert_eq!(
        world.github.pulls()[1].reviewers,
        json!({ "reviewers": ["admin"], "team_reviewers": ["core"] })
    );
}
