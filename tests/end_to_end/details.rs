//! A finished run is never lost to a detail.

use std::process::Command;

use cordon_testkit::{
    World, assert_says,
    github::{APP, Fault, From},
    run, until, until_it_says,
};
use serde_json::{Value, json};

use crate::{
    local::with_local,
    review::{REVIEWER, after_poll},
    step_command, text, world,
};

const SIGN_OFF: &str = "sign_off = true\nauthor = 'Ada <ada@example.invalid>'\n";
const CHANGE_A_WORKFLOW: &str = "mkdir -p .github/workflows; echo x >>.github/workflows/ci.yml";

/// Starts a world with these settings for its repository, in which job 1 awaits approval.
fn waiting(settings: &str) -> World {
    let mut world = world("fix");
    world.repos += settings;
    start_and_fix(world)
}

/// Does what `waiting` does, for a daemon that acts as an App, which cannot change workflows.
fn waiting_as_an_app(settings: &str) -> World {
    let mut world = world("fix");
    world.github.install_app(&world.path("app.pem"));
    world.forge += &format!("\napp = {{ id = {APP}, private_key = {{ file = 'app.pem' }} }}");
    world.environment.clear();
    world.repos += settings;
    world.repo.commit(CHANGE_A_WORKFLOW);
    start_and_fix(world)
}

fn start_and_fix(world: World) -> World {
    let world = world.started();
    world.wait(world.request("Fix"), "awaiting_approval");
    world
}

fn push_of(job: &Value) -> &Value {
    &job["plan"]["actions"][0]
}

fn edit_message(world: &World, id: u64, message: &str) {
    let job = world.job(id);
    let digest = text(&job["plan"]["digest"]);
    world.cordon(&[
        "edit",
        &id.to_string(),
        "--plan",
        digest,
        "--message",
        message,
    ]);
}

/// Has a maintainer ask for a revision of pull request 2, and waits for job 2 to plan it.
fn revise(world: &World) {
    let pull = world.github.pull(2);
    pull.issue.comment("maintainer", "/cordon more");
    after_poll(world, 2, "awaiting_approval");
}

fn refuse(world: &World, pattern: &str, status: u16, message: &str) {
    let fault = Fault::status(status, message);
    world.github.inject(pattern, usize::MAX, fault);
}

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

#[test]
fn a_locked_issue_costs_only_the_comment_and_the_job_says_so() {
    let world = waiting("");
    refuse(&world, "POST */comments", 403, "The issue is locked");
    world.publish(1);

    assert!(world.github.issue("acme/app", 1).get().closed);
    assert_says!(
        world.cordon(&["show", "1"]),
        "skipped the comment on #1",
        "is locked"
    );
    let job = world.job(1);
    assert_says!(job["detail"], "skipped the comment on #1");
    assert_says!(job["published"], "no comment on #1", "closed #1");
    assert_says!(
        world.cordon(&["audit", "export"]),
        "write_skipped",
        "is locked"
    );

    revise(&world);
    world.publish(2);
    assert_says!(world.job(2)["detail"], "skipped the comment on #2");
}

#[test]
fn a_pull_request_is_opened_although_all_else_is_refused() {
    let world = waiting("draft = true\nlabels = ['a', 'b']\nreviewers = ['admin']");
    let no_drafts = Fault::status(422, "Draft pull requests are not supported");
    world.github.inject("POST */pulls", 1, no_drafts);
    refuse(&world, "POST */labels", 403, "No labels");
    refuse(
        &world,
        "POST */requested_reviewers",
        422,
        "Not a collaborator",
    );
    refuse(&world, "PATCH */issues/1", 403, "No closing");
    world.publish(1);

    assert!(!world.github.pull(2).get().draft);
    assert_says!(
        world.job(1)["detail"],
        "the draft option",
        "are not supported",
        "the labels",
        "the reviewers",
        "the closing of #1"
    );

    // Cordon did not close the issue, so it does not reopen the issue that a person closed.
    world.github.clear_faults();
    for number in [1, 2] {
        let issue = world.github.issue("acme/app", number);
        issue.change(|issue| issue.closed = true);
    }
    world.cordon(&["poll"]);
    world.cordon(&["poll"]);
    assert!(world.github.issue("acme/app", 1).get().closed);
}

#[test]
fn one_refused_reviewer_or_label_costs_no_other() {
    let world = waiting("labels = ['bad', 'good']\nreviewers = ['acme/core', 'gone', 'admin']");
    // The first request has every name, and each further request has one.
    let refusal = || Fault::status(422, "Not that one");
    world.github.inject("POST */labels", 2, refusal());
    world
        .github
        .inject("POST */requested_reviewers", 3, refusal());
    world.publish(1);

    let pull = world.github.pull(2);
    assert_eq!(pull.issue.get().labels, ["good"]);
    assert_eq!(pull.get().reviewers["reviewers"], json!(["admin"]));
    assert_says!(
        world.job(1)["detail"],
        "the labels bad (",
        "the reviewers acme/core, gone ("
    );
}

#[test]
fn a_rate_limit_or_an_outage_skips_nothing() {
    let world = waiting("draft = true\nlabels = ['bot']");
    let limit = Fault::Answer(403, vec![("retry-after", "1".into())], json!({}));
    world
        .github
        .inject("POST */pulls", 1, Fault::status(503, "Down"));
    world.github.inject("POST */labels", 1, limit);
    world
        .github
        .inject("PATCH */issues/1", 1, Fault::status(408, "Timeout"));
    world.publish(1);

    let pull = world.github.pull(2);
    assert!(pull.get().draft && world.github.issue("acme/app", 1).get().closed);
    assert_eq!(pull.issue.get().labels, ["bot"]);
    assert_eq!(world.job(1)["detail"], Value::Null);
}

