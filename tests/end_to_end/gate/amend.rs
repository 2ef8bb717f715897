//! `amend`, which drops files and applies patches.

use std::fs;

use cordon_proto::v1::AmendRequest;
use cordon_testkit::{World, assert_says};

use super::{assert_cannot_approve, description, digest, paths};
use crate::{step_command, text, world};

const STRAY: &str = "mkdir notes; echo a >notes/a; echo b >notes/b; fix";

fn new_file(path: &str, line: &str) -> String {
    format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n")
}

fn patch_file(world: &World, patch: &str) -> String {
    let file = world.path("amendment.patch");
    fs::write(&file, patch).unwrap();
    file.display().to_string()
}

#[test]
fn a_dropped_directory_gives_a_plan_that_is_checked_again_and_says_what_changed() {
    let mut world = world(STRAY);
    world.repos += &step_command("verify", "ls");
    world.start();
    let old = world.wait(world.request("Fix"), "awaiting_approval");

    assert_says!(
        world.cordon(&["amend", "1", "--drop", "./notes/", "--wait"]),
        "has a new plan"
    );
    let new = world.job(1);
    assert_eq!(paths(&new), ["README.md"]);
    assert_eq!(new["run"], 1);
    assert_eq!(
        world.cordon(&["logs", "1", "--step", "verify"]),
        "README.md"
    );
    assert_cannot_approve(&world, &old);

    let note = "An operator dropped the changes to `notes/a`, `notes/b`.";
    assert_says!(description(&new), note, "it passed");
    assert_says!(world.cordon(&["audit", "replay", "1", "--json"]), note);

    // The digits that `show` and the console print are enough.
    world.cordon(&["approve", "1", "--plan", &digest(&new)[..12], "--wait"]);
    let commit = text(&new["plan"]["actions"][0]["commit"]);
    assert_eq!(
        world
            .repo
            .sh(&format!("git ls-tree -r --name-only {commit}")),
        "README.md"
    );
}

#[test]
fn a_patch_applies_also_from_windows_and_one_that_does_not_changes_nothing() {
    let world = world(STRAY).started();
    let old = world.wait(world.request("Fix"), "awaiting_approval");

    let wrong = "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-absent\n+a\n";
    let wrong = patch_file(&world, &(new_file("b", "b") + wrong));
    for (arguments, cause) in [
        (
            &["--drop", "notes", "--patch", &wrong][..],
            "does not apply",
        ),
        (&["--drop", "note"], "changes nothing at"),
        (&["--drop", "notes", "--drop", "README.md"], "leave nothing"),
        (&["--patch", "absent.patch"], "cannot read the patch"),
        (
            &["--drop", "notes", "--plan", "0123456789ab"],
            "not its current plan",
        ),
    ] {
        assert_says!(world.refused(&[&["amend", "1"], arguments].concat()), cause);
        assert_eq!(digest(&world.job(1)), digest(&old));
    }

    let saved = format!("\u{feff}{}", new_file("b", "added").replace('\n', "\r\n"));
    world.cordon(&["amend", "1", "--patch", &patch_file(&world, &saved)]);
    assert!(
        world
            .cordon(&["diff", "1"])
            .contains("+++ b/b\n@@ -0,0 +1 @@\n+added\n")
    );
    assert_says!(description(&world.job(1)), "An operator changed `b`.");
    assert_cannot_approve(&world, &old);
}

#[test]
fn an_amendment_that_adds_a_secret_or_touches_a_protected_path_is_stopped_like_a_workers() {
    let mut world = world("fix");
    world.repos += "auto_approve = []\nverify = ['ls']";
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");

    let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    for (path, line, reason) in [
        ("key", token.as_str(), "secret_found"),
        ("CODEOWNERS", "* @me", "protected_path"),
    ] {
        let patch = patch_file(&world, &new_file(path, line));
        world.cordon(&["amend", "1", "--patch", &patch, "--wait"]);
        let job = world.wait(1, "needs_attention");
        assert_eq!(job["reason"], reason);
        assert_says!(
            world.refused(&["approve", "1", "--plan", digest(&job)]),
            "--override"
        );
        assert!(!world.cordon(&["diff", "1"]).contains(&token));

        // Dropping the cause takes the alarm with it.
        world.cordon(&["amend", "1", "--drop", path, "--wait"]);
        assert_eq!(paths(&world.wait(1, "awaiting_approval")), ["README.md"]);
    }
}

#[test]
fn an_amendment_that_fails_the_checks_needs_attention() {
    let mut world = world("echo a >needed; fix");
    world.repos += &step_command("verify", "test -e needed");
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");

    world.cordon(&["amend", "1", "--drop", "needed"]);
    let job = world.wait(1, "needs_attention");
    assert_eq!(job["reason"], "verify_failed");
    assert_says!(description(&job), "it failed");
}

#[test]
fn one_hunk_of_a_renamed_file_is_dropped_and_the_rest_stays() {
    let world = world("sed 's/^2$/two/; s/^39$/nine/' 'a list' >'the list'; rm 'a list'; ok");
    world.repo.commit("seq 40 >'a list'");
    let world = world.started();
    let old = world.wait(world.request("Fix"), "awaiting_approval");

    drop_hunk(&world, world.cordon(&["diff", "1"]).find("+two"));

    let diff = world.cordon(&["diff", "1"]);
    assert_says!(diff, "rename to the list", "+nine");
    assert!(!diff.contains("two"), "{diff}");
    assert_says!(description(&world.job(1)), "dropped a hunk of `the list`");
    assert_cannot_approve(&world, &old);
}

#[test]
fn of_two_hunks_that_read_the_same_the_chosen_one_is_dropped() {
    let world = world("(seq 100 139; sed 's/^5$/five/' list) >new; mv new list; ok");
    world.repo.commit("(seq 50 69; seq 30; seq 30) >list");
    let world = world.started();
    world.wait(world.request("Fix"), "awaiting_approval");

    drop_hunk(&world, world.cordon(&["diff", "1"]).rfind("+five"));
    let commit = world.publish(1);
    let found = format!("git show {commit}:list | grep -n five");
    assert_eq!(world.repo.sh(&found), "65:five");
}

fn drop_hunk(world: &cordon_testkit::World, offset: Option<usize>) {
    let request = AmendRequest {
        job: 1,
        drop_hunk_at: offset.map(|at| at as u64),
        ..Default::default()
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut client = cordon_proto::connect(&world.socket()).await.unwrap();
        client.amend(request).await.unwrap();
    });
}
