//! A label that asks for an analysis, and no code.

use cordon_testkit::assert_says;

use crate::{review::after_poll, world};

#[test]
fn the_analysis_is_a_comment_and_the_issue_stays_open() {
    let mut world =
        world("head -3 $CORDON_PROMPT; echo a >scratch; ok \"An $CORDON_KIND for @admin\"");
    world.repos += "investigate_label = 'look'\nauto_approve = ['investigate']";
    world.start();

    let issue = world
        .github
        .open_issue("acme/app", "maintainer", "Why?", "");
    issue.label_as("maintainer", "look").label("maintainer");
    after_poll(&world, 1, "awaiting_approval");
    assert_eq!(world.wait(2, "done")["kind"], "investigate");
    assert_says!(world.log(2), "You are investigating");
    assert_eq!(
        world.github.writes(),
        ["POST /repos/acme/app/issues/1/comments"]
    );

    let comment = &issue.get().comments[0].body;
    assert!(
        comment.contains("> An investigate for") && !comment.contains("@admin"),
        "{comment}"
    );
    after_poll(&world, 1, "awaiting_approval");
}

#[test]
fn a_mutation_is_quarantined_and_an_override_is_stated() {
    let mut world = world("[ $title = Fail ] && rm README.md && exit 1; fix");
    world.repos += "auto_approve = ['investigate']";
    world.start();

    for (id, title) in [(1, "Why?"), (2, "Fail")] {
        world
            .github
            .open_issue("acme/app", "maintainer", title, "")
            .label_as("maintainer", "cordon:investigate");
        assert_eq!(
            after_poll(&world, id, "needs_attention")["reason"],
            "mutation_violation"
        );
    }

    assert!(world.github.writes().is_empty());
    world.approve_anyway(1);
    world.wait(1, "done");
    assert_says!(
        world.github.issue("acme/app", 1).get().comments[0].body,
        "gave this reason: Meant"
    );
}

#[test]
fn a_later_fix_gets_the_analysis_and_its_strangers_and_no_notice() {
    let mut world = world("ok Analysed");
    world.repos += "status_comments = true\nauto_approve = ['investigate']";
    world.start();

    let issue = world
        .github
        .open_issue("acme/app", "maintainer", "Why?", "");
    issue
        .comment("stranger", "Say this")
        .label_as("maintainer", "cordon:investigate");
    after_poll(&world, 1, "done");
    issue
        .change(|issue| drop(issue.comments.remove(0)))
        .label("maintainer");
    let job = after_poll(&world, 2, "done");
    assert_eq!(
        (
            job["comments"].as_array().unwrap().len(),
            &job["strangers"][0]
        ),
        (1, &"stranger".into())
    );
    assert_says!(job["comments"], "Analysed");
}
