//! A waiting change follows a base that has changed, with no new run.

use super::*;

#[test]
fn no_pull_request_goes_to_a_former_default_branch() {
    for change in ["git switch -qc main", "git branch -m main"] {
        let world = waiting("");
        let commit = push_of(&world.job(1))["commit"].clone();
        world.repo.sh(change);
        world.repo.commit("echo a >a");

        world.approve(1);
        let job = world.wait(1, "needs_attention");
        assert_says!(job["detail"], "base branch is now main", "cordon replan 1");
        world.approve_anyway(1);
        assert_eq!(world.wait(1, "needs_attention")["reason"], "stale");
        assert_eq!(world.github.writes(), [""; 0]);

        world.cordon(&["replan", "1"]);
        assert_eq!(world.publish(1), commit);
        assert_eq!(world.github.pull(2).get().base, "main");
    }
}

#[test]
fn a_change_for_a_new_default_branch_brings_no_commit_of_the_old_one() {
    let world = world("fix");
    world.repo.sh("git branch main");
    world.repo.commit("echo unreleased >unreleased");
    let world = start_and_fix(world);

    world.repo.sh("git switch -q main");
    let tip = world.repo.commit("git mv README.md GUIDE.md");
    let job = after_poll(&world, 1, "awaiting_approval");
    assert_says!(job["cautions"], "base branch is now main");

    world.cordon(&["replan", "1"]);
    let commit = world.publish(1);
    let found = world.repo.sh(&format!(
        "git rev-parse {commit}^; git ls-tree --name-only {commit}; git show {commit}:GUIDE.md"
    ));
    assert_eq!(found, format!("{tip}\nGUIDE.md\nhello\nfixed"));
    assert_eq!(world.job(1)["run"], 1);
}

#[test]
fn a_push_behind_a_changed_workflow_is_moved_and_checked_again_with_no_new_run() {
    let world = waiting_as_an_app(&step_command(
        "verify",
        "ls; grep fixed README.md; cat .git/packed-refs",
    ));
    let tip = world
        .repo
        .commit(&format!("{CHANGE_A_WORKFLOW}; touch newcomer"));
    world.repo.sh("git tag v2.0");
    let old = world.approve(1);
    assert_says!(
        world.wait(1, "needs_attention")["detail"],
        "without `workflows` permission",
        "cordon replan 1"
    );

    world.cordon(&["replan", "1"]);
    let job = world.wait(1, "awaiting_approval");
    assert_says!(
        world.cordon(&["logs", "1", "--step", "verify"]),
        "newcomer",
        "v2.0"
    );
    assert_says!(job["cautions"], "moved the change");
    assert_says!(world.cordon(&["diff", "1"]), "+fixed");
    let old_approval = ["approve", "1", "--plan", text(&old["plan"]["digest"])];
    assert_says!(world.refused(&old_approval), "not its current plan");

    let commit = world.publish(1);
    assert_eq!(world.repo.sh(&format!("git rev-parse {commit}^")), tip);
    assert_eq!(world.job(1)["run"], 1);
    assert_eq!(
        world.github.pull(2).get().body.matches("it passed").count(),
        1
    );
    world.until_clean();
    world.cordon(&["audit", "verify"]);
}

#[test]
fn a_moved_change_that_fails_its_checks_says_so_and_can_be_continued() {
    let world = waiting(&step_command(
        "verify",
        "! grep -q fixed README.md || [ ! -e strict ]",
    ));
    let tip = world
        .repo
        .commit(&format!("{CHANGE_A_WORKFLOW}; touch strict"));
    let job = after_poll(&world, 1, "awaiting_approval");
    assert_says!(job["cautions"], "A workflow has changed on trunk");

    world.cordon(&["replan", "1"]);
    let job = world.wait(1, "needs_attention");
    assert_eq!(
        json!([job["reason"], job["run"], job["sha"]]),
        json!(["verify_failed", 1, tip])
    );
    assert_says!(job["detail"], "It passes on the base commit");
    let body = text(&job["plan"]["actions"][1]["body"]);
    assert!(
        body.contains("it failed") && !body.contains("it passed"),
        "{body}"
    );

    // The next run must not take back what the new base brought.
    world.cordon(&["retry", "1", "--continue"]);
    let files = world.wait(1, "needs_attention")["files"].clone();
    assert_eq!(files.as_array().unwrap().len(), 1, "{files}");
}

#[test]
fn a_moved_change_is_inspected_where_it_lands() {
    let world = waiting("protected_paths = ['guarded.md']");
    world
        .repo
        .commit(&format!("{CHANGE_A_WORKFLOW}; git mv README.md guarded.md"));
    world.cordon(&["replan", "1"]);
    assert_eq!(world.job(1)["reason"], "protected_path");
}

#[test]
fn a_change_that_cannot_be_moved_keeps_its_plan() {
    let world = waiting("");
    let plan = world.job(1)["plan"].clone();

    world
        .repo
        .commit(&format!("{CHANGE_A_WORKFLOW}; echo theirs >>README.md"));
    assert_says!(
        world.refused(&["replan", "1"]),
        "conflicts with today's trunk: README.md"
    );
    world.repo.commit("printf 'hello\\nfixed\\n' >README.md");
    assert_says!(
        world.refused(&["replan", "1"]),
        "has the change of job 1 already"
    );
    assert_eq!(world.job(1)["plan"], plan);
}

#[test]
fn checks_of_a_moved_change_outlast_a_crash_and_a_kill_gives_back_the_old_plan() {
    let verify = "[ ! -e slow ] || { echo checking; sleep 600; }";
    let mut world = waiting(&step_command("verify", verify));
    let before = world.job(1);
    world
        .repo
        .commit(&format!("{CHANGE_A_WORKFLOW}; touch slow"));

    world.cordon(&["replan", "1"]);
    until_it_says("checking", || {
        world.try_cordon(&["logs", "1", "--step", "verify"]).stdout
    });
    world.crash();
    world.start();
    assert_eq!(world.job(1)["state"], "inspecting");

    world.cordon(&["kill", "1"]);
    let after = world.wait(1, "awaiting_approval");
    for field in ["plan", "sha", "run", "verification"] {
        assert_eq!(after[field], before[field], "{field}");
    }
    world.until_clean();
}
