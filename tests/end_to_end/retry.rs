//! A retry that keeps the work.

use cordon_testkit::{Terminal, assert_says, until};
use serde_json::json;

use crate::world;

const ASKS: &str = "
if grep -q 'Make it blue' $CORDON_PROMPT; then
    grep -c 'Which colour' $CORDON_PROMPT; grep -o 'changes of an earlier attempt' $CORDON_PROMPT; \
        echo blue >>colour; ok
else
    echo begun >colour; rm README.md; \
        echo '{\"status\": \"question\", \"summary\": \"Which colour?\"}' >$CORDON_RESULT
fi";

#[test]
fn an_answered_question_goes_on_from_the_work_or_starts_clean() {
    let world = world(ASKS).started();
    let base = world.wait(world.request("Paint"), "needs_attention")["sha"].clone();
    let today = world.repo.commit("echo a >a");
    let terminal = Terminal::open(&world, "cordon");
    terminal.shows("question: Which colour?");
    terminal.press("Enter", "c continue");
    terminal.press("c", "[> Cancel <]");
    terminal.paste("Make it blue", true, "Make it blue");
    terminal.confirm("Continue", "queued again");
    assert_eq!(world.wait(1, "awaiting_approval")["sha"], base);
    assert_says!(world.log(1), "1\nchanges of an earlier attempt");
    assert_says!(world.cordon(&["diff", "1"]), "+begun\n+blue", "-hello");

    world.cordon(&["retry", "1"]);
    assert_eq!(world.wait(1, "awaiting_approval")["sha"], json!(today));
    assert!(!world.cordon(&["diff", "1"]).contains("begun"));
    assert_says!(
        world.refused(&["diff", "1", "--since-last"]),
        "no earlier attempt"
    );
}

#[test]
fn a_failed_job_keeps_its_last_changes_even_if_the_next_worker_adds_none() {
    let mut world = world("[ -e half ] && ok && exit; echo a >half; exit 1");
    world.worker += "\nattempts = 1";
    world.start();

    world.wait(world.request("Fix"), "failed");
    until(|| !world.path("state/work/1-1").exists());
    world.cordon(&["retry", "1", "--continue"]);
    let commit = world.publish(1);
    assert_eq!(
        world
            .repo
            .sh(&format!("git diff --name-only trunk {commit}")),
        "half"
    );
}
