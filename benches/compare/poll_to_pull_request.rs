//! The time from a poll to an open pull request, with a worker that adds one line.

use std::time::{Duration, Instant};

use cordon_testkit::{IMAGE, Repo, World, github::TOKEN, until};

use crate::{CORDON, compare, fill, report};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/bare.sh");

/// Times Cordon and the bare script in a repository with this many files.
pub fn measure(files: usize) {
    let world = ready(|repo| fill(repo, files));
    let clone = bare_clone(&world, "clone.git");
    let script = || {
        let time = until_a_pull_request(&world, |name| drop(clone.sh(&bare(&world, name))));
        clone.sh("git worktree remove --force ../round-*");
        time
    };
    compare(
        &format!("Poll to open pull request, {files} files"),
        || one_job(&world),
        script,
    );
    profile(&world);
}

/// Reports where the jobs spent their time on average, by the audit log. The last stage goes on
/// after the pull request is open.
fn profile(world: &World) {
    let events = [
        "created",
        "started",
        "exited",
        "planned",
        "write_begun",
        "published",
    ];
    let sql = "SELECT avg(at - 1.7e9) FROM (SELECT min(unixepoch(entry ->> 'at', \
               'subsec')) AS at FROM audit WHERE entry ->> 'event' = ? GROUP BY job)";
    let times = events.map(|event| {
        world
            .database()
            .query_row(sql, [event], |row| row.get::<_, f64>(0))
            .unwrap()
    });

    let stages = [
        "preparing",
        "running",
        "inspecting",
        "last checks",
        "writes",
    ]
    .iter()
    .zip(times.windows(2));
    report(
        "  of which",
        stages
            .map(|(stage, ends)| format!("{stage} {:.0} ms", (ends[1] - ends[0]) * 1e3))
            .collect::<Vec<_>>()
            .join(", "),
    );
}

/// Starts a world that approves its own fixes, after `prepare` has filled the repository.
pub fn ready(prepare: impl FnOnce(&Repo)) -> World {
    let mut world = World::new(CORDON, r#"echo "$title" >>README.md; ok"#);
    prepare(&world.repo);
    world.top += "\nworkers = 4";
    world.repos += "auto_approve = ['fix']";
    world.started()
}

/// Times one job from the poll to the pull request, and then leaves the world as it was.
pub fn one_job(world: &World) -> Duration {
    let time = until_a_pull_request(world, |name| {
        world
            .github
            .open_issue("acme/app", "maintainer", name, "")
            .label("maintainer");
        world.cordon(&["poll"]);
    });
    world.wait(world.jobs().len() as u64, "done");
    world.until_clean();

    // The pull request is marked as merged, so that each round starts with none open.
    world
        .github
        .issue("acme/app", world.github.pulls().pop().unwrap().number)
        .change(|pull| pull.closed = true);
    world
        .github
        .state()
        .repo("acme/app")
        .pulls
        .iter_mut()
        .for_each(|pull| pull.merged = true);
    world.cordon(&["poll"]);
    time
}

/// Makes the baseline's own clone, which pushes to the stand-in over HTTP as Cordon does.
pub fn bare_clone(world: &World, name: &str) -> Repo {
    let clone = Repo {
        path: world.path(name),
    };
    let api = &world.github.api_url;
    world.repo.sh(&format!(
        "git clone -q --bare --no-local . {}",
        clone.path.display()
    ));
    clone.sh(&format!(
        "git config remote.origin.url {api}/git/acme/app.git
         git config http.extraHeader \"Authorization: Basic $(printf x-access-token:{TOKEN} | \
             base64 -w0)\""
    ));
    clone
}

/// Returns the command with which the baseline does one job on `branch`.
pub fn bare(world: &World, branch: &str) -> String {
    format!(
        "sh {SCRIPT} {branch} {} {} {TOKEN}",
        *IMAGE, world.github.api_url
    )
}

/// Starts `work`, and returns the time until the stand-in has made a pull request. Cleaning up is
/// not timed, for Cordon or for the baseline.
fn until_a_pull_request(world: &World, work: impl FnOnce(&str)) -> Duration {
    let count = world.github.pulls().len();
    let start = Instant::now();
    work(&format!("round-{count}"));
    until(|| world.github.seen("POST */pulls").len() > count);
    world.github.seen("POST */pulls")[count].at - start
}
