//! The command line, from a script and at a terminal.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use cordon_testkit::{Ran, Terminal, assert_says, github::Fault, run, until};
use serde_json::Value;

use crate::{text, world};

#[test]
fn an_issue_stands_for_its_job_unless_that_is_ambiguous() {
    let world = world("echo working; [ $CORDON_KIND = fix ] && fix || ok").started();
    world.request("Fix");
    world.request("Like acme/app#1 but other");
    let job = world.json(&["wait", "ACME/app#1"]);
    assert_eq!(
        (job["id"].as_u64(), text(&job["state"])),
        (Some(1), "awaiting_approval")
    );
    assert_eq!(
        world.cordon(&["logs", "https://github.test/acme/app/issues/1"]),
        "working"
    );
    assert_says!(world.cordon(&["audit", "replay", "acme/app#1"]), "planned");
    assert_says!(
        world.refused(&["show", "acme/app#9"]),
        "has no job",
        "cordon why acme/app#9"
    );
    assert_eq!(world.try_cordon(&["show", "#1"]).status, 2);

    world
        .github
        .issue("acme/app", 1)
        .label_as("maintainer", "cordon:investigate");
    world.cordon(&["poll"]);
    world.wait(3, "awaiting_approval");
    assert_says!(
        world.refused(&["discard", "acme/app#1"]),
        "3 (investigate), 1 (fix)"
    );

    world.cordon(&["discard", "3"]);
    world.cordon(&[
        "approve",
        "acme/app#1",
        "--plan",
        text(&job["plan"]["digest"]),
    ]);
    assert_eq!(world.cordon(&["wait", "1"]), "Job 1 is done.");
}

#[test]
fn wait_fails_for_a_job_that_did_or_that_takes_too_long_and_events_resume_from_a_cursor() {
    let mut world = world("hold; exit 3");
    world.worker += "\nattempts = 1";
    world.start();

    world.until_held(world.request("Fix"));
    assert_says!(
        world.refused(&["wait", "1", "--timeout", "100ms"]),
        "still under way"
    );

    let mut events = world
        .command(&["events", "--json", "--after", "1"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    world.release(1, 1);
    assert_says!(
        world.refused(&["wait", "1"]),
        "is failed: the worker exited with status 3"
    );

    let mut lines = BufReader::new(events.stdout.as_mut().unwrap())
        .lines()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap())
        .zip(2..);
    let (last, cursor) = lines
        .find(|(event, _)| event["entry"]["state"] == "failed")
        .unwrap();
    assert_eq!(
        (last["cursor"].as_u64(), text(&last["job"]["title"])),
        (Some(cursor), "Fix")
    );

    world.stop();
    assert_says!(
        String::from_utf8_lossy(&events.wait_with_output().unwrap().stderr),
        format!("--after {cursor}")
    );
}

#[test]
fn a_table_fits_its_terminal_and_only_a_terminal_gets_colour() {
    let world = world("fix").started();
    world.wait(world.request(&"long ".repeat(40)), "awaiting_approval");
    assert!(!world.cordon(&["show", "1"]).contains('\x1b'));

    let terminal = Terminal::open(&world, "cordon jobs; echo end; read line; cordon show 1");
    assert_eq!(terminal.shows("…\nend").lines().nth(2), Some("end"));
    terminal.press("Enter", "ended with 0");
    until(|| terminal.received().contains("\x1b[33m!"));
}

#[test]
fn config_show_prints_the_policy_with_its_overrides_and_needs_no_secret() {
    let mut world = world("fix");
    world.environment.clear();
    world.repos += "worker.attempts = 7\n[[repo]]\nname = 'acme/other'";
    world.write_config();
    assert_says!(
        world.json(&["config", "show", "acme/app"])[0]["policy"]["worker"],
        "7 attempts"
    );
    assert_says!(
        world.cordon(&["config", "show"]),
        "acme/other",
        "3 attempts",
        "max_change_size     10.0 MiB"
    );
    assert_says!(
        world.refused(&["config", "show", "nope"]),
        "It has: acme/app, acme/other"
    );
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let world = world("seq 100000; fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    for command in [
        "--help",
        "jobs",
        "jobs --json",
        "show 1",
        "logs 1",
        "diff 1",
        "status",
        "metrics",
        "audit export",
        "events --after 0",
        "config schema",
        "config show",
        "completions bash",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Ran::of(
            world
                .command(&command.split(' ').collect::<Vec<_>>())
                .stdout(writer),
        );
        assert_eq!((ran.status, &*ran.stderr), (0, ""), "{command}");
    }
}

#[test]
fn a_first_clone_shows_in_status_and_as_a_bar_on_a_terminal_only() {
    let mut world = world("fix").started();
    world
        .github
        .open_issue("acme/app", "maintainer", "Fix", "")
        .label("maintainer");
    world.github.inject("GET /git/*", 1, Fault::Hang);
    let piped = world
        .command(&["poll"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let terminal = Terminal::open(&world, "cordon poll");
    terminal.shows("Cloning acme/app [");

    assert_says!(world.cordon(&["status"]), "cloning: connecting 0%");
    world.stop();
    assert!(
        !String::from_utf8_lossy(&piped.wait_with_output().unwrap().stderr).contains("Cloning")
    );

    world.start();
    assert_eq!(world.json(&["status"])["repos"][0]["cloning"], Value::Null);
}

#[test]
fn a_clients_config_needs_only_a_socket() {
    let world = world("fix").started();
    std::fs::write(world.path("laptop.toml"), "socket = '~/state/cordon.sock'").unwrap();
    assert_says!(
        run(&mut world.shell("cordon --config laptop.toml status")),
        "acme/app"
    );
}
