//! `verify`, the operator's tests in a second sandbox.

use cordon_testkit::{Terminal, World, assert_says};
use serde_json::json;

use crate::{proof::steps, step_command, text, world};

fn verifying(worker: &str, verify: &str) -> World {
    let mut world = world(worker);
    world.repos += &step_command("verify", verify);
    world
}

#[test]
fn it_runs_on_exactly_the_commit_with_no_model_and_nothing_of_the_workers() {
    let worker = "echo left >.gitignore; echo a | tee left $CORDON_CACHE/left; fix";
    let mut world = verifying(
        worker,
        "git rev-parse HEAD; grep fixed README.md; test ! -e left; ls $CORDON_CACHE; \
         echo \"[$CORDON_MODEL_TOKEN]\"",
    );
    world.repos += &step_command("setup", "mkdir -p $CORDON_CACHE/installed");
    world.repos += "[model]\napi = 'openai'\nurl = 'http://127.0.0.1:1'\nname = 'unused'";
    world.start();

    let commit = world.publish(world.request("Fix"));
    assert_eq!(
        world.cordon(&["logs", "1", "--step", "verify"]),
        format!("{commit}\nfixed\ninstalled\n[]")
    );

    let job = world.job(1);
    assert_eq!(job["verification"]["passed"], true);
    assert_eq!(
        steps(&job, 0),
        [
            "agent",
            "base_setup",
            "base_verify",
            "setup",
            "verify",
            "verify_setup"
        ]
    );
    assert_says!(world.cordon(&["show", "1"]), "Verified in a fresh sandbox");

    let body = world.github.pulls()[0].body.clone();
    assert_says!(
        body.split("In its own words").next().unwrap(),
        "in a fresh sandbox, and it passed"
    );

    world.cordon(&["audit", "verify"]);
    world.until_clean();
}

#[test]
fn the_worker_gets_the_output_and_its_changes_back_and_the_console_compares_the_attempts() {
    let worker = "if grep -q 'want 2 lines' $CORDON_PROMPT; then echo second >>a; \
                  else echo first >a; fi; ok";
    let world = verifying(
        worker,
        "test ! -e a || grep second a || { echo want $((1 + 1)) lines; exit 3; }",
    )
    .started();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(json!([job["run"], job["attempts_spent"]]), json!([2, 1]));
    assert_says!(world.cordon(&["diff", "1"]), "+first\n+second");
    assert_says!(
        world.cordon(&["diff", "1", "--since-last"]),
        " first\n+second"
    );

    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("awaits your approval");
    terminal.press("Enter", "+first");
    terminal.press("i", "since the attempt before");
    terminal.shows("1  first");
    terminal.press("2", "run 2/2");
    terminal.press("[", "run 1/2");
    terminal.press("s", "want 2 lines");
}

#[test]
fn when_the_attempts_are_spent_it_needs_a_person_and_says_how_the_base_does() {
    let mut world = verifying(
        "fix",
        "if grep fixed README.md || test -e broken; then exit 7; fi",
    );
    world.worker += "\nattempts = 2";
    world.repos += "auto_approve = ['fix']";
    world.start();

    let job = world.wait(world.request("Fix"), "needs_attention");
    assert_eq!(
        json!([job["reason"], job["run"], job["detail"]]),
        json!([
            "verify_failed",
            2,
            "`verify` exited with status 7. It passes on the base commit"
        ])
    );
    assert_eq!(steps(&job, 0), ["agent", "base_verify", "verify"]);
    assert_eq!(steps(&job, 1), ["agent", "verify"]);

    world.approve_anyway(1);
    world.wait(1, "done");
    assert_says!(world.github.pulls()[0].body, "**it failed**");

    world.repo.commit("touch broken");
    assert_says!(
        world.wait(world.request("Fix"), "needs_attention")["detail"],
        "fails on the base commit too"
    );
}

#[test]
fn a_touched_boundary_gets_no_second_attempt_and_a_secret_is_not_run_beside() {
    let worker = "case $title in path) echo a >CODEOWNERS ;; *) echo ghp_$(echo Q7ZK2MXW | \
                  sed 's/.*/&&&&&/') >a ;; esac; ok";
    let mut world = verifying(worker, "test ! -e CODEOWNERS || sleep 600");
    world.repos += "verify_timeout = '3s'";
    world.start();

    let path = world.request("path");
    let secret = world.request("secret");
    let job = world.wait(path, "needs_attention");
    assert_eq!(
        (text(&job["reason"]), &job["run"]),
        ("protected_path", &json!(1))
    );
    assert_says!(
        job["cautions"],
        "`verify` ran past its `verify_timeout` of 3s"
    );
    assert_says!(
        world.wait(secret, "needs_attention")["cautions"],
        "`verify` was not run"
    );

    for job in ["1", "2"] {
        assert_says!(
            world.refused(&["retry", job, "--continue"]),
            "touched a boundary",
            "without --continue"
        );
    }
}
