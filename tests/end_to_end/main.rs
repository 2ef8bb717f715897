//! Runs the built program against real git, real containers and a stand-in for GitHub.

mod api;
mod app;
mod attachments;
mod audit;
mod backup;
mod bounds;
mod capture;
mod careless;
mod causes;
mod colleague;
mod commands;
mod conformance;
mod console;
mod console_triage;
mod contents;
mod conventions;
mod databases;
mod defects;
mod demo;
mod details;
mod doctor;
mod doctor_checks;
mod faults;
mod gate;
mod gateway;
mod gitea;
mod github;
mod host;
mod hosts;
mod init;
mod inspection;
mod install;
mod intake;
mod investigate;
mod kubernetes;
mod layers;
mod local;
mod main_job;
mod manual;
mod microvm;
mod notices;
mod notify;
mod operating;
mod outages;
mod packages;
mod people;
mod posted;
mod projects;
mod proof;
mod proof_corpus;
mod providers;
mod publish;
mod queue;
mod races;
mod reload;
mod report;
mod restart;
mod retention;
mod retry;
mod review;
mod revise;
mod runtimes;
mod sandbox;
mod scripting;
mod second_opinion;
mod service;
mod services;
mod setup;
mod setup_cache;
mod speed;
mod stop_all;
mod tiers;
mod tools;
mod variables;
mod verify;
mod worker;

use std::io::{Write, stderr};

use cordon_testkit::World;

const CORDON: &str = env!("CARGO_BIN_EXE_cordon");

/// Sets up a world with `script` as its worker. The script can call `ok`, `fix` and `hold`, and
/// read `$title`.
fn world(script: &str) -> World {
    World::new(CORDON, script)
}

/// Returns a config line that sets `key`, such as `setup` or `verify`, to a shell script.
fn step_command(key: &str, script: &str) -> String {
    format!("\n{key} = ['sh', '-ec', {}]\n", serde_json::json!(script))
}

/// Returns whether the tests run as root, and otherwise reports that `what` is not tested. In CI
/// they must run as root.
fn as_root(what: &str) -> bool {
    let root = rustix::process::geteuid().is_root();
    if !root {
        assert!(
            std::env::var_os("CI").is_none(),
            "in CI the tests must run as root, to test {what}"
        );
        // The test runner would hide what `eprintln` prints.
        stderr()
            .write_all(
                format!("NOT TESTED, since the tests are not running as root: {what}\n").as_bytes(),
            )
            .unwrap();
    }
    root
}

fn text(value: &serde_json::Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not text"))
}
