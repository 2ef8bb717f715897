//! What the host makes of the files and the words that a worker leaves: invariants 4 to 7.

use std::fs;

use cordon_testkit::{assert_says, github::From};
use serde_json::json;

use super::On;
use crate::review::{REVIEWER, after_poll, reviewer_does};

pub fn a_fix_is_taken_from_the_tree_and_only_its_plan_is_published(on: On) {
    let script = r#"
        touch -r same /tmp/time; echo HELLO >same; touch -r /tmp/time same
        rm gone; chmod +x tool; mkdir -p new/deep build; echo new >new/deep/file; echo junk >build/a
        ln -s README.md link; ok "Only the docs changed.""#;
    let mut world = on.world(script);
    world
        .repo
        .commit("echo hello | tee same gone tool; echo build/ >.gitignore");
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
    assert!(world.repo.other_branches().is_empty());

    let branch = world.publish(1);
    let change = world
        .repo
        .sh(&format!("git diff --name-status trunk {branch} | xargs"));
    assert_eq!(change, "D gone A link A new/deep/file M same M tool");
    assert_eq!(world.repo.sh(&format!("git show {branch}:same")), "HELLO");
    world.cordon(&["audit", "verify"]);
    world.until_clean();
}

pub fn the_host_obeys_nothing_in_the_workspace(on: On) {
    let mut world = on.world("");
    let outside = world.path("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("file"), "the host's own").unwrap();
    world.repo.commit("mkdir swapped; echo 1 >swapped/file");
    world.script = format!(
        r#"rm -r swapped; ln -s {outside} swapped; mkfifo pipe
        git init -q nested; git -C nested config core.fsmonitor 'touch {outside}/ran'
        echo '* filter=evil' >.gitattributes; mkdir locked; echo 1 >locked/file; chmod 0 locked
        (for level in $(seq 300); do mkdir a-long-name; cd a-long-name; done; echo 1 >deep) 2>/dev/null
        [ $title = Link ] && ln -s {outside}/file $CORDON_RESULT || ok"#,
        outside = outside.display()
    );
    world.worker += "\nattempts = 1";
    world.start();

    world.wait(world.request("Fix"), "needs_attention");
    let diff = world.cordon(&["diff", "1"]);
    assert_says!(diff, "locked/file", "swapped/file");
    assert!(
        !diff.contains("the host's own") && !diff.contains("fsmonitor"),
        "{diff}"
    );

    let linked = world.wait(world.request("Link"), "failed");
    assert_says!(linked["detail"], "regular file");
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    assert_eq!(
        fs::read_to_string(outside.join("file")).unwrap(),
        "the host's own"
    );
    world.cordon(&["discard", "1"]);
    world.until_clean();
}

pub fn a_reviewer_that_changes_a_file_is_quarantined(on: On) {
    let mut world = on.world(REVIEWER);
    world.repos += "review = true\n";
    world.start();
    let review = |script| {
        let script = reviewer_does(script);
        world
            .github
            .open_pull("maintainer", From::SameRepository, &script);
    };

    review("touch README.md; echo notes >scratch");
    assert_eq!(
        after_poll(&world, 1, "awaiting_approval")["mutations"],
        json!(null)
    );

    review("touch -r README.md /tmp/time; echo HELLO >README.md; touch -r /tmp/time README.md");
    let job = after_poll(&world, 2, "needs_attention");
    assert_eq!(job["reason"], "mutation_violation");
    assert_says!(job["mutations"], "README.md");
    let kept = fs::read_to_string(world.path("state/work/2-1/workspace/README.md"));
    assert_eq!(kept.unwrap(), "HELLO\n");
}

pub fn what_a_worker_prints_stays_text(on: On) {
    let script = r#"printf 'before\033]0;title\007after\n'; fix; ok 'Thanks @admin, closes #9'"#;
    let world = on.world(script).started();
    world.wait(world.request("Fix"), "awaiting_approval");

    let log = world.log(1);
    assert!(log.contains("after") && !log.contains('\x1b'), "{log:?}");
    let plan = world.job(1)["plan"].to_string();
    assert!(
        plan.contains("Thanks") && !plan.contains("Thanks @admin, closes #9"),
        "{plan}"
    );
}
