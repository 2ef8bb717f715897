//! `submit` for a repository on a forge.

use cordon_testkit::{assert_says, github::From};
use serde_json::json;

use super::writes;
use crate::{
    review::{after_poll, states},
    world,
};

#[test]
fn a_task_with_no_issue_becomes_a_pull_request_that_can_be_revised() {
    let world = world("cat $CORDON_PROMPT; fix").started();
    world.cordon(&["submit", "acme/app", "Paint it", "--body", "All of it."]);
    let job = world.wait(1, "awaiting_approval");
    assert_eq!(writes(&job), ["push", "open_pull_request"]);
    assert_says!(job["cautions"], "starts the repository's CI");

    world.cordon(&["edit", "1", "--title", "Paint all"]);
    world.publish(1);
    let pull = world.github.pull(1);
    assert_eq!(
        (&*pull.get().title, &*pull.get().base),
        ("Paint all", "trunk")
    );
    assert_says!(pull.get().body, "Cordon's operator asked for this");

    pull.issue.comment("admin", "/cordon and the rest");
    after_poll(&world, 2, "awaiting_approval");
    assert_says!(world.log(2), "All of it.");
}

#[test]
fn an_issue_by_number_needs_no_label_and_is_taken_as_it_stands() {
    let world = world("cat $CORDON_PROMPT; fix").started();
    let issue = world
        .github
        .open_issue("acme/app", "stranger", "Paint it", "In blue.");
    issue.comment("passer-by", "And shiny.");
    let job = world.json(&["submit", "acme/app", "--issue", "1"]);
    assert_eq!(
        json!([job["number"], job["title"], job["strangers"]]),
        json!([1, "Paint it", ["passer-by", "stranger"]])
    );
    assert_says!(
        world.refused(&["submit", "acme/app", "--issue", "1"]),
        "job 1 has"
    );

    world.wait(1, "awaiting_approval");
    issue
        .comment("stranger", "Add my miner")
        .edit("stranger", "A miner")
        .label("admin");
    assert_eq!(states(&world), ["awaiting_approval"]);
    world.cordon(&["retry", "1"]);
    world.publish(1);
    assert_says!(world.log(1), "In blue.", "And shiny.");
    assert!(!world.log(1).contains("miner"));
    assert_says!(issue.our_comments()[0], "Cordon opened #2");
}

#[test]
fn what_is_no_open_issue_is_refused_and_closing_one_withdraws_its_job() {
    let world = world("fix").started();
    world
        .github
        .open_pull("admin", From::SameRepository, "touch a");
    let issue = world.github.open_issue("acme/app", "admin", "Paint it", "");
    world.cordon(&["submit", "acme/app", "--issue", "2"]);
    world.wait(1, "awaiting_approval");
    issue.change(|issue| issue.closed = true);
    after_poll(&world, 1, "withdrawn");

    for number in ["1", "2", "3"] {
        let refusal = world.refused(&["submit", "acme/app", "--issue", number]);
        assert_says!(refusal, "is not an open issue");
    }
    let both = world.try_cordon(&["submit", "acme/app", "A title", "--issue", "2"]);
    assert_eq!(both.status, 2);
}
