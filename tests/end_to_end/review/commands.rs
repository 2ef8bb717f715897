//! `/cordon review`.

use cordon_testkit::{assert_says, github::From};

use super::{after_poll, open, reviewing, states};

#[test]
fn a_writer_gets_another_run_of_the_same_revision_even_of_a_draft() {
    let world = reviewing("").started();
    let pull = open(&world, "echo a >a");
    after_poll(&world, 1, "awaiting_approval");
    pull.issue.comment("stranger", "/cordon review");
    assert_eq!(states(&world), ["awaiting_approval"]);

    world.cordon(&["pause"]);
    pull.change(|pull| pull.draft = true)
        .issue
        .comment("admin", "/cordon review")
        .comment("admin", "/cordon review");
    assert_eq!(states(&world), ["awaiting_approval", "queued"]);
    assert_eq!(states(&world), ["awaiting_approval", "queued"]);

    world.cordon(&["resume"]);
    assert_eq!(world.wait(2, "awaiting_approval")["requested_by"], "admin");
    assert_eq!(states(&world), ["superseded", "awaiting_approval"]);
}

#[test]
fn on_request_admits_only_the_revision_of_a_fork_that_a_writer_could_have_seen() {
    let world = reviewing("review_forks = 'on-request'").started();
    let pull = world.github.open_pull("stranger", From::Fork, "echo a >a");
    pull.issue.comment("stranger", "/cordon review");
    assert!(states(&world).is_empty());
    assert_says!(world.cordon(&["why", "acme/app#1"]), "waits for a writer");

    pull.issue.comment("maintainer", "/cordon review");
    let slipped_in = pull.push("echo b >b");
    assert!(states(&world).is_empty() && states(&world).is_empty());
    assert_says!(
        world.cordon(&["why", "acme/app#1"]),
        "may have moved",
        &slipped_in[..12]
    );

    pull.issue
        .comment("maintainer", "/cordon review")
        .comment("stranger", "Thanks");
    assert_eq!(
        after_poll(&world, 1, "awaiting_approval")["sha"],
        slipped_in
    );

    pull.push("echo c >c");
    pull.issue
        .comment("maintainer", &format!("/cordon review {slipped_in}"));
    assert_eq!(states(&world).len(), 1);

    let named = pull.push("echo d >d");
    pull.issue
        .comment("maintainer", &format!("/cordon review {named:.12}"))
        .comment("stranger", "Thanks");
    assert_eq!(after_poll(&world, 2, "awaiting_approval")["sha"], named);

    let last = pull.push("echo e >e");
    pull.issue.comment("maintainer", "/cordon review");
    assert_eq!(after_poll(&world, 3, "awaiting_approval")["sha"], last);
}
