//! What keeps Cordon quick on a slow network and in a large repository. Nothing here is timed.

mod history;
mod isolation;
mod questions;
mod spares;

use std::process::{Child, Stdio};

use cordon_testkit::{World, github::Fault, until};

/// A `cordon poll` that may not return, since a repository hangs.
struct Polling(Child);

impl Polling {
    fn start(world: &World) -> Self {
        let mut poll = world.command(&["poll"]);
        Self(poll.stdout(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Polling {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn hang(world: &World, pattern: &str) {
    world.github.inject(pattern, usize::MAX, Fault::Hang);
}

fn label_an_issue(world: &World, repo: &str) {
    let issue = world.github.open_issue(repo, "maintainer", "Fix", "");
    issue.label("maintainer");
}

/// Waits until each of these requests has been seen.
#[track_caller]
fn until_asked(world: &World, patterns: &[&str]) {
    until(|| patterns.iter().all(|it| !world.github.seen(it).is_empty()));
}

/// Asserts that the daemon has given up no request so far, so it has not waited for one either.
#[track_caller]
fn assert_nothing_has_timed_out(world: &World) {
    let status = world.cordon(&["status"]);
    assert!(!status.contains("did not answer in"), "{status}");
}
