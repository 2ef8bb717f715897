//! Which revisions are reviewed, and in what order.

use std::time::Duration;

use cordon_testkit::{assert_says, github::Fault, until};
use serde_json::json;

use super::{after_poll, open, reviewer_does, reviewing, states};
use crate::{text, world};

#[test]
fn a_revision_is_reviewed_once() {
    let mut world = reviewing("").started();
    let sha = open(&world, "echo a >a").get().sha;
    let job = after_poll(&world, 1, "awaiting_approval");
    assert_eq!(
        json!([job["kind"], job["number"], job["sha"], job["verdict"]]),
        json!(["review", 1, sha, "pass"])
    );
    assert_eq!(world.github.writes(), [""; 0]);

    world.approve(1);
    world.wait(1, "done");
    world.repo.commit("echo moved >moved");
    world.restart();
    assert_eq!(states(&world), ["done"]);

    let used = world.github.state().rate_limit_used;
    world.cordon(&["poll"]);
    assert_eq!(world.github.state().rate_limit_used, used);
}

#[test]
fn a_push_lets_a_started_review_finish_and_supersedes_the_others() {
    let world = reviewing("").started();
    let pull = open(&world, &reviewer_does("hold; git rev-parse HEAD"));
    let first = pull.get().sha;
    after_poll(&world, 1, "running");
    pull.push("echo 2 >a");
    assert_eq!(states(&world), ["running", "queued"]);

    pull.push("echo 3 >a");
    assert_eq!(states(&world), ["running", "superseded", "queued"]);

    world.until_held(1);
    world.release(1, 1);
    world.until_held(3);
    assert_eq!(
        (&world.job(1)["state"], world.log(1)),
        (&json!("awaiting_approval"), format!("holding\n{first}\n"))
    );

    world.release(3, 1);
    world.wait(3, "awaiting_approval");
    assert_eq!(
        states(&world),
        ["superseded", "superseded", "awaiting_approval"]
    );
    assert_eq!(world.job(2)["run"], 0);
    assert_says!(
        world.refused(&["retry", "1"]),
        "job 3 is about a newer revision"
    );
}

#[test]
fn another_base_or_an_earlier_head_gets_a_new_run() {
    let world = reviewing("auto_approve = ['review']").started();
    let pull = open(&world, "echo 1 >a");
    let first = pull.get().sha;
    after_poll(&world, 1, "done");
    pull.push(&reviewer_does("judge fail"));
    after_poll(&world, 2, "done");
    pull.move_to(&first);
    after_poll(&world, 3, "done");
    assert_says!(pull.our_comments()[0], first, "PASS");

    world.repo.sh("git branch release");
    pull.change(|pull| pull.base = "release".into());
    assert_eq!(after_poll(&world, 4, "done")["branch"], "release");
    assert_eq!(states(&world).len(), 4);
}

