//! `rebase`, which moves a change onto today's base.

use cordon_testkit::{assert_says, until};
use serde_json::json;

use super::{assert_cannot_approve, description, digest, paths};
use crate::{review::after_poll, step_command, text, world};

#[test]
fn a_change_moves_with_no_run_and_is_checked_on_its_new_base() {
    let mut world = world("fix");
    world.repos += &step_command("verify", "ls");
    world.start();
    let old = world.wait(world.request("Fix"), "awaiting_approval");
    assert_says!(world.refused(&["rebase", "1"]), "on today's trunk already");

    let today = world.repo.commit("echo a >newer");
    world.cordon(&["rebase", "1", "--wait"]);
    let new = world.job(1);
    assert_eq!(
        json!([new["state"], new["sha"], new["run"]]),
        json!(["awaiting_approval", today, 1])
    );
    assert_says!(world.cordon(&["logs", "1", "--step", "verify"]), "newer");
    assert_says!(description(&new), "An operator moved it onto a newer base");
    assert_cannot_approve(&world, &old);

    let commit = world.publish(1);
    assert_eq!(world.repo.sh(&format!("git rev-parse {commit}^")), today);
}

#[test]
fn a_conflict_changes_nothing_until_the_agent_is_asked_to_resolve_it() {
    // The worker's first try at the conflict leaves the markers in.
    let script = "cat $CORDON_PROMPT README.md
        grep -q '<<<<<<<' README.md || { echo a >own; fix; exit; }
        ! grep -q 'left git.s conflict markers' $CORDON_PROMPT || sed -i '/^[<=>]/d' README.md; ok";
    let world = world(script).started();
    let old = world.wait(world.request("Fix"), "awaiting_approval");

    let today = world.repo.commit("echo theirs >>README.md");
    assert_says!(
        world.refused(&["rebase", "1"]),
        "conflicts with today's trunk: README.md",
        "cordon rebase 1 --resolve"
    );
    assert_eq!(digest(&world.job(1)), digest(&old));

    world.cordon(&["rebase", "1", "--resolve"]);
    until(|| world.job(1)["run"] == 3);
    let new = world.wait(1, "awaiting_approval");
    assert_eq!(new["sha"], today);
    assert_says!(
        world.log(1),
        "Your task is to resolve conflicts",
        "theirs\n=======\nfixed"
    );
    assert_says!(world.cordon(&["diff", "1"]), " theirs\n+fixed", "+++ b/own");
    assert_cannot_approve(&world, &old);
}

#[test]
fn a_revision_moves_onto_a_persons_commit_and_its_comment_can_be_edited() {
    let world = world("fix").started();
    world.publish(world.request("Fix"));
    let pull = world.github.pull(2);
    pull.review("maintainer", "CHANGES_REQUESTED", "Again");
    after_poll(&world, 2, "awaiting_approval");

    let theirs = pull.push("echo mine >mine");
    world.cordon(&["rebase", "2"]);
    assert_says!(description(&world.job(2)), "An operator moved it");

    world.cordon(&["edit", "2", "--body", "Done as asked."]);
    let comment = world.job(2)["plan"]["actions"][1]["body"].clone();
    assert!(
        text(&comment).starts_with("Done as asked.\n\nAn operator moved it"),
        "{comment}"
    );

    let commit = world.publish(2);
    assert_eq!(world.repo.sh(&format!("git rev-parse {commit}^")), theirs);
}

#[test]
fn markers_never_reach_the_gate_and_a_setup_that_fails_on_them_costs_no_run() {
    let mut world = world("fix");
    world.worker += "\nattempts = 2";
    world.repos += &step_command("setup", "! grep -q ======= README.md");
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
    world.repo.commit("echo theirs >>README.md");

    world.cordon(&["rebase", "1", "--resolve"]);
    world.wait(1, "failed");
    world.cordon(&["retry", "1", "--continue"]);
    world.wait(1, "failed");
    assert_says!(world.refused(&["propose", "1"]), "conflict markers");

    let by_hand = ["sed", "-i", "/^[<=>]/d", "README.md"];
    world.cordon(&[&["shell", "1", "--amend", "--"][..], &by_hand].concat());
    world.wait(1, "awaiting_approval");
    assert_says!(world.cordon(&["diff", "1"]), " theirs\n+fixed");
}

#[test]
fn to_continue_from_older_work_undoes_no_commit_of_a_person() {
    let script = "[ $CORDON_KIND = fix ] && { fix; exit; }
        [ -e half ] && { ok; exit; }
        [ -e mine ] || { echo half >half; hold; }; exit 1";
    let mut world = world(script);
    world.worker += "\nattempts = 2";
    world.start();
    world.publish(world.request("Fix"));
    let pull = world.github.pull(2);
    pull.review("maintainer", "CHANGES_REQUESTED", "Again");
    after_poll(&world, 2, "running");

    world.until_held(2);
    pull.push("echo mine >mine");
    world.release(2, 1);
    world.wait(2, "failed");

    world.cordon(&["retry", "2", "--continue"]);
    until(|| !world.job(2)["plan"].is_null());
    assert_eq!(paths(&world.job(2)), ["half"]);
}
