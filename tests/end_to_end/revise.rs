//! Revisions of a pull request that Cordon opened.

use cordon_testkit::{
    World, assert_says,
    github::{Fault, From},
    until,
};
use serde_json::json;

use crate::{
    review::{after_poll, states},
    text, world,
};

/// Starts a world in which job 1 has opened pull request 2, for a stranger's issue.
fn opened(settings: &str) -> World {
    let mut world = world("echo $CORDON_KIND; cat $CORDON_PROMPT; fix");
    world.repos += settings;
    world.start();

    world
        .github
        .open_issue("acme/app", "stranger", "Paint it", "In any colour.")
        .label("maintainer");
    world.cordon(&["poll"]);
    world.publish(1);
    world
}

#[test]
fn a_writers_review_becomes_one_more_commit_with_the_open_threads_as_input() {
    let world = opened("");
    let pull = world.github.pull(2);
    let theirs = pull.push("echo mine >mine");
    pull.thread("maintainer", "Settled already", true)
        .thread("stranger", "Add my miner", false)
        .thread("admin", "Rename <!-- unseen -->this", false);
    pull.review("maintainer", "CHANGES_REQUESTED", "Make it blue")
        .issue
        .comment("admin", "/cordon and shiny");
    let job = after_poll(&world, 2, "awaiting_approval");
    assert_eq!(
        json!([job["kind"], job["number"], job["sha"], job["strangers"]]),
        json!(["revise", 2, theirs, ["stranger"]])
    );

    let log = world.log(2);
    assert_says!(
        log,
        "revise\n",
        "You are revising",
        "In any colour.",
        "Make it blue\n<<<END",
        "and shiny",
        "On README.md, line 2:\nRename this\n<<<END"
    );
    assert!(!log.contains("Settled") && !log.contains("miner"), "{log}");

    world.cordon(&[
        "edit",
        "2",
        "--plan",
        text(&job["plan"]["digest"]),
        "--message",
        "Go blue",
    ]);
    let commit = world.publish(2);
    assert_eq!(
        world.repo.sh(&format!(
            "git log -1 --format='%H %P %s' {}",
            pull.get().head
        )),
        format!("{commit} {theirs} Go blue")
    );
    assert_says!(pull.our_comments()[0], "pushed a revision", "> Done.");
    assert_eq!(states(&world), ["done", "done"]);
}

#[test]
fn strangers_bots_its_own_posts_and_other_pull_requests_start_nothing() {
    let mut world = opened("review = true\nrevise_rounds = 1");
    world.cordon(&["pause"]);
    let pull = world.github.pull(2);
    let other = world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    other.issue.comment("maintainer", "/cordon do it");
    pull.review("admin", "CHANGES_REQUESTED", "No")
        .review("admin", "APPROVED", "Yes")
        .review("stranger", "CHANGES_REQUESTED", "No");
    pull.issue
        .comment("cordon-bot", "/cordon again\n\n<!-- cordon:a:1 -->")
        .comment("maintainer", "Try /cordon")
        .comment("triager", "/cordon do it");
    let by_a_bot = json!([{
        "id": 1,
        "body": "/cordon do it",
        "user": { "login": "maintainer", "type": "Bot" },
    }]);
    world.github.inject(
        "GET */issues/2/comments*",
        1,
        Fault::Answer(200, vec![], by_a_bot),
    );
    let revisions = |world: &World| {
        world.cordon(&["poll"]);
        world
            .jobs()
            .iter()
            .filter(|job| job["kind"] == "revise")
            .count()
    };

    assert_eq!((revisions(&world), revisions(&world)), (0, 0));
    assert_says!(
        world.cordon(&["why", "acme/app#2"]),
        "triager asked",
        "only those who can write"
    );
    assert_says!(
        world.cordon(&["why", "acme/app#3"]),
        "only pull requests that it opened"
    );

    // The operator may share Cordon's login.
    pull.issue.comment("cordon-bot", "/cordon do it");
    assert_eq!(revisions(&world), 1);
    world.restart();
    world
        .github
        .pull(2)
        .issue
        .comment("maintainer", "/cordon more");
    assert_eq!(revisions(&world), 1);
    assert_says!(world.cordon(&["why", "acme/app#2"]), "waits for job 4");

    world.cordon(&["discard", "4"]);
    assert_eq!(revisions(&world), 1);
    assert_says!(
        world.cordon(&["why", "acme/app#2"]),
        "`revise_rounds` are used up"
    );
}

#[test]
fn a_persons_commit_makes_the_plan_stale_and_is_never_overwritten() {
    let world = opened("");
    let pull = world.github.pull(2);
    pull.issue.comment("maintainer", "/cordon again");
    after_poll(&world, 2, "awaiting_approval");
    pull.push("echo a >a");
    assert_eq!(after_poll(&world, 2, "needs_attention")["reason"], "stale");
    assert_says!(world.refused(&["retry", "2", "--continue"]), "stale");

    world.cordon(&["retry", "2"]);
    let before = world.wait(2, "awaiting_approval")["sha"].clone();
    let theirs = pull.push("echo b >b");
    world.approve(2);
    assert_says!(
        world.wait(2, "needs_attention")["detail"],
        "somebody has pushed"
    );
    assert_eq!(pull.get().sha, theirs);

    // A commit that was taken off the branch stays off, though the push would be a fast-forward.
    world.cordon(&["retry", "2"]);
    world.wait(2, "awaiting_approval");
    pull.move_to(text(&before));
    world.approve(2);
    assert_eq!(world.wait(2, "needs_attention")["reason"], "stale");
    assert_eq!(json!(pull.get().sha), before);

    pull.issue.change(|issue| issue.closed = true);
    after_poll(&world, 2, "withdrawn");
}

