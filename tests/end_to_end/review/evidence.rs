//! Findings whose `reproduce` command the daemon runs.

use std::fs;

use cordon_testkit::{
    Terminal, World, assert_says,
    github::{From, TOKEN},
    until, until_it_says,
};
use serde_json::{Value, json};

use super::{after_poll, open, reviewer_does, reviewing};
use crate::{gateway::with_model, review::REVIEWER, step_command, text};

const HELD: &str = "echo held; until [ -e /output/go ]; do sleep 0.05; done";

/// Returns a script that adds the file `bug`, and whose review has a finding for each command.
fn with_commands(commands: &[&str], reviewer_also_does: &str) -> String {
    let finding = |(index, command)| {
        json!({
            "severity": "blocking",
            "title": format!("Defect {index}"),
            "path": "bug",
            "line": 1,
            "reproduce": command,
        })
    };
    let findings: Vec<_> = commands.iter().enumerate().map(finding).collect();
    let result = json!({ "status": "success", "verdict": "fail", "findings": findings });
    let script = format!("cat >$CORDON_RESULT <<'END'\n{result}\nEND\n{reviewer_also_does}");
    format!("echo bug >bug\n{}", reviewer_does(&script))
}

fn of_each_finding(job: &Value, field: &str) -> Value {
    let findings = job["findings"].as_array().unwrap().iter();
    findings.map(|finding| finding[field].clone()).collect()
}

fn log_of(world: &World, step: &str) -> String {
    world.try_cordon(&["logs", "1", "--step", step]).stdout
}

fn release(world: &World, step: &str) {
    let file = world.path(&format!("state/work/1-1/{step}/output/go"));
    fs::write(file, "").unwrap();
}

#[test]
fn a_command_is_run_with_the_change_and_on_the_merge_base_and_its_outcome_is_posted() {
    let world = reviewing(&step_command("setup", "touch /output/ready")).started();
    let commands = [
        "ls; test -e /output/ready && test ! -e bug",
        "test -e bug",
        "false",
    ];
    let pull = open(&world, &with_commands(&commands, "cat $CORDON_PROMPT"));
    // The tip of the base branch would fail the first command. The merge base does not.
    world.repo.commit("echo later >bug");

    let job = after_poll(&world, 1, "awaiting_approval");
    assert_eq!(of_each_finding(&job, "reproduce"), json!(commands));
    let reproduced = of_each_finding(&job, "reproduced");
    assert_eq!(reproduced, json!([true, false, null]));
    assert_says!(world.log(1), "the field `reproduce`", "take 300 seconds");
    assert_eq!(log_of(&world, "reproduce_1"), "README.md\nbug\nreview.sh\n");
    assert_eq!(log_of(&world, "reproduce_1_base"), "README.md\n");
    let steps = job["runs"][0]["steps"].to_string();
    assert!(steps.contains("reproduce_3_base_setup") && !steps.contains("reproduce_2_base"));

    let outcomes = ["Reproduced: ", "Not reproduced: ", "on the merge base too"];
    let shown = world.cordon(&["show", "1"]);
    assert_says!(shown, outcomes[0], outcomes[1], outcomes[2], commands[0]);
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("FAIL");
    terminal.press("Enter", "Reproduced: the command fails");

    world.approve(1);
    world.wait(1, "done");
    let block = format!("```sh\n{}\n```", commands[0]);
    let comment = pull.our_comments().remove(0);
    assert_says!(comment, outcomes[0], outcomes[1], outcomes[2], block);
    let inline = &job["plan"]["actions"][1]["comments"][0]["body"];
    assert_says!(text(inline), outcomes[0], block);
    world.cordon(&["audit", "verify"]);
    world.until_clean();
}

#[test]
fn a_timeout_or_a_failed_setup_shows_nothing() {
    let setup = step_command("setup", "test -e bug");
    let settings = format!("{setup}[repo.reviewer]\nreproduce_timeout = '3s'");
    let world = reviewing(&settings).started();
    open(&world, &with_commands(&["sleep 600", "false"], ""));

    let job = after_poll(&world, 1, "awaiting_approval");
    assert_eq!(of_each_finding(&job, "reproduced"), json!([null, null]));
    let outcomes = of_each_finding(&job, "reproduce_outcome");
    assert_says!(outcomes[0], "with the change, the command ran out of time");
    assert_says!(outcomes[1], "On the merge base, `setup` failed");
}

