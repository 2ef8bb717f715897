//! What is cleared with age, and what never is.

use std::fs;

use cordon_testkit::{Clock, assert_says, until};

use crate::world;

#[test]
fn gc_clears_what_is_old_and_settled_and_a_dry_run_only_says_so() {
    let mut world = world("echo working; [ $title = Path ] && echo a >CODEOWNERS; fix");
    let clock = Clock::of(&mut world);
    world
        .github
        .add_repo("acme/other")
        .commit("echo a >README.md");
    world.repos += "[[repo]]\nname = 'acme/other'";
    world.start();

    world.wait(
        world.request_in("acme/other", "Discarded"),
        "awaiting_approval",
    );
    world.cordon(&["discard", "1"]);
    world.wait(world.request("Waits"), "awaiting_approval");
    world.wait(world.request("Path"), "needs_attention");
    until(|| world.containers().is_empty());
    clock.shift_by_days(29);
    assert_says!(world.cordon(&["gc"]), "Nothing is older");

    clock.shift_by_days(31);
    let listed = world.cordon(&["gc", "--dry-run"]);
    assert_says!(
        listed,
        "the logs and plans of job 1",
        "the mirror acme+other.git",
        "would free"
    );
    assert_eq!(
        (listed.lines().count(), world.log(1)),
        (3, "working\n".into())
    );
    assert_eq!(world.json(&["gc"])["count"], 2);

    for command in ["logs", "diff"] {
        assert_says!(world.refused(&[command, "1"]), "`retention` has cleared");
    }
    assert!(!world.path("state/mirrors/acme+other.git").exists());
    assert_says!(
        world.cordon(&["audit", "replay", "1"]),
        "discarded",
        "expired"
    );

    world.cordon(&["audit", "verify"]);
    assert_says!(world.cordon(&["browse", "3"]), "CODEOWNERS");
    assert_eq!(world.log(2), "working\n");

    world.publish(2);
    assert_says!(
        world.refused(&["retry", "1", "--continue"]),
        "no changes to go on from"
    );

    world.cordon(&["retry", "1"]);
    world.publish(1);
}

#[test]
fn the_daemon_clears_by_itself() {
    let mut world = world("fix").started();
    world.publish(world.request("Fix"));
    world.top += "\nretention = '1s'";
    world.reload();
    until(|| {
        ["logs", "plans", "mirrors"].iter().all(|part| {
            fs::read_dir(world.path("state").join(part))
                .unwrap()
                .count()
                == 0
        })
    });
}
