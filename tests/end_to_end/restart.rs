//! A daemon that stops or dies in the middle of a run.

use std::fs;

use cordon_testkit::{IMAGE, assert_says, docker, github::Fault, until};
use serde_json::json;

use crate::world;

#[test]
fn a_running_worker_is_taken_up_again_with_no_line_lost_or_repeated() {
    let script = concat!(
        "i=0; until [ -e /output/go ]; do seq $((i + 1)) $((i + 500)); i=$((i + 500)); ",
        "sleep 0.01; done; fix",
    );
    let mut world = world(script).started();

    world.request("Fix");
    for round in 0..4 {
        let length = world.log(1).len();
        until(|| world.log(1).len() > length);
        if round == 0 {
            world.stop()
        } else {
            world.crash()
        }
        world.start();
    }

    world.release(1, 1);
    assert_eq!(world.wait(1, "awaiting_approval")["run"], 1);
    let log = world.log(1);
    assert!(
        log.lines()
            .zip(1..)
            .all(|(line, number)| line == number.to_string())
            && log.lines().count().is_multiple_of(500)
    );
}

#[test]
fn a_worker_that_finished_meanwhile_is_collected() {
    let mut world = world("hold; fix; echo last words").started();
    world.until_held(world.request("Fix"));
    world.crash();
    world.release(1, 1);
    until(|| {
        world
            .path("state/work/1-1/output/worker-result.json")
            .exists()
    });
    world.start();

    assert_eq!(world.wait(1, "awaiting_approval")["run"], 1);
    assert_eq!(world.log(1), "holding\nlast words\n");
}

#[test]
fn the_deadline_holds_with_the_daemon_dead() {
    let mut world = world("hold");
    world.worker += "\ntimeout = '5s'\nattempts = 1";
    world.start();

    world.until_held(world.request("Fix"));
    world.crash();
    let container = world.containers().remove(0);
    until(|| docker(&["inspect", "--format", "{{.State.ExitCode}}", &container]) == "124");
    world.start();

    // Only the next run counts as an attempt, since a daemon watched all of it.
    assert_eq!(world.wait(1, "failed")["run"], 2);
    assert_says!(world.cordon(&["logs", "1", "--run", "1"]), "may be missing");
}

#[test]
fn a_run_that_went_with_the_daemon_is_queued_again_at_no_cost() {
    let mut world = world("grep -q '\"run\": 1' $CORDON_JOB && hold; fix");
    world.worker += "\nattempts = 1";
    world.start();

    world.until_held(world.request("Fix"));
    world.crash();
    docker(&["kill", &world.containers()[0]]);
    world.start();

    let job = world.wait(1, "awaiting_approval");
    assert_eq!(
        (&job["run"], &job["attempts_spent"]),
        (&json!(2), &json!(0))
    );
    assert_says!(job["timeline"], "interrupted");
    world.until_clean();
}

#[test]
fn a_crash_while_preparing_costs_nothing_and_the_mirror_is_only_a_cache() {
    let mut world = world("fix").started();
    world.cordon(&["pause"]);
    world.request("Fix");
    fs::remove_dir_all(world.path("state/mirrors/acme+app.git")).unwrap();
    let fetches = world.github.seen("GET /git/*").len();
    world.github.inject("GET /git/*", 1, Fault::Hang);
    world.cordon(&["resume"]);
    until(|| world.github.seen("GET /git/*").len() > fetches);
    assert_eq!(world.job(1)["state"], "preparing");

    world.crash();
    world.start();
    assert_eq!(world.wait(1, "awaiting_approval")["attempts_spent"], 0);
}

#[test]
fn leftovers_of_this_installation_are_removed_and_no_others() {
    let neighbour = world("hold").started();
    let mut world = world("fix").started();
    neighbour.until_held(neighbour.request("Theirs"));
    world.stop();
    let name = format!("cordon-{}-9-1-agent", world.installation());
    let ours = format!("cordon.installation={}", world.installation());
    docker(&[
        "create",
        "--name",
        &name,
        "--label",
        &ours,
        "--label",
        "cordon.step=9-1-agent",
        &IMAGE,
    ]);
    fs::create_dir_all(world.path("state/work/8-1/workspace")).unwrap();
    world.start();

    world.until_clean();
    assert_eq!(
        (neighbour.containers().len(), &neighbour.job(1)["state"]),
        (1, &json!("running"))
    );
}

#[test]
fn jobs_of_a_repository_that_left_the_config_are_kept() {
    let mut world = world("hold; fix").started();
    world.until_held(world.request("Fix"));
    let repos = std::mem::replace(&mut world.repos, "[[repo]]\nname = 'acme/other'".into());
    world.restart();
    assert_says!(world.wait(1, "queued")["wait"], "no longer in the config");

    world.until_clean();
    world.repos = repos;
    world.restart();
    world.wait(1, "running");
}

#[test]
fn a_lock_that_git_left_in_the_mirror_is_cleared() {
    let mut world = world("fix").started();
    world.request("First");
    world.crash();
    fs::write(
        world.path("state/mirrors/acme+app.git/refs/cordon/tip.lock"),
        "",
    )
    .unwrap();
    world.repo.commit("");
    world.start();
    world.wait(world.request("Second"), "awaiting_approval");
}
