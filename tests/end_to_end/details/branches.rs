//! A clash of branch names costs no finished run.

use super::*;

#[test]
fn a_branch_named_cordon_is_left_alone_and_the_pull_request_is_still_cordons_own() {
    let world = world("fix");
    let theirs = world.repo.sh("git branch cordon; git rev-parse cordon");
    let world = start_and_fix(world);

    assert_says!(world.refused(&["replan", "1"]), "the plan that it has");
    edit_message(&world, 1, "Better words");
    let commit = world.publish(1);
    let head = world.github.pull(2).get().head;
    assert_eq!(head, format!("cordon-issue-1-{commit:.10}"));

    revise(&world);
    let revision = world.publish(2);
    assert_eq!(world.repo.sh(&format!("git rev-parse {head}")), revision);
    assert_eq!(world.repo.sh("git rev-parse cordon"), theirs);
}

#[test]
fn a_local_repository_gets_a_free_name_and_may_have_any_branch_checked_out() {
    let (mut world, repo) = with_local("fix");
    world.repos += "branch_prefix = 'bots/cordon/'";
    repo.sh("git branch bots/cordon");
    let world = world.started();

    world.cordon(&["submit", "mine", "Fix"]);
    world.wait(1, "awaiting_approval");
    repo.sh("git switch -qc elsewhere");
    let commit = world.publish(1);
    let branch = format!("bots/cordon-job-1-{commit:.10}");
    assert_eq!(repo.sh(&format!("git rev-parse {branch}")), commit);
}

#[test]
fn a_clash_that_appears_at_the_gate_is_told_and_needs_a_new_approval() {
    let world = waiting("");
    let first = world.job(1);
    let wanted = text(&push_of(&first)["branch"]);

    world.repo.sh(&format!("git branch {wanted}/mine"));
    let job = after_poll(&world, 1, "awaiting_approval");
    assert_says!(job["cautions"], "/mine is in the way", "cordon replan 1");
    assert_says!(world.cordon(&["show", "1"]), "  cordon replan 1");

    world.cordon(&["replan", "1"]);
    assert_eq!(push_of(&world.job(1))["branch"], format!("{wanted}-2"));
    let old_approval = ["approve", "1", "--plan", text(&first["plan"]["digest"])];
    assert_says!(world.refused(&old_approval), "not its current plan");

    // No poll sees this one before the push.
    world.repo.sh(&format!("git branch {wanted}-2"));
    world.approve(1);
    assert_says!(
        world.wait(1, "needs_attention")["detail"],
        "cordon replan 1"
    );

    world.cordon(&["replan", "1"]);
    world.publish(1);
    assert_eq!(world.github.pull(2).get().head, format!("{wanted}-3"));
    let theirs = world.repo.sh(&format!("git rev-parse {wanted}-2"));
    assert_eq!(theirs, first["sha"]);
    assert_eq!(world.job(1)["run"], 1);
}
