//! `edit`, for reviews and investigations.

use cordon_testkit::{assert_says, github::From};
use serde_json::json;

use super::assert_cannot_approve;
use crate::{
    review::{REVIEWER, after_poll},
    text, world,
};

#[test]
fn a_reviews_verdict_follows_the_findings_that_remain() {
    let findings = r#"$(finding blocking Wrong a 1),$(finding warning Odd a 1)"#;
    let mut world = world(&format!("{REVIEWER}\njudge fail \"{findings}\""));
    world.repos += "review = true";
    world.start();
    world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    let old = after_poll(&world, 1, "awaiting_approval");

    assert_says!(
        world.refused(&["edit", "1", "--drop-finding", "3"]),
        "no finding 3"
    );
    assert_says!(
        world.refused(&["edit", "1", "--message", "a"]),
        "has no commit"
    );
    assert_says!(
        world.refused(&["amend", "1", "--drop", "a"]),
        "has no commit"
    );

    world.cordon(&[
        "edit",
        "1",
        "--finding",
        "2",
        "--title",
        "Curious",
        "--body",
        "Why?",
    ]);
    assert_eq!(world.job(1)["verdict"], "fail");
    world.cordon(&[
        "edit",
        "1",
        "--drop-finding",
        "1",
        "--body",
        "Nearly there.",
    ]);

    let new = world.job(1);
    assert_eq!(
        json!([new["verdict"], new["findings"][0]["title"]]),
        json!(["pass", "Curious"])
    );
    let posts = new["plan"]["actions"].to_string();
    assert_says!(
        posts,
        "Cordon review: PASS",
        "An operator removed one finding. An operator reworded parts of it.",
        "Nearly there.",
        "Why?"
    );
    assert!(
        !posts.contains("Wrong") && !posts.contains("Odd"),
        "{posts}"
    );
    assert_says!(
        world.cordon(&["audit", "replay", "1", "--json"]),
        "dropped finding 1"
    );
    assert_says!(world.cordon(&["diff", "1"]), "+a");

    assert_cannot_approve(&world, &old);
    world.approve(1);
    world.wait(1, "done");
}

#[test]
fn an_investigation_can_be_reworded() {
    let world = world("ok 'It is the moon.'").started();
    let issue = world
        .github
        .open_issue("acme/app", "maintainer", "Why?", "");
    issue.label_as("maintainer", "cordon:investigate");
    let old = after_poll(&world, 1, "awaiting_approval");
    assert_says!(
        world.refused(&["edit", "1", "--drop-finding", "1"]),
        "not a review"
    );

    world.cordon(&["edit", "1", "--body", "It is the cache."]);
    let new = world.job(1);
    let comment = text(&new["plan"]["actions"][0]["body"]);
    assert_says!(
        comment,
        "An operator reworded its analysis:",
        "It is the cache."
    );
    assert!(!comment.contains("moon"));

    assert_cannot_approve(&world, &old);
    world.approve(1);
    world.wait(1, "done");
}
