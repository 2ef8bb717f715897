//! Tests the queue's slots and turns, and its answers to the three kinds of failure.

use cordon_testkit::{
    EngineProxy, IMAGE, assert_says, docker, github::Fault, until, until_it_says,
};
use serde_json::json;

use crate::{text, world};

#[test]
fn only_running_jobs_hold_slots() {
    let mut world = world("hold; fix");
    world.top += "\nworkers = 3";
    world.start();

    let ids = ["A", "B", "C", "D"].map(|title| world.request(title));
    ids[..3].iter().for_each(|id| world.until_held(*id));
    let status = world.json(&["poll"]);
    assert_eq!(
        (
            &status["running"],
            &status["queued"],
            world.containers().len()
        ),
        (&json!(3), &json!(1), 3)
    );

    world.release(1, 1);
    world.until_held(4);
    assert_eq!(world.job(1)["state"], "awaiting_approval");
}

#[test]
fn repositories_take_turns() {
    let mut world = world("fix");
    world.github.add_repo("acme/quiet").commit("");
    world.top += "\nworkers = 1";
    world.repos += "[[repo]]\nname = 'acme/quiet'";
    world.start();

    world.cordon(&["pause"]);
    let ids = ["app", "app", "app", "quiet", "quiet"]
        .map(|name| world.request_in(&format!("acme/{name}"), "Fix"));
    world.cordon(&["resume"]);
    let mut order = ids.map(|id| {
        let job = world.wait(id, "awaiting_approval");
        (
            job["timeline"].as_array().unwrap().last().unwrap()["seq"].as_u64(),
            id,
        )
    });
    order.sort();
    assert_eq!(order.map(|(_, id)| id), [1, 4, 2, 5, 3]);
}

#[test]
fn a_pause_holds_one_repository_and_outlives_a_restart() {
    let mut world = world("fix");
    world.github.add_repo("acme/other").commit("");
    world.repos += "[[repo]]\nname = 'acme/other'";
    world.start();

    world.cordon(&["pause", "ACME/app"]);
    world.restart();
    let held = world.request("Held");
    world.wait(world.request_in("acme/other", "Free"), "awaiting_approval");
    assert_eq!(world.job(held)["wait"]["cause"], "acme/app is paused");
    assert_says!(
        world.refused(&["pause", "acme/typo"]),
        "It has: acme/app, acme/other"
    );

    world.cordon(&["resume", "acme/app"]);
    world.wait(held, "awaiting_approval");
}

#[test]
fn a_failing_worker_gets_its_attempts_in_fresh_workspaces_and_then_an_operators_note() {
    let mut world = world(
        "ls; cat $CORDON_PROMPT; touch junk; grep -q 'Look at the tax' $CORDON_PROMPT || exit 3; \
         rm junk; fix",
    );
    world.worker += "\nattempts = 2";
    world.start();

    let job = world.wait(world.request("Fix"), "failed");
    assert_eq!(
        (&job["run"], &job["detail"]),
        (&json!(2), &json!("the worker exited with status 3"))
    );
    assert_says!(world.log(1), "Why the last attempt failed", "status 3");
    assert!(
        !world.log(1).contains("junk")
            && !world
                .cordon(&["logs", "1", "--run", "1"])
                .contains("last attempt")
    );

    let today = world.repo.commit("echo new >new");
    world.cordon(&["retry", "1", "--note", "Look at the tax"]);
    assert_eq!(world.wait(1, "awaiting_approval")["sha"], today);
}

#[test]
fn a_failed_attempt_waits_for_its_backoff_without_a_slot() {
    let mut world = world("[ \"$title\" != Bad ] && fix");
    world.top = "workers = 1".into();
    world.worker = "retry_backoff = '1h'".into();
    world.start();

    world.request("Bad");
    world.wait(world.request("Good"), "awaiting_approval");
    let wait = &world.job(1)["wait"];
    assert_says!(wait["cause"], "attempt 1 of 3 failed");

    let until: jiff::Timestamp = text(&wait["until"]).parse().unwrap();
    assert!(until.duration_since(jiff::Timestamp::now()).as_mins() > 50);
}

