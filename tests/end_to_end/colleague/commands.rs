//! The reactions and the replies that commands get.

use cordon_testkit::{assert_says, github::From};
use serde_json::json;

use super::opened;
use crate::{
    app::with_app,
    review::{after_poll, states},
};

#[test]
fn a_command_gets_one_reaction_even_while_it_waits_its_turn() {
    let mut world = opened("fix", "");
    world.cordon(&["pause"]);
    world.github.pull(2).issue.comment("admin", "/cordon Once");
    assert_eq!(states(&world), ["done", "queued"]);

    world.github.pull(2).thread("admin", "/cordon Twice", true);
    world
        .github
        .pull(2)
        .review("admin", "COMMENTED", "/cordon Thrice");
    world
        .github
        .pull(2)
        .review("admin", "CHANGES_REQUESTED", "No");
    world.cordon(&["poll"]);
    world.restart();
    assert_eq!(world.github.reactions(), ["eyes"; 2]);

    world.cordon(&["resume"]);
    world.publish(2);
    world.cordon(&["poll"]);
    world.wait(3, "awaiting_approval");
    assert_says!(
        world.log(3),
        "in thread 1",
        "line 2:\n/cordon Twice",
        "Thrice"
    );
    assert_eq!(world.github.reactions(), ["eyes"; 2]);

    let said = world.github.pull(2).our_comments();
    assert_says!(said[0], "taken the command in that review");
    assert_eq!(said.len(), 2);
}

#[test]
fn a_writer_is_told_why_not_wherever_the_command_stands() {
    let world = opened("", "fix_label = 'cordon:fix'\nrevise_rounds = 0");
    let github = &world.github;
    let other = github.open_pull("admin", From::SameRepository, "touch a");
    let closed = github.open_pull("admin", From::SameRepository, "touch b");
    closed.issue.change(|pull| pull.closed = true);
    let issue = github.open_issue("acme/app", "admin", "An idea", "");

    other.review("admin", "CHANGES_REQUESTED", "For its author");
    other
        .issue
        .comment("admin", "/cordon rebase")
        .comment("admin", "/cordon review");
    closed.issue.comment("admin", "/cordon rebase");
    issue
        .comment("admin", "/cordon fix it, @everyone")
        .comment("admin", "/cordon help");
    github.pull(2).thread("admin", "/cordon shorter", false);
    github
        .pull(2)
        .issue
        .comment("admin", "/cordon rebase")
        .comment("admin", "/cordon help");
    for _ in 0..3 {
        assert_eq!(states(&world), ["done"]);
    }

    let [not_ours, no_reviews] = other.our_comments().try_into().unwrap();
    assert_says!(not_ours, "only pull requests that it opened");
    assert_says!(no_reviews, "`review` is off");
    assert_says!(closed.our_comments().concat(), "is closed");

    let [refusal, help] = issue.our_comments().try_into().unwrap();
    assert_says!(refusal, "a label that starts the work");
    assert!(!refusal.contains("everyone"));
    assert_says!(help, "`cordon:fix`", "/cordon rebase", "reviews are off");

    let [help, no_rounds] = github.pull(2).our_comments().try_into().unwrap();
    assert_says!(help, "/cordon rebase");
    assert_says!(no_rounds, "`revise_rounds` is 0");
    assert_says!(github.pull(2).our_replies(0).concat(), "as many revisions");
    assert_eq!(github.reactions(), [""; 0]);
}

#[test]
fn strangers_bots_and_old_comments_get_nothing_and_replies_are_limited() {
    let world = opened("", "");
    let github = &world.github;
    let issue = github.issue("acme/app", 1);
    issue.comment("admin", "/cordon help").change(|issue| {
        let old = issue.comments.last_mut().unwrap();
        old.created_at -= jiff::SignedDuration::from_hours(100);
        old.updated_at = old.created_at;
    });
    let writes = github.writes().len();
    for place in [&issue, &github.pull(2).issue] {
        place
            .comment("stranger", "/cordon help")
            .comment("ci[bot]", "/cordon help");
    }
    world.cordon(&["poll"]);
    assert_eq!(github.writes().len(), writes);

    for _ in 0..7 {
        github.pull(2).issue.comment("admin", "/cordon help");
    }
    world.cordon(&["poll"]);
    world.cordon(&["poll"]);
    assert_eq!(github.pull(2).our_comments().len(), 5);
    assert_eq!(github.reactions(), ["confused"; 2]);

    for _ in 0..26 {
        let issue = github.open_issue("acme/app", "admin", "Another", "");
        issue.comment("admin", "/cordon help");
    }
    world.cordon(&["poll"]);
    world.cordon(&["poll"]);
    assert_eq!(github.reactions().len(), 3);
}

#[test]
fn an_app_responds_with_a_token_that_is_then_revoked() {
    let world = with_app("fix").started();
    world.publish(world.request("Fix"));
    world
        .github
        .issue("acme/app", 1)
        .comment("admin", "/cordon help");
    world.cordon(&["pause"]);
    world.github.pull(2).issue.comment("admin", "/cordon more");
    world.cordon(&["poll"]);

    assert_eq!(world.github.reactions(), ["eyes"]);
    assert_eq!(world.github.issue("acme/app", 1).our_comments().len(), 2);
    let mut minted = world.github.minted().into_iter();
    assert!(minted.all(|it| it.revoked || !it.permissions.to_string().contains("write")));
    world.cordon(&["audit", "verify"]);
    assert_eq!(world.json(&["status"])["repos"][0]["troubles"], json!([]));
}

#[test]
fn a_command_that_waits_behind_a_stuck_job_is_told_so() {
    let world = opened("fix", "");
    let pull = world.github.pull(2);
    pull.issue.comment("admin", "/cordon Once");
    after_poll(&world, 2, "awaiting_approval");
    pull.push("touch mine");
    after_poll(&world, 2, "needs_attention");

    pull.issue.comment("admin", "/cordon Twice");
    world.cordon(&["poll"]);
    world.cordon(&["poll"]);
    let [reply] = pull.our_comments().try_into().unwrap();
    assert_says!(reply, "after job 2, which cannot go on by itself");

    world.cordon(&["discard", "2"]);
    after_poll(&world, 3, "awaiting_approval");
    assert_eq!(world.github.reactions(), ["eyes"; 2]);
}

#[test]
fn commands_in_reviews_count_against_the_limit_on_replies() {
    let world = opened("fix", "");
    world.cordon(&["pause"]);
    let pull = world.github.pull(2);
    for _ in 0..7 {
        pull.review("admin", "COMMENTED", "/cordon More");
    }
    assert_eq!(states(&world), ["done", "queued"]);
    assert_eq!(pull.our_comments().len(), 5);
}

#[test]
fn a_line_comment_from_before_the_upgrade_starts_nothing() {
    let world = opened("fix", "");
    world.github.pull(2).thread("admin", "/cordon Old", false);
    let upgrade = "UPDATE installation SET hears_lines_since = (unixepoch() + 86400) * 1000";
    world.database().execute(upgrade, []).unwrap();

    assert_eq!(states(&world), ["done"]);
    assert_eq!(world.github.reactions(), [""; 0]);
}
