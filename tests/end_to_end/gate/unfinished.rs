//! The changes of a run that did not finish.

use cordon_testkit::{assert_says, docker, until};
use serde_json::json;

use super::{description, paths};
use crate::{step_command, world};

#[test]
fn after_a_timeout_a_crash_or_no_result_the_work_can_be_read_continued_and_proposed() {
    let script = "echo half >>README.md; cat README.md
        case $title in Slow) sleep 60;; Crashes) kill -9 $$;; esac";
    let mut world = world(script);
    world.worker += "\nattempts = 1\ntimeout = '3s'";
    world.repos += &step_command("verify", "grep half README.md");
    world.start();

    for title in ["Slow", "Crashes", "Silent"] {
        let id = world.request(title);
        let failed = world.wait(id, "failed");
        assert_eq!(paths(&failed), ["README.md"]);
        assert_says!(world.cordon(&["diff", &id.to_string()]), "+half");
        assert_says!(world.cordon(&["show", &id.to_string()]), "cordon propose");
    }

    world.cordon(&["retry", "3", "--continue"]);
    world.wait(3, "failed");
    assert_says!(world.log(3), "half\nhalf");

    world.cordon(&["propose", "1", "--wait"]);
    let job = world.job(1);
    assert_eq!(
        json!([job["state"], job["run"]]),
        json!(["awaiting_approval", 1])
    );
    assert_says!(description(&job), "the agent did not finish", "it passed");
    let commit = world.publish(1);
    assert_eq!(
        world.repo.sh(&format!("git log -1 --format=%s {commit}")),
        "Slow"
    );
    assert_says!(world.refused(&["propose", "1"]), "cannot propose job 1");
}

#[test]
fn the_attempt_that_got_furthest_is_kept_and_inspected_and_can_be_amended() {
    let script =
        "grep -q 'last attempt failed' $CORDON_PROMPT && echo a >less || echo a | tee b >CODEOWNERS
        exit 1";
    let mut world = world(script);
    world.worker += "\nattempts = 2";
    world.start();
    world.wait(world.request("Fix"), "failed");

    world.cordon(&["propose", "1"]);
    assert_eq!(world.job(1)["reason"], "protected_path");

    world.wait(world.request("Another"), "failed");
    world.cordon(&["amend", "2", "--drop", "CODEOWNERS"]);
    assert_eq!(paths(&world.wait(2, "awaiting_approval")), ["b"]);
}

#[test]
fn a_lost_sandbox_costs_no_work_and_neither_does_kill() {
    let world = world("echo half >>README.md; cat README.md; hold").started();
    world.until_held(world.request("Fix"));
    docker(&["kill", &world.containers()[0]]);

    until(|| world.job(1)["run"] == 2);
    world.until_held(1);
    assert_says!(world.log(1), "half\nhalf\n");

    world.cordon(&["kill", "1"]);
    until(|| {
        world
            .try_cordon(&["diff", "1"])
            .stdout
            .contains("+half\n+half")
    });
    world.cordon(&["propose", "1"]);
    world.wait(1, "awaiting_approval");
}

#[test]
fn if_its_checks_are_stopped_the_job_is_failed_again_with_its_work() {
    let mut world = world("echo half >>README.md");
    world.worker += "\nattempts = 1";
    world.repos += &step_command("verify", "sleep 60");
    world.start();
    world.wait(world.request("Fix"), "failed");

    assert_says!(world.cordon(&["propose", "1"]), "when the checks have run");
    world.cordon(&["kill", "1"]);
    assert_eq!(world.job(1)["state"], "failed");
    assert_says!(world.cordon(&["diff", "1"]), "+half");
}
