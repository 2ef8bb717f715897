//! Compares the check that a reviewer changed nothing with `sha256sum` on the same files.

use std::time::Instant;

use cordon_testkit::{World, github::From};

use crate::{CORDON, compare, from_exit_to_gate};

/// Times both in a repository with this many files.
pub fn measure(files: usize) {
    let mut world = World::new(
        CORDON,
        r#"echo '{"status": "success", "verdict": "pass"}' >$CORDON_RESULT"#,
    );
    world.repo.fill(files);
    world.repos += "review = true";
    world.start();

    let pull = world
        .github
        .open_pull("maintainer", From::SameRepository, "");

    // The audit log gives the time of all of `inspecting`. Besides the check, that stage makes the
    // diff and syncs the plan to disk.
    let cordon = || {
        pull.push("echo more >>README.md");
        world.cordon(&["poll"]);
        let job = world.wait(world.jobs().len() as u64, "awaiting_approval");
        world.until_clean();
        from_exit_to_gate(&job)
    };

    let list = world.path("files");
    world
        .repo
        .sh(&format!("git ls-files -z >{}", list.display()));
    let sha256sum = || {
        let start = Instant::now();
        world.repo.sh(&format!(
            "xargs -0 sha256sum <{} >/dev/null",
            list.display()
        ));
        start.elapsed()
    };

    compare(&format!("Mutation check, {files} files"), cordon, sha256sum);
}