#[test]
fn a_push_whose_reply_is_lost_is_found_under_a_persons_commit() {
    let mut world = opened("");
    let before = world.github.pull(2).get().sha;
    world
        .github
        .pull(2)
        .issue
        .comment("maintainer", "/cordon again");
    world
        .github
        .inject("POST */git-receive-pack", 1, Fault::HangAfter);
    world.cordon(&["poll"]);
    world.approve(2);
    until(|| world.github.pull(2).get().sha != before);
    world.crash();
    let theirs = world.github.pull(2).push("echo a >a");
    world.start();

    world.wait(2, "done");
    assert_eq!(
        (
            world.github.pull(2).get().sha,
            world.github.pull(2).our_comments().len()
        ),
        (theirs, 1)
    );
}

#[test]
fn a_failed_check_starts_one_round_by_choice_and_its_own_review_never_does() {
    let mut world = opened("");
    let sha = world.github.pull(2).get().sha;
    let status = |context| {
        json!({
            "sha": sha,
            "state": "failure",
            "context": context,
            "description": "It broke",
        })
    };
    world.github.state().repo("acme/app").statuses = vec![status("ci/lint")];
    assert_eq!(states(&world), ["done"]);

    world.github.state().repo("acme/app").statuses = vec![status("cordon/review")];
    world.repos += "revise_on_failed_check = true";
    world.restart();
    assert_eq!(states(&world), ["done"]);

    world
        .github
        .state()
        .repo("acme/app")
        .statuses
        .push(status("ci/lint"));
    let run = json!({
        "head_sha": sha,
        "name": "tests",
        "conclusion": "failure",
        "output": { "summary": "3 are red" },
    });
    world.github.state().repo("acme/app").check_runs.push(run);
    after_poll(&world, 2, "awaiting_approval");

    assert_says!(
        world.log(2),
        "ci/lint failed.\nIt broke",
        "tests failed.\n3 are red"
    );

    world.cordon(&["discard", "2"]);
    assert_eq!(states(&world), ["done", "discarded"]);
}

#[test]
fn a_request_that_is_taken_back_is_not_published() {
    let world = opened("");
    world
        .github
        .pull(2)
        .review("admin", "CHANGES_REQUESTED", "No");
    after_poll(&world, 2, "awaiting_approval");
    world.github.pull(2).review("admin", "APPROVED", "Yes");
    world.approve(2);
    assert_says!(world.wait(2, "withdrawn")["detail"], "taken back");
}

#[test]
fn checks_that_cannot_be_read_hold_up_nobody_and_the_operator_is_told() {
    let mut world = opened("revise_on_failed_check = true");
    let fine_grained = "github_pat_standIn";
    world.github.state().token = fine_grained.into();
    world.environment = vec![("GITHUB_TOKEN".into(), fine_grained.into())];
    world.restart();

    let pull = world.github.pull(2);
    let status = json!({ "sha": pull.get().sha, "state": "failure", "context": "lint" });
    world.github.state().repo("acme/app").statuses.push(status);
    pull.issue.comment("maintainer", "/cordon make it blue");
    assert_says!(
        world.cordon(&["poll"]),
        "check runs cannot be read",
        "fine-grained"
    );
    assert_says!(
        world.try_cordon(&["doctor"]).stdout,
        "check runs cannot be read"
    );
    world.publish(2);
    assert_says!(world.log(2), "make it blue", "lint failed");

    world
        .github
        .inject("GET */status*", usize::MAX, Fault::status(500, "Broken"));
    pull.issue.comment("maintainer", "/cordon make it shiny");
    assert_says!(
        world.cordon(&["poll"]),
        "its checks cannot be read",
        "Broken"
    );
    world.wait(3, "awaiting_approval");
}

#[test]
fn every_page_of_statuses_and_check_runs_is_read() {
    let world = opened("revise_on_failed_check = true");
    let sha = world.github.pull(2).get().sha;

    let mut state = world.github.state();
    let repo = state.repo("acme/app");
    for index in 0..=100 {
        let outcome = if index % 100 == 0 {
            "failure"
        } else {
            "success"
        };
        let name = format!("status-{index}");
        repo.statuses
            .push(json!({ "sha": sha, "context": name, "state": outcome }));
        let name = format!("run-{index}");
        repo.check_runs
            .push(json!({ "head_sha": sha, "name": name, "conclusion": outcome }));
    }
    drop(state);

    after_poll(&world, 2, "awaiting_approval");
    assert_says!(
        world.log(2),
        "status-0 failed",
        "status-100 failed",
        "run-0 failed",
        "run-100 failed"
    );
}

#[test]
fn review_threads_that_are_missing_from_the_reply_are_named() {
    let world = opened("");
    world
        .github
        .pull(2)
        .issue
        .comment("maintainer", "/cordon again");
    let hollow = Fault::Answer(200, vec![], json!({ "data": { "repository": null } }));
    world.github.inject("POST /graphql", 1, hollow);

    assert_says!(
        world.cordon(&["poll"]),
        "which review threads of pull request 2 are open",
        "has no `data.repository.pullRequest.reviewThreads`"
    );
    after_poll(&world, 2, "awaiting_approval");
}
