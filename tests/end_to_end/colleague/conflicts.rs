//! A pull request of Cordon's whose base has moved.

use cordon_testkit::{Terminal, World, assert_says};
use serde_json::{Value, json};

use super::{digest, opened, writes};
use crate::{
    review::{after_poll, states},
    step_command, text,
};

const KEEP_BOTH: &str = r"sed -i '/^[<=>]\{7\}/d' README.md; ok 'Kept both.'";

fn conflicts(world: &World) -> Value {
    world.cordon(&["poll"]);
    world.jobs()[0]["pull_request"]["conflicts"].clone()
}

fn ask(world: &World) {
    world
        .github
        .pull(2)
        .issue
        .comment("admin", "/cordon rebase");
}

fn in_the_head(world: &World, script: &str) -> String {
    world.repo.sh(&format!(
        "head={}; {script}",
        world.github.pull(2).get().sha
    ))
}

#[test]
fn with_no_conflict_no_agent_runs_and_the_checks_judge_the_whole_pull_request_again() {
    let verify = step_command("verify", "ls; grep fixed README.md");
    let world = opened(
        "echo the agent ran; fix",
        &format!("revise_rounds = 1{verify}"),
    );
    let theirs = world.github.pull(2).push("echo mine >mine");
    let base = world.repo.commit("mkdir .github; echo a >.github/newer");
    assert_eq!(conflicts(&world), false);

    ask(&world);
    let job = after_poll(&world, 2, "awaiting_approval");
    assert_eq!(
        json!([job["files"], job["triage"]["files"]]),
        json!([[], 0])
    );
    assert!(!job["runs"][0]["steps"].to_string().contains("agent"));
    assert_says!(job["cautions"], "This merges trunk");
    assert_says!(world.cordon(&["logs", "2", "--step", "verify"]), "mine");
    assert_eq!(job["verification"]["fails_on_base"], true);

    world.publish(2);
    let commit = in_the_head(&world, "git log -1 --format='%P %s' $head");
    assert_says!(
        commit,
        format!("{theirs} {base} Merge trunk into cordon/issue-1")
    );
    assert_says!(
        world.github.pull(2).our_comments()[0],
        "no conflict",
        "No agent ran"
    );

    // A merge uses up no round, and there is nothing to merge a second time.
    ask(&world);
    world.github.pull(2).issue.comment("admin", "/cordon more");
    world.cordon(&["poll"]);
    after_poll(&world, 3, "awaiting_approval");
    assert_says!(world.github.pull(2).our_comments()[1], "is up to date");
    world.until_clean();
}

#[test]
fn a_conflict_is_noticed_and_the_gate_shows_only_how_the_agent_resolved_it() {
    let setup = step_command("setup", "! grep '^<<<<<<<' README.md");
    let world = opened(KEEP_BOTH, &format!("status_comments = true{setup}"));
    world
        .repo
        .commit("echo theirs >>README.md; echo a >CODEOWNERS");
    assert_eq!(conflicts(&world), true);
    assert_says!(world.cordon(&["jobs"]), "done (conflicts)");
    assert_eq!(conflicts(&world), true);
    assert_eq!(world.github.pull(2).our_comments().len(), 1);

    ask(&world);
    let job = after_poll(&world, 2, "awaiting_approval");
    assert_says!(
        world.log(2),
        "bringing a pull request up to date",
        "README.md\n<<<END"
    );
    assert_says!(job["cautions"], "resolve conflicts in: README.md");
    let diff = world.cordon(&["diff", "2"]);
    assert_says!(diff, "-<<<<<<<", "\n theirs\n", "\n fixed\n");
    assert!(!diff.contains("CODEOWNERS"), "{diff}");

    let dropped = world.refused(&["amend", "2", "--drop", "README.md"]);
    assert_says!(dropped, "conflict markers");
    world.cordon(&["edit", "2", "--message", "Merge it"]);
    world.publish(2);
    let files = in_the_head(&world, "git show $head:README.md $head:CODEOWNERS");
    assert_eq!(files, "hello\ntheirs\nfixed\na");
    assert_eq!(
        in_the_head(&world, "git rev-list --count $head..trunk"),
        "0"
    );
    assert_eq!(conflicts(&world), false);
}

