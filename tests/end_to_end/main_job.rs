//! From a label to a closed issue.

use std::{fs, process::Command};

use cordon_testkit::{
    Ran, World, assert_says,
    github::{GitHub, TOKEN},
};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{CORDON, as_root, text, world};

fn label_to_closed_issue(world: World) {
    let world = world.started();
    let base = world.repo.sh("git rev-parse trunk");
    let id = world.request("The greeting is wrong");
    let job = world.wait(id, "awaiting_approval");
    assert_eq!(
        [&job["kind"], &job["number"], &job["sha"], &job["verdict"]],
        [&json!("fix"), &json!(1), &json!(base), &json!(null)]
    );
    assert_says!(job["cautions"], "starts the repository's CI");
    assert_says!(world.cordon(&["diff", "1"]), "+fixed");
    assert_eq!(
        world.github.writes(),
        [""; 0],
        "nothing is written before approval"
    );

    // Publishing needs no workspace.
    world.until_clean();

    let commit = world.publish(id);
    let pulls = world.github.pulls();
    let issue = world.github.issue("acme/app", 1).get();
    let planned = &job["plan"]["actions"];
    assert_eq!(world.repo.other_branches(), [pulls[0].head.as_str()]);
    assert_eq!(
        world
            .repo
            .sh(&format!("git rev-parse {0} {0}^ trunk", pulls[0].head)),
        format!("{commit}\n{base}\n{base}")
    );
    assert_eq!(
        world.repo.sh(&format!(
            "git show -s --format=%B {commit}; git show {commit}:README.md"
        )),
        "Fix it\n\nhello\nfixed"
    );
    assert_eq!(
        [&*pulls[0].base, &pulls[0].title, &pulls[0].body],
        ["trunk", "Fix it", text(&planned[1]["body"])]
    );
    assert_eq!(
        issue.comments[0].body,
        text(&planned[2]["body"]).replace("{pull_request}", "2")
    );
    assert!(issue.closed);
    assert_eq!(world.github.writes().len(), 4);
    assert_eq!(world.job(id)["outcome"], "published");
    assert_says!(
        world.cordon(&["show", "1"]),
        "https://github.test/acme/app/pull/2"
    );
}

#[test]
fn with_a_root_daemon() {
    if as_root("a daemon that is root") {
        label_to_closed_issue(world("fix"));
    }
}

#[test]
fn with_an_ordinary_users_daemon() {
    label_to_closed_issue(world("fix").as_ordinary_user());
}

#[test]
fn on_enterprise_server() {
    label_to_closed_issue(World::with_github(CORDON, "fix", GitHub::start("/api/v3")));
}

#[test]
fn auto_approve_needs_no_person_and_on_merge_leaves_the_issue_open() {
    let mut world = world("fix");
    world.repos += "auto_approve = ['fix']\nclose_issue = 'on-merge'";
    world.start();

    world.wait(world.request("Fix"), "done");
    assert!(world.github.pulls()[0].body.starts_with("Closes #1."));
    assert!(!world.github.issue("acme/app", 1).get().closed);
}

#[test]
fn the_token_is_in_no_sandbox_argument_file_or_log() {
    let mut world =
        world("env; cat /proc/*/cmdline /proc/self/environ /cordon/* .git/config; hold; fix");
    let real = world.repo.sh("command -v git");
    let spy = format!(
        "#!/bin/sh\necho \"$@\" >>{}\nexec {real} \"$@\"\n",
        world.path("arguments").display()
    );
    fs::create_dir(world.path("bin")).unwrap();
    fs::write(world.path("spy"), spy).unwrap();
    world.repo.sh(&format!(
        "install {} {}",
        world.path("spy").display(),
        world.path("bin/git").display()
    ));
    world.environment.push((
        "PATH".into(),
        format!(
            "{}:{}",
            world.path("bin").display(),
            std::env::var("PATH").unwrap()
        ),
    ));
    world.start();

    let id = world.request("Fix");
    world.until_held(id);
    fs::write(
        world.path("container"),
        cordon_testkit::docker(&["inspect", &world.containers()[0]]),
    )
    .unwrap();

    let basic = world
        .repo
        .sh(&format!("printf x-access-token:{TOKEN} | base64 -w0"));
    let search = || {
        let found = Ran::of(
            Command::new("grep")
                .args(["-rlF", "-D", "skip", "-e", TOKEN, "-e", &basic])
                .arg(world.path("")),
        );
        assert_eq!(found.stdout, "");
    };
    search();
    world.release(id, 1);
    world.publish(id);
    search();

    assert_says!(
        fs::read_to_string(world.path("arguments")).unwrap(),
        "fetch ",
        "push ",
        "/git/acme/app.git"
    );
}

#[test]
fn every_state_has_its_entry_in_an_unbroken_chain() {
    let world = world("fix").started();
    world.publish(world.request("Fix"));
    let database = world.database();
    let mut query = database
        .prepare("SELECT entry, hash FROM audit ORDER BY seq")
        .unwrap();
    let mut previous = String::new();
    let mut states = Vec::new();
    for row in query
        .query_map([], |row| <(String, String)>::try_from(row))
        .unwrap()
    {
        let (entry, hash) = row.unwrap();
        assert_eq!(
            hash,
            format!("{:x}", Sha256::digest(format!("{previous}\n{entry}")))
        );

        let entry: serde_json::Value = serde_json::from_str(&entry).unwrap();
        assert_eq!(
            entry["event"] == "approved",
            text(&entry["actor"]).contains("uid ")
        );

        states.extend(entry["state"].as_str().map(String::from));
        previous = hash;
    }

    states.dedup();
    assert_eq!(
        states,
        [
            "queued",
            "preparing",
            "running",
            "inspecting",
            "awaiting_approval",
            "publishing",
            "done"
        ]
    );

    for change in [
        "UPDATE audit SET entry = ''",
        "DELETE FROM audit",
        "UPDATE plans SET plan = ''",
    ] {
        assert!(database.execute(change, []).is_err(), "{change}");
    }
}

#[test]
fn a_state_does_not_change_without_its_audit_entry() {
    let world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    world
        .database()
        .execute_batch(
            "CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'full'); END",
        )
        .unwrap();
    assert_says!(world.refused(&["discard", "1"]), "the database failed");
    assert_eq!(world.job(1)["state"], "awaiting_approval");
}