#[test]
fn a_result_against_another_base_is_not_published() {
    let world = reviewing("").started();
    let pull = open(&world, "echo 1 >a");
    after_poll(&world, 1, "awaiting_approval");
    world.repo.sh("git branch release");
    pull.change(|pull| pull.base = "release".into());
    world.approve(1);
    world.wait(1, "superseded");
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn an_older_result_never_overwrites_a_newer_one() {
    let world = reviewing("auto_approve = ['review']").started();
    let pull = open(&world, &reviewer_does("echo >>README.md"));
    let older = after_poll(&world, 1, "needs_attention");
    let newer = pull.push("git rm -q review.sh; echo a >a");
    after_poll(&world, 2, "done");
    assert_eq!(
        world.job(1)["reason"],
        "mutation_violation",
        "a push does not clear a quarantine"
    );

    world.cordon(&[
        "approve",
        "1",
        "--plan",
        text(&older["plan"]["digest"]),
        "--override",
        "Late",
    ]);
    world.wait(1, "superseded");
    assert_says!(pull.our_comments()[0], newer);
}

#[test]
fn a_newer_result_waits_for_an_older_one_that_is_being_published() {
    let world = reviewing("auto_approve = ['review']").started();
    let pull = open(&world, "echo 1 >a");
    world.github.inject(
        "POST */comments",
        1,
        Fault::LandLate(Duration::from_secs(6)),
    );
    world.cordon(&["poll"]);
    until(|| !world.github.seen("POST */comments").is_empty());
    let newer = pull.push("echo 2 >a");
    after_poll(&world, 2, "done");
    assert_eq!(
        (&world.job(1)["state"], pull.our_comments().len()),
        (&json!("done"), 1)
    );
    assert_says!(pull.our_comments()[0], newer);
}

#[test]
fn drafts_wait_and_closed_pull_requests_are_dropped() {
    let world = reviewing("").started();
    world.cordon(&["pause"]);
    let pull = open(&world, "echo a >a");
    pull.change(|pull| pull.draft = true);
    assert!(states(&world).is_empty());
    assert_says!(world.cordon(&["status"]), "#1 not taken: it is a draft");

    for (draft, closed, state) in [
        (false, false, "queued"),
        (true, false, "withdrawn"),
        (false, false, "queued"),
        (false, true, "withdrawn"),
    ] {
        pull.change(|pull| pull.draft = draft)
            .issue
            .change(|issue| issue.closed = closed);
        assert_eq!(states(&world), [state]);
    }

    pull.issue.change(|issue| issue.closed = false);
    world.cordon(&["resume"]);
    after_poll(&world, 1, "awaiting_approval");
    pull.issue.change(|issue| issue.closed = true);
    world.approve(1);
    world.wait(1, "withdrawn");
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn turning_review_on_leaves_dead_pull_requests_alone_and_turning_it_off_withdraws() {
    let mut world = world(super::REVIEWER).started();
    world.cordon(&["pause"]);
    open(&world, "echo a >a")
        .issue
        .change(|issue| issue.updated_at -= Duration::from_secs(30 * 86_400));
    open(&world, "echo b >b");
    assert!(states(&world).is_empty() && world.github.seen("*/pulls*").is_empty());

    let off = world.repos.clone();
    world.repos += "review = true";
    world.restart();
    assert_eq!(
        world
            .jobs()
            .iter()
            .map(|job| job["number"].clone())
            .collect::<Vec<_>>(),
        [2]
    );
    assert_says!(
        world.cordon(&["status"]),
        "#1 not taken: nothing has happened to it"
    );

    world
        .github
        .issue("acme/app", 1)
        .comment("maintainer", "Still wanted.");
    assert_eq!(states(&world), ["queued", "queued"]);

    world.repos = off;
    world.restart();
    assert_eq!(states(&world), ["withdrawn", "withdrawn"]);
}

#[test]
fn cordons_own_pull_request_is_reviewed() {
    let mut world = reviewing("auto_approve = ['review']");
    world.script = format!(
        "if [ $CORDON_KIND = fix ]; then fix; else {} fi",
        world.script
    );
    world.start();

    let commit = world.publish(world.request("Fix"));
    assert_eq!(after_poll(&world, 2, "done")["sha"], commit);
    assert_eq!(world.github.statuses(&commit)[0].0, "success");
}

#[test]
fn a_database_from_before_reviews_opens_whole() {
    let mut world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    world.stop();
    let undo = "DROP TRIGGER jobs_are_searchable; DROP TABLE job_search; DROP VIEW job_labels;
                DROP INDEX jobs_by_lane; DROP INDEX reviews_by_commit;
                DROP INDEX jobs_by_number; ALTER TABLE jobs DROP lane; DROP TABLE passed_over;
                DROP TABLE own_pulls; DROP TABLE commands; DROP TABLE notices;
                DROP TABLE mutations; DROP TABLE spend; PRAGMA user_version = 1;
                UPDATE jobs SET origin = json_remove(origin, '$.pull', '$.range_base'),
                    progress = json_remove(progress, '$.controls', '$.verdict', '$.merge_base', \
                        '$.override_reason')";
    world
        .database()
        .execute_batch(crate::report::BACK_TO_VERSION_6)
        .unwrap();
    world.database().execute_batch(undo).unwrap();
    world.start();

    assert_eq!(world.json(&["jobs", "--search", "fix"])[0]["id"], 1);
    world.publish(1);
    assert_eq!(world.github.pulls().len(), 1);
}

#[test]
fn an_empty_revision_supersedes_too_and_a_lagging_list_brings_no_old_one_back() {
    let world = reviewing("").started();
    let pull = open(&world, "echo a >a");
    let first = pull.get().sha;
    after_poll(&world, 1, "awaiting_approval");
    pull.push("rm a");
    assert_eq!(after_poll(&world, 2, "done")["outcome"], "no_change");

    let old = json!([{
        "number": 1,
        "state": "open",
        "base": { "ref": "trunk" },
        "head": { "sha": first, "repo": { "id": world.github.state().repo("acme/app").id } },
    }]);
    world
        .github
        .inject("GET */pulls?*", 1, Fault::Answer(200, vec![], old));
    assert_eq!(states(&world), ["superseded", "done"]);
}
