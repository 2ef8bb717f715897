//! Tests changing the config with no restart.

use std::fs;

use cordon_testkit::{assert_says, github::TOKEN, until, until_it_says};
use rustix::process::Signal;

use crate::{app::with_app, world};

#[test]
fn a_run_goes_on_and_its_result_meets_the_new_policy() {
    let mut world = world("hold; fix").started();
    world.until_held(world.request("Fix"));
    world
        .github
        .add_repo("acme/other")
        .commit("echo a >README.md");
    world.top += "\nworkers = 5\nnotify = ['sh', '-c', 'cat >>told']";
    world.repos += "protected_paths = ['README.md']\n[[repo]]\nname = 'acme/other'";
    world.write_config();
    world.signal(Signal::HUP);
    until_it_says("of 5 slots", || world.cordon(&["status"]));
    world.until_held(world.request_in("acme/other", "Fix"));
    world.release(1, 1);
    let job = world.wait(1, "needs_attention");

    assert_eq!(
        (job["run"].as_u64(), world.log(1)),
        (Some(1), "holding\n".into())
    );

    until_it_says("protected_path", || {
        fs::read_to_string(world.path("told")).unwrap_or_default()
    });
    assert_says!(world.cordon(&["audit", "export"]), "config_reloaded");
}

#[test]
fn a_bad_config_is_refused_and_the_old_one_stays() {
    let mut world = world("fix").started();
    let good = world.top.clone();
    for (line, cause) in [
        ("wrokers = 5", "Did you mean `workers`?"),
        ("viewers = ['0']", "cannot change while the daemon runs"),
    ] {
        world.top = format!("{good}\n{line}");
        world.write_config();
        assert_says!(world.refused(&["reload"]), cause, "keeps the config");
        assert_says!(world.cordon(&["status"]), "the config was refused", cause);
    }

    world.publish(world.request("Fix"));
    world.top = good;
    world.reload();
    assert!(!world.cordon(&["status"]).contains('!'));
}

#[test]
fn the_old_configs_tokens_are_revoked_and_its_secrets_stay_masked() {
    let mut world = with_app("echo was-a-secret-once; fix");
    fs::write(world.path("key"), "was-a-secret-once").unwrap();
    let plain = world.repos.clone();
    world.repos +=
        "[model]\napi = 'openai'\nurl = 'http://127.0.0.1:1'\nname = 'unused'\nkey.file = 'key'";
    world.start();

    fs::write(world.path("token"), TOKEN).unwrap();
    world.repos = plain;
    world.forge = "token.file = 'token'".into();
    world.reload();
    until(|| world.github.minted().iter().all(|minted| minted.revoked));
    world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(world.log(1), "***-*-******-****\n");
}
