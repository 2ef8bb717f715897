//! The gate, and publishing exactly once.

use std::{fs, time::Duration};

use cordon_testkit::{World, assert_says, github::Fault, until, until_it_says};
use serde_json::{Value, json};

use crate::{text, world};

const WRITES: [&str; 4] = [
    "POST */git-receive-pack",
    "POST */pulls",
    "POST */comments",
    "PATCH */issues/*",
];

fn waiting() -> (World, Value) {
    let world = world("fix").started();
    let job = world.wait(world.request("Fix"), "awaiting_approval");
    (world, job)
}

fn assert_published_once(world: &World) {
    assert_eq!(
        world.wait(1, "done")["run"],
        1,
        "the worker did not run again"
    );

    let issue = world.github.issue("acme/app", 1).get();
    let ours: Vec<_> = issue
        .comments
        .iter()
        .filter(|comment| comment.author == "cordon-bot")
        .collect();
    assert_eq!(
        (
            world.repo.other_branches().len(),
            world.github.pulls().len(),
            ours.len(),
            issue.closed
        ),
        (1, 1, 1, true)
    );
    assert_says!(ours[0].body, "opened #2");
}

fn override_it(world: &World) {
    let digest = world.job(1)["plan"]["digest"].clone();
    assert_says!(
        world.refused(&["approve", "1", "--plan", text(&digest)]),
        "--override"
    );

    world.cordon(&[
        "approve",
        "1",
        "--plan",
        text(&digest),
        "--override",
        "It is mended",
    ]);
}

#[test]
fn an_approval_names_the_current_plan() {
    let world = world("cat $CORDON_JOB >job; ok").started();
    let first = world.wait(world.request("Fix"), "awaiting_approval")["plan"]["digest"].clone();
    world.cordon(&["retry", "1"]);
    world.wait(1, "awaiting_approval");
    assert_says!(
        world.refused(&["approve", "1", "--plan", text(&first)]),
        "not its current plan"
    );
    assert_says!(
        world.refused(&["approve", "1", "--plan", "abc"]),
        "not a digest"
    );
    assert_eq!(world.github.writes(), [""; 0]);

    world.publish(1);
    assert_says!(world.refused(&["retry", "1"]), "has written to the forge");
}