#[test]
fn an_issue_that_is_deleted_while_its_comment_is_in_doubt_does_not_hold_the_job() {
    let mut world = waiting("");
    let comments = "POST */comments";
    world.github.inject(comments, 1, Fault::Hang);
    world.approve(1);
    until(|| !world.github.seen(comments).is_empty());

    let issue = world.github.issue("acme/app", 1);
    issue.change(|issue| issue.gone = Some(410));
    world.crash();
    world.start();
    assert_says!(world.wait(1, "done")["detail"], "skipped the comment on #1");
}

#[test]
fn a_review_needs_its_comment_and_goes_on_without_its_status() {
    let mut world = world(REVIEWER);
    world.repos += "review = true";
    let world = world.started();
    let pull = world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    world.cordon(&["poll"]);

    let locked = Fault::status(403, "Locked");
    world.github.inject("POST */comments", 1, locked);
    refuse(&world, "POST */statuses/*", 403, "No statuses");
    world.approve(1);
    assert_eq!(
        world.wait(1, "needs_attention")["reason"],
        "publish_refused"
    );

    world.approve_anyway(1);
    assert_says!(
        world.wait(1, "done")["detail"],
        "skipped the status cordon/review"
    );
    assert_eq!(pull.our_comments().len(), 1);
}

#[test]
fn a_failing_status_is_not_skipped_where_a_pass_would_stand() {
    let script = format!(
        "{REVIEWER}\nhold; [ ! -e $output/fail ] || judge fail \"$(finding blocking Bad a 1)\""
    );
    let mut world = world(&script);
    world.repos += "review = true";
    let world = world.started();
    let pull = world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    world.cordon(&["poll"]);
    world.until_held(1);
    world.release(1, 1);
    world.approve(1);
    world.wait(1, "done");

    pull.issue.comment("maintainer", "/cordon review");
    world.cordon(&["poll"]);
    world.until_held(2);
    std::fs::write(world.path("state/work/2-1/output/fail"), "").unwrap();
    world.release(2, 1);
    refuse(&world, "POST */statuses/*", 403, "No statuses");
    world.approve(2);
    assert_says!(world.wait(2, "needs_attention")["detail"], "No statuses");
}

#[test]
fn an_investigation_whose_comment_is_refused_is_not_done() {
    let world = world("ok Found").started();
    let issue = world
        .github
        .open_issue("acme/app", "maintainer", "Why?", "Please.");
    issue.label_as("maintainer", "cordon:investigate");
    world.cordon(&["poll"]);

    refuse(&world, "POST */comments", 403, "Locked");
    world.approve(1);
    assert_eq!(
        world.wait(1, "needs_attention")["reason"],
        "publish_refused"
    );
}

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

/// Returns the `Signed-off-by` trailers of a commit, as git itself reads them.
fn signers(world: &World, commit: &str) -> String {
    let format = "%(trailers:key=Signed-off-by,valueonly)";
    world
        .repo
        .sh(&format!("git log -1 --format='{format}' {commit}"))
}

#[test]
fn the_author_signs_off_a_fix_and_its_revisions_and_the_worker_cannot() {
    let result = r#"{"status":"success","commit_message":"Fix\n\nSigned-off-by: Eve <e@x.test>"}"#;
    let script = format!("echo fixed >>README.md; printf %s '{result}' >$CORDON_RESULT");
    let mut world = world(&script);
    world.repos += SIGN_OFF;
    let world = start_and_fix(world);

    let commit = world.publish(1);
    assert_eq!(signers(&world, &commit), "Ada <ada@example.invalid>");
    let message = world.repo.sh(&format!("git log -1 --format=%B {commit}"));
    assert_eq!(push_of(&world.job(1))["message"], message);

    revise(&world);
    edit_message(&world, 2, "Other words");
    let revision = world.publish(2);
    assert_eq!(signers(&world, &revision), "Ada <ada@example.invalid>");
}

#[test]
fn a_sign_off_follows_the_config_through_edits_and_is_covered_by_the_signature() {
    let mut world = waiting("");
    let message = |world: &World| text(&push_of(&world.job(1))["message"]).to_owned();
    let replan_with = |world: &mut World, settings: &str| {
        world.repos = format!("[[repo]]\nname = 'acme/app'\n{settings}");
        world.reload();
        world.cordon(&["replan", "1"]);
    };

    replan_with(&mut world, SIGN_OFF);
    let signed_off = "Fix it\n\nSigned-off-by: Ada <ada@example.invalid>";
    assert_eq!(message(&world), signed_off);
    assert_says!(world.refused(&["replan", "1"]), "the plan that it has");

    edit_message(
        &world,
        1,
        &format!("{signed_off}\nSigned-off-by: Op <op@example.invalid>"),
    );
    replan_with(&mut world, "");
    assert_eq!(
        message(&world),
        "Fix it\n\nSigned-off-by: Op <op@example.invalid>"
    );

    let key = world.path("key");
    run(Command::new("ssh-keygen")
        .args(["-q", "-t", "ed25519", "-N", "", "-f"])
        .arg(&key));
    let signing = "committer = 'Bo <bo@example.invalid>'\nsigning_key = { file = 'key' }";
    replan_with(&mut world, &format!("{SIGN_OFF}{signing}"));
    let commit = world.publish(1);
    assert_eq!(
        signers(&world, &commit),
        "Op <op@example.invalid>\nAda <ada@example.invalid>"
    );
    world.repo.sh(&format!(
        "echo \"bo@example.invalid $(cat {}.pub)\" >.git/signers
         git -c gpg.ssh.allowedSignersFile=.git/signers verify-commit {commit}",
        key.display()
    ));
}
