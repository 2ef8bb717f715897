//! The time from a poll to an open pull request, with a worker that adds one line.

use std::{
    cell::Cell,
    thread,
    time::{Duration, Instant},
};

use cordon_testkit::{IMAGE, Repo, World, github::TOKEN, until};

use crate::{CORDON, LATENCY, ROUNDS, compare_in, report};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/compare/bare.sh");
/// The daemon keeps a spare checkout of a repository with this many files.
const FILES_FOR_A_SPARE: usize = 2000;

/// Times Cordon and the bare script in repositories of usual sizes, with and without latency.
pub fn usual() {
    for files in [200, 10_000] {
        for latency in [LATENCY, Duration::ZERO] {
            let world = ready(|repo| repo.fill(files));
            world.github.set_latency(latency);
            let name = format!("Poll to PR, {files} files, {} ms", latency.as_millis());
            against_the_script(&world, &name, ROUNDS);
        }
    }
}

/// Times both sides in this world. Where Cordon keeps a spare, it is also timed without one.
pub fn against_the_script(world: &World, name: &str, rounds: usize) {
    let clone = bare_clone(world, "clone.git");
    let script = || {
        let time = until_a_pull_request(world, |name| drop(clone.sh(&bare(world, name))));
        clone.sh("git worktree remove --force ../round-*");
        time
    };
    // This job makes the mirror, as the script has its clone.
    one_job(world);

    let first_request = Cell::new(0);
    let cordon = || {
        first_request.set(world.github.seen("*").len());
        one_job(world)
    };
    compare_in(rounds, name, cordon, script);
    profile(world);
    report_requests(world, first_request.get());

    if has_spares(world) {
        let with_no_spare = || {
            // The daemon finds the spare gone, and checks the commit out whole.
            let spares = world.path("state/spares");
            world.repo.sh(&format!("rm -r {}/.tmp*", spares.display()));
            one_job(world)
        };
        compare_in(
            rounds.min(5),
            "  with no spare checkout",
            with_no_spare,
            script,
        );
    }
}

/// Reports how many requests one job made until its pull request, from the one at `first` on.
fn report_requests(world: &World, first: usize) {
    let seen = world.github.seen("*").split_off(first);
    let opening = seen
        .iter()
        .position(|it| it.line.starts_with("POST") && it.line.ends_with("/pulls"));
    let made = &seen[..=opening.unwrap()];

    let connections = made.iter().filter(|it| it.connected).count();
    let figures = format!("{} requests, {connections} new connections", made.len());
    report("  with", figures);
}

fn has_spares(world: &World) -> bool {
    world
        .repo
        .sh("git ls-tree -r trunk | wc -l")
        .parse::<usize>()
        .unwrap()
        >= FILES_FOR_A_SPARE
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
               'subsec')) AS at FROM audit WHERE entry ->> 'event' = ? AND job > 1 GROUP BY job)";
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
fn one_job(world: &World) -> Duration {
    let spares = world.spares_made();
    let time = until_a_pull_request(world, |name| {
        world
            .github
            .open_issue("acme/app", "maintainer", name, "")
            .label("maintainer");
        poll_in_the_background(world);
    });
    tidy_up(world);

    // The next spare must not take the processor from whatever is timed next.
    if has_spares(world) {
        until(|| world.spares_made() > spares);
    }
    time
}

/// Runs `cordon poll`, which returns only when every repository has answered.
pub fn poll_in_the_background(world: &World) {
    let mut poll = world.command(&["poll"]);
    thread::spawn(move || poll.output());
}

/// Waits for the newest job to end, and merges every pull request, so that none is open.
fn tidy_up(world: &World) {
    world.wait(world.jobs().last().unwrap()["id"].as_u64().unwrap(), "done");
    world.until_clean();

    let mut state = world.github.state();
    let repo = state.repo("acme/app");
    repo.pulls.iter_mut().for_each(|pull| pull.merged = true);
    repo.issues.iter_mut().for_each(|issue| issue.closed = true);
    drop(state);
    world.cordon(&["poll"]);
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
pub fn until_a_pull_request(world: &World, work: impl FnOnce(&str)) -> Duration {
    let openings = || world.github.seen("POST /repos/acme/app/pulls");
    let count = openings().len();
    let start = Instant::now();
    work(&format!("round-{count}"));
    until(|| openings().len() > count);
    openings()[count].at - start
}
