//! What becomes of a job whose service fails.

use cordon_testkit::{assert_says, github::TOKEN, until_it_says};
use serde_json::json;

use super::{ASK, runs, service, service_log, with_a_service};
use crate::{step_command, text, world};

/// Makes the service exit, and waits until it is gone.
const STOP_IT: &str = "ask 'kill $(cat /run/store/pid)' || true; while ask true; do :; done";

#[test]
fn a_service_that_exits_at_once_is_named_with_its_last_output_until_the_config_is_mended() {
    let fails = runs("echo no password was given; exit 3");
    let mut world = with_a_service("fix", &fails).started();
    world.request("Fix");

    let cause = until_it_says("the service `db` exited with status 3", || {
        world.job(1)["wait"]["cause"].to_string()
    });
    assert_says!(cause, "no password was given");
    assert_says!(world.cordon(&["show", "1"]), "--service db");
    let log = || world.try_cordon(&["logs", "1", "--run", "1", "--service", "db"]);
    assert_says!(log().stdout, "no password was given");

    world.repos = world.repos.replace(&fails, "");
    world.reload();
    assert_eq!(world.wait(1, "awaiting_approval")["attempts_spent"], 0);
}

#[test]
fn a_worker_that_stops_its_service_is_ended_and_its_work_is_kept() {
    let encoded: String = TOKEN.bytes().map(|byte| format!("\\{byte:o}")).collect();
    let script = format!(
        "echo half >>README.md; cat README.md; ask 'printf \"{encoded}\\n\" >/proc/$(cat /run/store/pid)/fd/1'
         {STOP_IT}; [ $title = Fails ] && exit 1; sleep 60"
    );
    let world = with_a_service(&script, "").started();

    for job in ["Waits", "Fails"].map(|title| world.request(title)) {
        let job = world.wait(job, "needs_attention");
        assert_eq!(
            json!([job["reason"], job["attempts_spent"]]),
            json!(["runs_lost", 0])
        );
        assert_says!(
            job["detail"],
            "the service `db` exited with status 143",
            "entered as"
        );
        assert!(!text(&job["detail"]).contains(TOKEN));
    }
    assert!(!service_log(&world, 1, "agent", "db").contains(TOKEN));

    // Each run went on from the one before.
    assert_says!(world.log(1), "hello\nhalf\nhalf\nhalf\n");
}

#[test]
fn checks_that_keep_losing_a_service_do_not_make_the_agent_run_again() {
    let mut world = world("fix");
    world.repos += &step_command("verify", &format!("{ASK}{STOP_IT}; sleep 60"));
    world.repos += &service("db", "");
    world.start();

    let job = world.wait(world.request("Fix"), "needs_attention");
    assert_eq!(
        json!([job["reason"], job["run"], job["attempts_spent"]]),
        json!(["verify_failed", 1, 0])
    );
    assert_says!(
        job["detail"],
        "the service `db` exited with status 143, in the step"
    );
    assert!(!job["plan"].to_string().contains("entered as"));
    world.until_clean();
}

#[test]
fn a_missing_image_holds_the_repository_up_and_names_the_service() {
    let mut world = world("fix");
    let absent = "0".repeat(64);
    world.repos += &format!("[[repo.service]]\nname = 'db'\nimage = 'sha256:{absent}'");
    world.start();

    let wanted = "the service `db`: the engine does not have the image";
    until_it_says(wanted, || world.try_cordon(&["status"]).stdout);
    assert_says!(world.try_cordon(&["doctor"]).stdout, wanted);
}

#[test]
fn a_service_that_fails_only_without_the_fix_leaves_it_passing_and_unproven() {
    let mut world = world("fix");
    let verify = format!("{ASK}grep -q fixed README.md || {{ {STOP_IT}; sleep 60; }}");
    world.repos += &step_command("verify", &verify);
    world.repos += &service("db", "");
    world.start();

    let job = world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(job["proof"]["verdict"], "unproven");
    assert_says!(job["proof"], "A service failed without the change");
}

#[test]
fn a_service_that_dies_during_setup_still_gives_its_output() {
    let mut world = world("sleep 60");
    world.repos += &step_command("setup", "sleep 3");
    world.repos += &service("db", &runs("serve & sleep 1; echo bye; exit 7"));
    world.start();

    world.request("Fix");
    let said = until_it_says("`db` exited with status 7", || world.job(1).to_string());
    assert_says!(said, "bye");
}