#[test]
fn a_stored_plan_that_was_altered_is_not_published() {
    let (world, job) = waiting();
    world
        .database()
        .execute_batch(
            "DROP TRIGGER plans_are_never_changed; \
             UPDATE plans SET plan = replace(plan, 'Fix it', 'Other')",
        )
        .unwrap();
    world.cordon(&["approve", "1", "--plan", text(&job["plan"]["digest"])]);
    assert_says!(
        world.wait(1, "needs_attention")["detail"],
        "not the one that was approved"
    );
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn the_base_may_move_and_the_mirror_may_vanish() {
    let (world, job) = waiting();
    let moved = world.repo.commit("echo more >more");
    world.until_clean();
    fs::remove_dir_all(world.path("state/mirrors/acme+app.git")).unwrap();
    assert_says!(world.cordon(&["diff", "1"]), "+fixed");

    let commit = world.publish(1);
    assert_eq!(
        world.repo.sh(&format!("git rev-parse {commit}^@ trunk")),
        format!("{}\n{moved}", text(&job["sha"]))
    );
}

#[test]
fn a_base_that_left_the_history_is_stale_whatever_the_override() {
    let (world, job) = waiting();
    world.repo.sh("git commit -q --amend -m Rewritten");
    world.approve(1);
    assert_eq!(world.wait(1, "needs_attention")["reason"], "stale");

    let mirror = format!(
        "git -C {}",
        world.path("state/mirrors/acme+app.git").display()
    );
    world.repo.sh(&format!(
        "{mirror} -c gc.packRefs=false gc -q --prune=now; {mirror} cat-file -e {}",
        text(&job["sha"])
    ));
    override_it(&world);
    assert_eq!(world.wait(1, "needs_attention")["reason"], "stale");
    assert_eq!(world.github.writes(), [""; 0]);

    world.cordon(&["retry", "1"]);
    world.publish(1);
    until(|| {
        world
            .repo
            .sh(&format!("{mirror} for-each-ref refs/cordon/jobs"))
            .is_empty()
    });
}

#[test]
fn a_request_withdrawn_since_the_last_poll_is_not_published() {
    let (world, _) = waiting();
    world.github.issue("acme/app", 1).unlabel("maintainer");
    world.approve(1);
    world.wait(1, "withdrawn");
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn an_automatic_approval_lapses_with_the_config_that_gave_it() {
    let mut world = world("hold; fix");
    world.repos += "auto_approve = ['fix']";
    world.start();

    world.until_held(world.request("Fix"));
    world
        .github
        .inject("GET *", usize::MAX, Fault::status(503, "Unavailable"));
    world.release(1, 1);
    until_it_says("503", || world.wait(1, "publishing")["wait"].to_string());
    world.stop();
    world.github.clear_faults();
    world.repos = "[[repo]]\nname = 'acme/app'".into();
    world.start();

    world.wait(1, "awaiting_approval");
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn a_branch_that_cordon_did_not_create_is_never_moved() {
    let (world, job) = waiting();
    // A plain push would succeed here, as a fast-forward.
    let branch = text(&job["plan"]["actions"][0]["branch"]);
    world.repo.sh(&format!("git branch {branch}"));
    assert_says!(
        world.refused(&[
            "approve",
            "1",
            "--wait",
            "--plan",
            text(&job["plan"]["digest"])
        ]),
        "exists, and is not Cordon's"
    );
    assert_eq!(
        world.repo.sh(&format!("git rev-parse {branch}")),
        job["sha"]
    );

    world.repo.sh(&format!("git branch -D {branch}"));
    override_it(&world);
    assert_published_once(&world);
}

#[test]
fn a_refusal_keeps_the_work_and_gives_the_forges_words() {
    let (world, _) = waiting();
    world.repo.sh(
        "printf '#!/bin/sh\necho Signed commits only; exit 1' >hook; \
         install -D hook .git/hooks/pre-receive",
    );
    world.approve(1);
    let job = world.wait(1, "needs_attention");
    assert_eq!(job["reason"], "publish_refused");
    assert_says!(job["detail"], "Signed commits only");

    world.repo.sh("rm .git/hooks/pre-receive");
    world.github.inject(
        WRITES[1],
        1,
        Fault::Answer(
            422,
            vec![],
            json!({ "message": "Validation Failed", "errors": ["Too many"] }),
        ),
    );
    override_it(&world);
    assert_says!(
        world.wait(1, "needs_attention")["detail"],
        "Validation Failed: Too many"
    );
    assert_says!(world.refused(&["retry", "1"]), "has written to the forge");

    override_it(&world);
    assert_published_once(&world);
    assert_says!(world.job(1)["timeline"], "It is mended");
}

#[test]
fn a_lost_reply_to_each_write_repeats_none() {
    let (world, _) = waiting();
    WRITES
        .iter()
        .for_each(|write| world.github.inject(write, 1, Fault::LoseReply));
    world.approve(1);
    assert_published_once(&world);
    assert_eq!(world.github.writes().len(), 4);
}

#[test]
fn a_comment_that_lands_late_is_not_repeated() {
    let (world, _) = waiting();
    world
        .github
        .inject(WRITES[2], 1, Fault::LandLate(Duration::from_secs(5)));
    world.approve(1);
    assert_published_once(&world);
    assert_eq!(world.github.seen(WRITES[2]).len(), 1);
}

fn crash_at_each_write(fault: Fault) {
    let (mut world, job) = waiting();
    // Somebody else's copy of the marker is not our comment.
    world
        .github
        .issue("acme/app", 1)
        .comment("stranger", text(&job["plan"]["actions"][2]["body"]));
    WRITES
        .iter()
        .for_each(|write| world.github.inject(write, 1, fault.clone()));
    world.approve(1);
    for write in WRITES {
        until(|| !world.github.seen(write).is_empty());
        world.crash();
        world.start();
    }
    assert_published_once(&world);
}

#[test]
fn a_crash_before_each_write_lands_gives_one_of_each() {
    crash_at_each_write(Fault::Hang);
}

#[test]
fn a_crash_after_each_write_lands_gives_one_of_each() {
    crash_at_each_write(Fault::HangAfter);
}

#[test]
fn a_killed_job_writes_no_more_until_it_is_approved_again() {
    let (world, job) = waiting();
    world
        .github
        .inject(WRITES[1], usize::MAX, Fault::status(503, "Unavailable"));
    world.approve(1);
    until_it_says("job 1 waits: GitHub answered 503", || {
        world.cordon(&["status"])
    });
    world.cordon(&["kill", "1"]);
    world.github.clear_faults();
    world.publish(world.request("Another"));
    assert_eq!(
        (
            world.github.pulls().len(),
            world.github.issue("acme/app", 1).get().closed
        ),
        (1, false)
    );

    world.cordon(&["approve", "1", "--plan", text(&job["plan"]["digest"])]);
    world.wait(1, "done");
    assert_eq!(world.github.pulls().len(), 2);
}

#[test]
fn a_request_withdrawn_while_publishing_stalls_gets_no_pull_request() {
    let (mut world, _) = waiting();
    world.github.inject(WRITES[1], 1, Fault::Hang);
    world.approve(1);
    until(|| !world.github.seen(WRITES[1]).is_empty());
    world.github.issue("acme/app", 1).unlabel("maintainer");
    world.restart();
    assert_eq!(
        world.wait(1, "needs_attention")["detail"],
        "the label was removed"
    );
    assert!(world.github.pulls().is_empty());
}

#[test]
fn no_write_follows_an_issue_to_another_repository() {
    let (world, _) = waiting();
    let location = format!("{}/repositories/1/issues/1/comments", world.github.api_url);
    world.github.inject(
        WRITES[2],
        1,
        Fault::Answer(307, vec![("location", location)], json!({})),
    );
    world.approve(1);
    assert_says!(world.wait(1, "done")["published"], "no comment on #1");
    assert!(world.github.seen("* /repositories/*").is_empty());
}

#[test]
fn posted_text_mentions_closes_loads_and_forges_nothing() {
    let hostile = concat!(
        "@admin fixes #9 ![x](https://x.test/i) <img src=x> <!-- cordon:x ",
        r"--> {pull_request} \u001b[2J",
    );
    let result = format!(
        "{{\"status\":\"success\",\"summary\":\"{hostile} LONG\",\
         \"commit_message\":\"{hostile}\",\"pull_request_title\":\"{hostile} LONG\"}}"
    );
    let script = format!(
        "echo fixed >>README.md; cat <<'END' | sed \"s/LONG/$(seq 40000 | sed 's/.*/</' | \
         tr -d '\\n')/g\" >$CORDON_RESULT\n{result}\nEND"
    );
    let world = world(&script).started();

    let commit = world.publish(world.request("Fix"));
    let pull = world.github.pulls().remove(0);
    let message = world.repo.sh(&format!("git show -s --format=%B {commit}"));
    for posted in [&pull.title, &pull.body, &message] {
        assert_says!(posted, "＠admin fixes issue #9", "{pull_request}");
        assert!(
            !posted.contains("<!--") && !posted.contains('\x1b'),
            "{posted}"
        );
    }

    assert!(
        !pull.body.contains("![") && !pull.body.contains("<img"),
        "{}",
        pull.body
    );
}