#[test]
fn markers_are_never_published_and_what_the_agent_adds_is_inspected() {
    let sneaks = format!("[ -e once ] || {{ ok; exit; }}\necho a >CODEOWNERS; {KEEP_BOTH}");
    let world = opened(&sneaks, "auto_approve = ['revise']");
    world.repo.commit("echo theirs >>README.md");
    ask(&world);
    assert_says!(
        after_poll(&world, 2, "failed")["detail"],
        "conflict markers"
    );

    world.repo.commit("touch once");
    world.cordon(&["retry", "2"]);
    assert_eq!(world.wait(2, "needs_attention")["reason"], "protected_path");
}

#[test]
fn a_conflict_may_be_resolved_wholly_in_favour_of_the_pull_request() {
    let world = opened(
        "git show HEAD:README.md >README.md; ok",
        "auto_approve = ['revise']",
    );
    let base = world.repo.commit("echo theirs >>README.md");
    ask(&world);
    assert_eq!(after_poll(&world, 2, "done")["outcome"], "published");
    assert_eq!(in_the_head(&world, "git rev-parse $head^2"), base);
}

#[test]
fn a_merge_that_fails_the_checks_goes_to_the_agent() {
    let verify = step_command(
        "verify",
        "! grep -q fixed README.md || ! ls renamed || ls mended",
    );
    let world = opened("touch mended; ok", &verify);
    let base = world.repo.commit("touch renamed");
    ask(&world);

    let job = after_poll(&world, 2, "awaiting_approval");
    assert_eq!(
        json!([job["run"], job["files"][0]["path"]]),
        json!([2, "mended"])
    );
    world.publish(2);
    assert_eq!(in_the_head(&world, "git rev-parse $head^2"), base);
}

#[test]
fn a_persons_push_while_the_merge_waits_is_never_overwritten() {
    let world = opened("", "");
    let base = world.repo.commit("touch newer");
    ask(&world);
    let old = after_poll(&world, 2, "awaiting_approval");

    let theirs = world.github.pull(2).push("touch mine");
    world.cordon(&["approve", "2", "--plan", digest(&old)]);
    assert_eq!(world.wait(2, "needs_attention")["reason"], "stale");
    assert_eq!(world.github.pull(2).get().sha, theirs);

    world.cordon(&["rebase", "2"]);
    assert_eq!(world.job(2)["files"], json!([]));
    world.publish(2);
    let parents = in_the_head(&world, "git log -1 --format=%P $head");
    assert_eq!(parents, format!("{theirs} {base}"));
}

#[test]
fn an_operator_asks_with_a_command_or_with_a_key() {
    let world = opened(KEEP_BOTH, "");
    assert_says!(world.refused(&["rebase", "1"]), "#2", "is up to date");

    world.repo.commit("touch newer");
    let job = world.json(&["rebase", "1", "--wait"]);
    assert_eq!(
        (text(&job["kind"]), writes(&job)),
        ("revise", vec!["push", "comment"])
    );
    assert_says!(world.refused(&["rebase", "1"]), "job 2 has it in hand");
    assert_eq!(states(&world), ["done", "awaiting_approval"]);
    world.publish(2);

    world.repo.commit("echo theirs >>README.md");
    world.cordon(&["poll"]);
    let console = Terminal::open(&world, "cordon");
    console.shows("pull request #2 conflicts with its base");
    console.press("B", "merges the base");
    console.confirm("Rebase", "Job 3 brings");
    world.publish(3);
    world.cordon(&["poll"]);
    console.shows("Watching");
}

#[test]
fn a_review_that_requests_changes_can_ask_for_it_too() {
    let world = opened("", "");
    world.repo.commit("touch newer");
    let pull = world.github.pull(2);
    pull.review("admin", "CHANGES_REQUESTED", "/cordon rebase");

    let job = after_poll(&world, 2, "awaiting_approval");
    assert_says!(job["plan"].to_string(), "There was no conflict.");
}
