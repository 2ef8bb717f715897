//! `doctor --checks`, which tries a repository's own commands before any paid run.

use cordon_testkit::{World, assert_says};
use serde_json::{Value, json};

use crate::{
    gateway::proxy::server,
    services::{ASK, runs, service},
    step_command, text, world,
};

/// Returns whether the doctor succeeded, and its results about the checks.
fn checks(world: &World) -> (bool, Vec<Value>) {
    world.write_config();
    let ran = world.try_cordon(&["doctor", "--checks", "--json"]);
    assert_says!(ran.stderr, "acme/app: checks: checkout ...");

    let mut results: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    results.retain(|result| text(&result["check"]).starts_with("checks"));
    (ran.status == 0, results)
}

fn standings(results: &[Value]) -> Value {
    let pairs = results
        .iter()
        .map(|it| json!([it["check"], it["standing"]]));
    pairs.collect()
}

#[test]
fn it_runs_setup_the_services_and_verify_on_the_base_and_no_worker() {
    let mut world = world("echo ran >$CORDON_RESULT; exit 1");
    world.repos += &step_command("setup", "[ -z $CORDON_MODEL_URL ]; cp README.md installed");
    world.repos += &step_command("verify", &format!("{ASK}grep hello installed; ask true"));
    world.repos += "setup_cache = ['README.md', 'Carg.lock']";
    world.repos += &service("db", "");

    let (succeeded, results) = checks(&world);
    assert!(succeeded);
    assert_eq!(
        standings(&results),
        json!([
            ["checks: checkout", "warn"],
            ["checks: setup", "ok"],
            ["checks: setup from cache", "ok"],
            ["checks: services", "ok"],
            ["checks: verify", "ok"],
        ])
    );
    assert_says!(results[0]["remedy"], "No file matches Carg.lock");
    assert_says!(results[1]["observed"], "passed in ", "left 6 B to cache");
    assert_says!(results[3]["observed"], "ready in ", "db");

    assert!(world.repo.other_branches().is_empty());
    assert!(!world.path("state").exists());
    assert!(!world.cordon(&["doctor"]).contains("checks:"));
}

#[test]
fn a_denied_host_comes_with_the_line_that_allows_it() {
    let (port, heard) = server();
    let mut world = world("fix");
    world.repos += &step_command(
        "setup",
        &format!("no_proxy= wget -O- http://localhost:{port}/"),
    );
    let line = "setup_allow = ['@pypi']";
    world.repos += line;

    // The host is first not listed, and then not public.
    for _ in 0..2 {
        let (succeeded, results) = checks(&world);
        assert!(!succeeded);
        assert_says!(
            results[1]["observed"],
            &format!("localhost:{port}"),
            "| wget: "
        );
        assert_eq!(heard.try_iter().count(), 0);

        let (_, advised) = text(&results[1]["remedy"])
            .split_once("[[repo]]: ")
            .unwrap();
        assert!(
            advised.starts_with(r#"setup_allow = ["@pypi", "#),
            "{advised}"
        );
        let kept = world.repos.find("setup_allow").unwrap();
        world.repos.replace_range(kept.., advised);
    }
    assert!(checks(&world).0);
}

#[test]
fn a_broken_service_or_verify_fails_with_its_output() {
    let mut world = world("fix");
    world.repos += &step_command("verify", "echo 2 tests failed; exit 4");
    let repos = world.repos.clone();

    let (succeeded, results) = checks(&world);
    assert!(!succeeded);
    assert_says!(
        text(&results[1]["observed"]),
        "exited with status 4\n| 2 tests failed"
    );
    assert_says!(results[1]["remedy"], "no network");

    world.repos = repos + &service("db", &runs("echo no password; exit 1"));
    let (_, results) = checks(&world);
    assert_eq!(standings(&results)[1], json!(["checks: services", "fail"]));
    assert_says!(
        results[1]["observed"],
        "`db` exited with status 1",
        "no password"
    );
}

#[test]
fn without_the_flag_a_verify_that_the_image_cannot_start_still_fails() {
    let mut world = world("fix");
    world.repos += "verify = ['pytest']";
    world.write_config();
    assert_says!(world.try_cordon(&["doctor"]).stdout, "FAIL", "pytest");
}
