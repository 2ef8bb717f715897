//! `cordon stop-all`.

use std::fs;

use cordon_testkit::{Terminal, World, assert_says, docker, github::Fault, until};
use rustix::process::Signal;
use serde_json::json;

use crate::{app::with_app, text, world};

fn running(world: &World) -> usize {
    docker(&[
        "ps",
        "--quiet",
        "--filter",
        &format!("label=cordon.installation={}", world.installation()),
    ])
    .lines()
    .count()
}

#[test]
fn it_kills_revokes_and_holds_across_a_restart_and_spares_other_installations() {
    let other = world("hold").started();
    let mut world = with_app("[ $title = Quick ] || hold; fix");
    other.until_held(other.request("Theirs"));
    world.start();

    world.github.inject("POST */pulls", 100, Fault::Hang);
    let plan = text(&world.approve(world.request("Quick"))["plan"]["digest"]).to_owned();
    until(|| !world.github.seen("POST */pulls").is_empty());
    [world.request("One"), world.request("Two")]
        .iter()
        .for_each(|&id| world.until_held(id));
    world.request("Queued");

    let report = world.json(&["stop-all"]);
    assert_eq!((running(&world), running(&other)), (0, 1));
    assert!(world.github.minted().iter().all(|minted| minted.revoked));
    assert_eq!(
        json!([
            report["jobs"],
            report["credentials"].as_array().unwrap().len()
        ]),
        json!([[1, 2, 3], 1])
    );
    assert_says!(
        report["credentials"],
        "the private key of the App 1234, in the file",
        "delete this one"
    );

    let seen = world.github.seen("*").len();
    world.restart();
    assert_says!(world.cordon(&["poll"]), "STOPPED");
    assert_says!(
        world.refused(&["approve", "1", "--plan", &plan]),
        "`cordon resume`"
    );
    assert_says!(world.job(4)["wait"], "all is stopped");
    assert_eq!(
        (world.github.seen("*").len(), world.job(4)["run"].as_u64()),
        (seen, Some(0))
    );

    world.cordon(&["resume"]);
    world.until_held(4);
    assert_eq!(
        json!([
            world.job(1)["state"],
            world.job(2)["state"],
            world.github.pulls().len()
        ]),
        json!(["killed", "killed", 0])
    );
    assert_says!(
        world.cordon(&["audit", "export"]),
        "stopped_all",
        "stop_lifted"
    );
}

#[test]
fn it_works_with_the_daemon_dead_and_its_config_broken() {
    let mut world = with_app("hold").started();
    world.until_held(world.request("Fix"));
    world.crash();
    assert_says!(
        world.cordon(&["stop-all"]),
        "done without it",
        "Workers dead: 1",
        "a token for acme/app (contents:read",
        "Suspend"
    );
    assert_eq!(running(&world), 0);

    world.start();
    until(|| world.job(1)["state"] == "killed");

    world.cordon(&["resume"]);
    world.until_held(world.request("Another"));
    world.crash();
    fs::write(
        world.path("config.toml"),
        "state_dir = 'state'\nhalf_typed = ",
    )
    .unwrap();
    assert_says!(
        world.try_cordon(&["stop-all"]).stdout,
        "credentials are not listed"
    );
    assert_eq!(running(&world), 0);
}

#[test]
fn it_works_with_the_daemon_hung() {
    let world = world("hold").started();
    world.until_held(world.request("Fix"));
    world.signal(Signal::STOP);
    assert_says!(
        world.cordon(&["stop-all"]),
        "done without it",
        "the GitHub token in the variable GITHUB_TOKEN",
        "/settings/tokens"
    );
    assert_eq!(running(&world), 0);

    world.signal(Signal::CONT);
    until(|| world.job(1)["state"] == "killed");
    assert_eq!(world.job(1)["run"], 1);
}

#[test]
fn the_console_has_a_guarded_key_for_it_and_shows_it_in_the_audit_view() {
    let world = world("hold").started();
    world.until_held(world.request("Fix"));
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("x kill");
    terminal.press("4", "started");
    terminal.press("!", "Type stop to confirm");
    terminal.paste("stop", true, "│stop");
    terminal.confirm("Stop", "Credentials that are still live");
    assert_eq!(running(&world), 0);

    terminal.press("Escape", "stopped all by");
    terminal.shows("STOPPED");
}