#[test]
fn only_five_commands_run_and_none_that_is_long_unreadable_or_has_a_secret() {
    let world = reviewing("").started();
    let long = format!("true {}", "x".repeat(4000));
    let secret = format!("echo {TOKEN}");
    let mut commands = vec![&*long, "echo \0", "echo \u{202e}a", &*secret];
    commands.extend(["true"; 6]);
    open(&world, &with_commands(&commands, ""));

    let job = after_poll(&world, 1, "needs_attention");
    assert_eq!(job["reason"], "secret_found");
    let reproduced = json!([
        null, null, null, null, false, false, false, false, false, null
    ]);
    assert_eq!(of_each_finding(&job, "reproduced"), reproduced);
    assert_eq!(job["runs"][0]["steps"].as_array().unwrap().len(), 6);

    let outcomes = of_each_finding(&job, "reproduce_outcome");
    assert_says!(outcomes[0], "longer than 4000 bytes");
    assert_says!(outcomes[1], "cannot see");
    assert_says!(outcomes[2], "cannot see");
    assert_says!(outcomes[3], "had a secret");
    assert_says!(outcomes[9], "only 5 commands");
    assert!(!job.to_string().contains(TOKEN));
}

#[test]
fn a_posted_command_cannot_leave_its_code_block() {
    let world = reviewing("").started();
    let command = "true <<'X'\n```\n@maintainer ![a](https://x.test/a.png)\nX";
    open(&world, &with_commands(&[command], ""));

    let job = after_poll(&world, 1, "awaiting_approval");
    let comment = text(&job["plan"]["actions"][0]["body"]);
    assert_says!(comment, format!("\n\n````sh\n{command}\n````\n"));
}

#[test]
fn a_forks_command_gets_no_model_and_no_more_network_than_its_review() {
    let (mut world, _server) = with_model("openai", REVIEWER, "");
    world.repos += "review = true\nreview_forks = true\n";
    world.sandbox += "\nnetwork = 'unrestricted'";
    world.start();

    let command = "echo $(ls /sys/class/net) ${CORDON_MODEL_TOKEN:-none}; test ! -e bug";
    let script = with_commands(&[command], "");
    world.github.open_pull("stranger", From::Fork, &script);

    let job = after_poll(&world, 1, "awaiting_approval");
    assert_eq!(of_each_finding(&job, "reproduced"), json!([true]));
    for step in ["reproduce_1", "reproduce_1_base"] {
        assert_eq!(log_of(&world, step), "lo none\n");
    }
    world.until_clean();
}

#[test]
fn no_command_runs_at_tier_0_or_for_a_reviewer_that_changed_files() {
    for (settings, deed, state, why) in [
        ("tier = 0", "", "done", "tier 0 runs no code"),
        ("", "echo >>bug", "needs_attention", "changed files"),
    ] {
        let world = reviewing(settings).started();
        open(&world, &with_commands(&["false"], deed));

        let job = after_poll(&world, 1, state);
        assert_says!(job["findings"][0]["reproduce_outcome"], why);
        assert_eq!(job["runs"][0]["steps"], json!(["agent"]));
    }
}

#[test]
fn three_commands_run_at_once_and_a_crash_does_not_run_the_reviewer_again() {
    let mut world = reviewing("").started();
    open(&world, &with_commands(&[HELD; 4], ""));
    world.cordon(&["poll"]);
    let first_three = ["reproduce_1", "reproduce_2", "reproduce_3"];
    for step in first_three {
        until_it_says("held", || log_of(&world, step));
    }
    let steps_begun = |world: &World| {
        let timeline = world.job(1)["timeline"].to_string();
        timeline.matches("step_begun").count()
    };
    assert_eq!(steps_begun(&world), 3);

    world.crash();
    world.start();
    until(|| steps_begun(&world) == 6);
    for step in first_three {
        release(&world, step);
    }
    until_it_says("held", || log_of(&world, "reproduce_4"));
    release(&world, "reproduce_4");

    let job = world.wait(1, "awaiting_approval");
    assert_eq!(job["run"], 1);
    let reproduced = of_each_finding(&job, "reproduced");
    assert_eq!(reproduced, json!([false, false, false, false]));
    world.until_clean();
}

#[test]
fn killing_a_review_kills_its_commands() {
    let world = reviewing("").started();
    open(&world, &with_commands(&[HELD], ""));
    world.cordon(&["poll"]);
    until_it_says("held", || log_of(&world, "reproduce_1"));

    world.cordon(&["kill", "1"]);
    assert_eq!(world.job(1)["state"], "killed");
    world.until_clean();
}
