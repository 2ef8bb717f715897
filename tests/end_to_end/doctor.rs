//! `cordon doctor`.

use cordon_testkit::{
    IMAGE, World, assert_says, docker,
    github::TOKEN,
    model::{KEY, Reply},
};
use serde_json::{Value, json};

use crate::{
    app::with_app,
    gateway::{presets::Image, with_model},
    text, world,
};

/// Runs `cordon doctor`. Returns a line with the name and standing of each check, the checks as
/// JSON, and the exit status.
fn examine(world: &World, arguments: &[&str]) -> (String, Value, i32) {
    world.write_config();
    let ran = world.try_cordon(&[&["doctor", "--json"], arguments].concat());
    let checks: Value = serde_json::from_str(&ran.stdout).unwrap();
    let each = checks
        .as_array()
        .unwrap()
        .iter()
        .inspect(|check| assert_eq!(check["remedy"].is_null(), check["standing"] == "ok"));

    // The disk's check is left out, since its result depends on the machine.
    let lines = each
        .filter(|check| check["check"] != "disk")
        .map(|check| format!("{}: {}\n", text(&check["check"]), text(&check["standing"])));
    (lines.collect(), checks, ran.status)
}

#[test]
fn a_sound_set_up_passes_with_what_was_observed_and_nothing_is_left() {
    let mut world = with_app("");
    world.sandbox += "\nnetwork = 'allowlist'";
    world.start();

    let (standings, checks, status) = examine(&world, &["--drill"]);
    let expected = "config: ok\naudit log: ok\nforge: ok\nengine and image: ok\nharness: ok\n\
        runtime isolation: warn\ndefault-deny egress: ok\nscoped file system: ok\n\
        no ambient credentials: ok\nseparation from the host: ok\ngates: ok\n\
        replayable log: ok\ndrill: stop-all: ok\ndrill: rebuild: ok\n";
    assert_eq!((&*standings, status), (expected, 0), "{checks:#}");
    assert_says!(
        checks,
        "no capabilities",
        "the proxy answered 403",
        "was not reached",
        "/workspace",
        "Branches made: 0",
        "free for"
    );
    assert_eq!(
        world.repo.sh(&format!(
            "ls {} | grep doctor || true",
            world.path("state").display()
        )),
        ""
    );
    assert!(
        world.github.minted()[1].revoked
            && world.github.pulls().is_empty()
            && world.json(&["status"])["stopped"] == false
    );
}

#[test]
fn each_failure_is_named_with_its_remedy() {
    let (mut world, server) = with_model("openai", "", "");
    let container = docker(&["create", &IMAGE]);
    let leaky = Image(docker(&[
        "commit",
        "--change",
        &format!("ENV LEFT_IN={TOKEN}"),
        &container,
    ]));
    docker(&["rm", "--volumes", &container]);
    world.repos += &format!(
        "worker.harness = 'codex'\nsandbox = {{ image = '{}', network = 'unrestricted' }}\n\
         auto_approve = ['fix']",
        leaky.0
    );
    world.github.state().repo("acme/app").archived = true;
    server.queue(Reply::json(401, json!({})));
    let (standings, checks, status) = examine(&world, &[]);

    for name in [
        "forge",
        "model",
        "harness",
        "default-deny egress",
        "no ambient credentials",
        "separation from the host",
    ] {
        assert_says!(standings, format!("{name}: fail"));
    }

    assert_says!(
        checks,
        "archived",
        "Correct `model.key`",
        "lacks: bash codex",
        "found: LEFT_IN",
        "`auto_approve` lets"
    );
    assert!(
        status == 1
            && !checks.to_string().contains(TOKEN)
            && server.requests()[0].head.contains(KEY)
    );
}

#[test]
fn another_name_that_the_models_server_does_not_list_is_a_warning() {
    let (world, server) = with_model("openai", "", "");
    server.queue(Reply::json(200, json!({})));
    server.queue(Reply::json(200, json!({ "data": [{ "id": "m" }] })));
    let (standings, checks, _) = examine(&world, &[]);
    assert_says!(standings, "model: warn");
    assert_says!(checks, "does not list small");
}

#[test]
fn what_keeps_the_probe_from_running_is_named() {
    let mut world = world("");
    for (sandbox, cause) in [
        (
            format!("image = 'sha256:{}'", "0".repeat(64)),
            "does not have the image",
        ),
        (
            "executor = 'host'\ntrust_host = true".into(),
            "workers run on the host",
        ),
        ("image = 'latest'".into(), "not pinned"),
    ] {
        world.sandbox = sandbox;
        world.write_config();
        let ran = world.try_cordon(&["doctor"]);
        assert_says!(ran.stdout, "FAIL", cause, "-> ");
        assert_eq!(ran.status, 1);
    }
}
