//! From a poll to an open pull request, with a worker that adds one line.

use std::time::Instant;

use cordon_testkit::{IMAGE, Repo, World, github::TOKEN, until};

use crate::{CORDON, compare, fill};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/bare.sh");

pub fn measure(files: usize) {
    let mut world = World::new(CORDON, r#"echo "$title" >>README.md; ok"#);
    fill(&world.repo, files);
    world.repos += "auto_approve = ['fix']";
    world.start();

    let clone = Repo { path: world.path("clone.git") };
    let api = &world.github.api_url;
    world.repo.sh(&format!("git clone -q --bare --no-local . {}", clone.path.display()));
    clone.sh(&format!(
        "git config remote.origin.url {api}/git/acme/app.git
         git config http.extraHeader \"Authorization: Basic $(printf x-access-token:{TOKEN} | base64 -w0)\""
    ));

    // The clock stops when the stand-in has made the pull request. Cleaning up is timed for neither.
    let timed = |work: &dyn Fn(&str)| {
        let count = world.github.pulls().len();
        let start = Instant::now();
        work(&format!("round-{count}"));
        until(|| world.github.seen("POST */pulls").len() > count);
        world.github.seen("POST */pulls")[count].at - start
    };
    let cordon = || {
        let time = timed(&|name| {
            world.github.open_issue("acme/app", "maintainer", name, "").label("maintainer");
            world.cordon(&["poll"]);
        });
        world.wait(world.jobs().len() as u64, "done");
        world.until_clean();
        time
    };
    let script = || {
        let time = timed(&|name| drop(clone.sh(&format!("sh '{SCRIPT}' {name} {} {api} {TOKEN}", *IMAGE))));
        clone.sh("git worktree remove --force ../round-*");
        time
    };
    compare(&format!("Poll to open pull request, {files} files"), cordon, script);
}