#[test]
fn an_engine_outage_shows_spends_no_attempt_and_heals() {
    let mut world = world("fix");
    let engine = EngineProxy::start(&world.path("engine.sock"));
    world.sandbox += &format!("\nengine = 'unix://{}'", engine.socket.display());
    world.worker += "\nattempts = 1";
    world.start();

    world.cordon(&["pause"]);
    world.request("Fix");
    engine.set_down(true);
    world.cordon(&["resume"]);
    until_it_says("job 1 waits: cannot reach a container engine", || {
        world.cordon(&["status"])
    });
    engine.set_down(false);
    assert_eq!(world.wait(1, "awaiting_approval")["attempts_spent"], 0);
}

#[test]
fn a_missing_image_shows_in_status_and_starts_no_run() {
    let mut world = world("fix");
    world.sandbox = format!("image = 'sha256:{}'", "0".repeat(64));
    world.start();

    world.request("Fix");
    assert_says!(
        world.cordon(&["status"]),
        "does not have the image sha256:000"
    );
    assert_eq!(world.job(1)["run"], 0);

    world.sandbox = format!("image = '{}'", *IMAGE);
    world.restart();
    world.wait(1, "awaiting_approval");
}

#[test]
fn a_job_that_loses_three_runs_needs_attention() {
    let mut world = world("hold");
    world.worker += "\nattempts = 1";
    world.start();

    world.request("Fix");
    for run in 1..=3 {
        until(|| world.job(1)["run"] == run);
        world.until_held(1);
        docker(&[
            "kill",
            &format!("cordon-{}-1-{run}-agent", world.installation()),
        ]);
    }

    let job = world.wait(1, "needs_attention");
    assert_eq!(
        (&job["reason"], &job["attempts_spent"]),
        (&json!("runs_lost"), &json!(0))
    );
}

#[test]
fn a_touched_boundary_keeps_the_workspace_and_is_not_retried() {
    let mut world = world("truncate -s 100G sparse; ok").started();
    let job = world.wait(world.request("Fix"), "needs_attention");
    assert_eq!(
        (&job["reason"], &job["plan"]),
        (&json!("oversized_change"), &json!(null))
    );

    until(|| world.containers().is_empty());
    world.restart();
    assert!(
        std::path::Path::new(text(&job["quarantine"]))
            .join("sparse")
            .exists()
    );
    assert_eq!(world.job(1)["run"], 1);

    world.cordon(&["discard", "1"]);
    world.until_clean();
}

#[test]
fn kill_returns_when_the_worker_is_dead() {
    let world = world("trap '' TERM; hold; fix").started();
    world.until_held(world.request("Fix"));
    let container = world.containers().remove(0);
    assert_says!(world.refused(&["discard", "1"]), "it is running");

    world.cordon(&["kill", "1"]);
    assert_eq!(
        docker(&["ps", "--quiet", "--filter", &format!("id={container}")]),
        ""
    );

    world.until_clean();
    assert_eq!(
        (&world.job(1)["state"], world.log(1).as_str()),
        (&json!("killed"), "holding\n")
    );

    world.cordon(&["retry", "1"]);
    world.wait(1, "running");
}

#[test]
fn a_commit_that_cannot_be_checked_out_needs_attention_before_any_run() {
    let world = world("echo ran; fix").started();
    world.repo.sh(
        "git update-index --add --cacheinfo 100644,$(git rev-parse :README.md),$(printf %0300d 0); \
         git commit -qm Long",
    );
    assert_eq!(
        world.wait(world.request("Fix"), "needs_attention")["reason"],
        "unusable_commit"
    );
    assert_eq!(world.log(1), "");

    world.repo.sh("git read-tree HEAD^; git commit -qm Mended");
    world.cordon(&["retry", "1"]);
    world.wait(1, "awaiting_approval");
}

#[test]
fn kill_frees_the_slot_of_a_job_that_is_stuck_preparing() {
    let mut world = world("fix");
    world.top += "\nworkers = 1";
    world.start();

    world.wait(world.request("Stuck"), "awaiting_approval");
    world.repo.commit("echo more >>README.md");
    let fetches = world.github.seen("GET /git/*").len();
    world.github.inject("GET /git/*", 1, Fault::Hang);
    world.cordon(&["retry", "1"]);
    until(|| world.github.seen("GET /git/*").len() > fetches);
    world.cordon(&["kill", "1"]);
    world.cordon(&["retry", "1"]);
    world.wait(1, "awaiting_approval");
}
