//! Compares `cordon rebase`, with no checks, with `git fetch` and `git rebase`.

use cordon_testkit::{Repo, World};

use crate::{CORDON, compare, poll_to_pull_request::bare_clone, timed};

/// Times both in a repository with this many files.
pub fn measure(files: usize) {
    let world = World::new(CORDON, "fix");
    world.repo.fill(files);
    let world = world.started();
    let job = world.wait(world.request("Fix"), "awaiting_approval");
    let branch = job["branch"].as_str().unwrap();
    world.until_clean();

    let add_worktree = format!("git worktree add -q -b fix ../checkout {branch}");
    bare_clone(&world, "clone.git").sh(&add_worktree);
    let checkout = Repo {
        path: world.path("checkout"),
    };
    checkout.commit("echo fixed >>README.md");

    let move_the_base = || world.repo.commit("echo more >>CHANGES");
    let cordon = || {
        let base = move_the_base();
        let time = timed(|| drop(world.cordon(&["rebase", "1"])));
        assert_eq!(world.wait(1, "awaiting_approval")["sha"], base);
        time
    };
    let script = format!("git fetch -q origin {branch}; git rebase -q FETCH_HEAD");
    let git = || {
        let base = move_the_base();
        let time = timed(|| drop(checkout.sh(&script)));
        assert_eq!(checkout.sh("git rev-parse HEAD^"), base);
        time
    };
    compare(&format!("Rebase, {files} files"), cordon, git);
}
