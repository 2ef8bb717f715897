//! `diff` on a job that is still running.

use std::fs;

use cordon_testkit::{assert_says, github::TOKEN};

use super::paths;
use crate::world;

#[test]
fn a_preview_shows_the_changes_so_far_and_leaves_the_run_alone() {
    let encoded: String = TOKEN.bytes().map(|byte| format!("\\{byte:o}")).collect();
    let script = format!(
        "echo so far >>README.md; rm gone; touch same; mkdir -p a/b build; echo deep >a/b/c
         echo x >build/out; printf '{encoded}' >key; hold; rm key; ok"
    );
    let world = world(&script);
    world
        .repo
        .commit("echo build >.gitignore; echo a >gone; echo a >same");
    let world = world.started();
    world.until_held(world.request("Fix"));

    let preview = world.cordon(&["diff", "1"]);
    assert!(preview.starts_with("Preview: "), "{preview}");
    assert_says!(preview, "+so far", "deleted file", "+deep", "+++ b/key");
    for absent in ["build/out", "same", TOKEN] {
        assert!(!preview.contains(absent), "{preview}");
    }
    assert_eq!(world.json(&["diff", "1"])["preview"], true);
    assert!(world.job(1)["plan"].is_null());
    let refusal = world.refused(&["diff", "1", "--since-last"]);
    assert_says!(refusal, "Leave out --since-last");

    world.release(1, 1);
    let job = world.wait(1, "awaiting_approval");
    assert_eq!(paths(&job), ["README.md", "a/b/c", "gone"]);
    assert!(!world.cordon(&["diff", "1"]).contains("Preview"));
}

#[test]
fn a_worker_that_keeps_swapping_paths_gets_no_file_of_the_host_into_a_preview() {
    let mut world = world("");
    let outside = world.path("outside");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("f"), "of the host").unwrap();

    let outside = outside.display();
    world.script = format!(
        "mkfifo .gitattributes pipe; git init -q nested; echo mine >kept; echo holding
         mkdir real; echo own >real/f; ln -s {outside} link
         while :; do mv real d; mv d real; mv -T link d; mv -T d link; done"
    );
    world.start();
    world.until_held(world.request("Fix"));

    for _ in 0..20 {
        let preview = world.cordon(&["diff", "1"]);
        assert_says!(preview, "+mine");
        assert!(!preview.contains("of the host"), "{preview}");
    }
}
