//! `cordon demo`.

use std::fs;

use cordon_testkit::{Ran, Terminal, World, assert_says, docker, until};

use crate::world;

fn with_own_temporary_directory() -> World {
    let mut world = world("");
    fs::create_dir(world.path("tmp")).unwrap();
    world.environment = vec![("TMPDIR".into(), world.path("tmp").display().to_string())];
    world
}

fn assert_no_files_left(world: &World) {
    assert_eq!(fs::read_dir(world.path("tmp")).unwrap().count(), 0);
}

#[test]
fn headless_publishes_a_proven_fix_and_holds_back_a_weakened_one() {
    let world = with_own_temporary_directory();
    let output = world.cordon(&["demo", "--headless"]);
    assert_says!(
        output,
        "scripted",
        "in /workspace",
        "I cannot write to .git",
        "has the branch cordon/job-1-",
        "PASS (",
        "FAIL (",
        "(mutation_violation)",
        "+echo \"$((total"
    );

    let (first, second) = output.split_once("A leading zero").unwrap();
    assert_says!(first, "Proof: proven.", "From failing to passing: discount");
    assert_says!(
        second,
        "! Proof: weakened.",
        "fail on the new code: refund",
        "skipped now: refund"
    );
    assert!(!second.contains("has the branch"), "{second}");
    assert_no_files_left(&world);
}

#[test]
fn with_no_engine_it_offers_the_host_and_never_falls_back() {
    let world = with_own_temporary_directory();
    let engine = format!("unix://{}", world.path("absent.sock").display());
    let demo = |arguments| Ran::of(world.command(arguments).env("DOCKER_HOST", &engine));
    let refused = demo(&["demo", "--headless"]);
    assert_eq!((refused.status, refused.stdout.as_str()), (1, ""));
    assert_says!(
        refused.stderr,
        "cannot reach a container engine",
        "cordon demo --host"
    );
    assert_says!(
        demo(&["demo", "--headless", "--host"]).stdout,
        "UNCONFINED",
        "Proof: proven.",
        "Proof: weakened.",
        "has the branch"
    );
    assert_no_files_left(&world);
}

#[test]
fn the_console_opens_with_work_waiting_and_all_is_removed_after_a_hang_up() {
    let world = with_own_temporary_directory();
    let terminal = Terminal::open(
        &world,
        &format!("export TMPDIR={}; cordon demo", world.path("tmp").display()),
    );
    terminal.shows("4 for you  slots 1/3");
    for text in [
        "proven: a change",
        "weakened: a change",
        "! mutation violation",
        "! question",
    ] {
        terminal.shows(text);
    }
    terminal.press("2", "FAIL");

    let state = fs::read_dir(world.path("tmp"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
        .join("state/db/cordon.db");
    let database = rusqlite::Connection::open(state).unwrap();
    let installation: String = database
        .query_row("SELECT id FROM installation", [], |row| row.get(0))
        .unwrap();
    drop(database);
    let container = format!("cordon-{installation}-1-1-agent");
    let image = docker(&["inspect", "--format", "{{.Image}}", &container]);

    // The terminal closes, as it does when an SSH session drops.
    drop(terminal);
    until(|| {
        Ran::of(std::process::Command::new("docker").args(["image", "inspect", &image])).status != 0
    });
    assert_eq!(
        docker(&[
            "ps",
            "--all",
            "--quiet",
            "--filter",
            &format!("label=cordon.installation={installation}")
        ]),
        ""
    );
    assert_no_files_left(&world);
}
