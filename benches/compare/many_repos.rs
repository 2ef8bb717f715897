//! A daemon with many repositories on a slow network, some of which may hang.

use std::{cell::RefCell, process::Command, time::Duration};

use cordon_testkit::{
    World,
    github::{Fault, TOKEN},
    run, until,
};

use crate::{
    CORDON, LATENCY, compare_in,
    poll_to_pull_request::{poll_in_the_background, until_a_pull_request},
    timed,
};

const IDLE_REPOS: usize = 300;
const HANGING_REPOS: usize = 10;
const ROUNDS: usize = 5;

/// Times a poll of idle repositories, and the same requests one after another on one connection.
pub fn poll() {
    let mut world = World::new(CORDON, "fix");
    world.repos.clear();
    world.add_repos("acme/app-", IDLE_REPOS, "");
    world.start();
    world.github.set_latency(LATENCY);

    world.github.state().seen.clear();
    world.cordon(&["poll"]);
    let addresses: Vec<_> = world
        .github
        .seen("GET *")
        .iter()
        .map(|seen| seen.line.replace("GET ", &world.api_url))
        .collect();
    let one_after_another = || {
        let mut curl = Command::new("curl");
        curl.args([
            "-fsS",
            "--noproxy",
            "*",
            "-H",
            "X-GitHub-Api-Version: 2022-11-28",
        ]);
        curl.arg("-H")
            .arg(format!("Authorization: Bearer {TOKEN}"))
            .args(&addresses);
        timed(|| drop(run(&mut curl)))
    };

    let name = format!(
        "A poll of {IDLE_REPOS} repositories, {} requests",
        addresses.len()
    );
    let poll = || timed(|| drop(world.cordon(&["poll"])));
    compare_in(1, &name, poll, one_after_another);
}

/// Times a job while ten other repositories hang, and the same job while they do not.
pub fn hanging() {
    let mut world = World::new(CORDON, r#"echo "$title" >>README.md; ok"#);
    world.repo.fill(200);
    world.top += "\nworkers = 4";
    world.repos += "auto_approve = ['fix']";
    world.add_repos("acme/dead-", HANGING_REPOS, "auto_approve = ['fix']");
    world.start();
    world.github.set_latency(LATENCY);
    job_after(&mut world, |_| {});

    let world = RefCell::new(world);
    for (name, hang) in [("reads", hang_reads as fn(&World)), ("writes", hang_writes)] {
        compare_in(
            ROUNDS,
            &format!("A job while {HANGING_REPOS} repositories hang on {name}"),
            || job_after(&mut world.borrow_mut(), hang),
            || job_after(&mut world.borrow_mut(), |_| {}),
        );
    }
}

/// Times a job of `acme/app` after `prepare`. A restart then ends all that hangs.
fn job_after(world: &mut World, prepare: fn(&World)) -> Duration {
    prepare(world);
    let time = until_a_pull_request(world, |name| {
        let issue = world.github.open_issue("acme/app", "maintainer", name, "");
        issue.label("maintainer");
        poll_in_the_background(world);
    });

    until(|| world.jobs().last().unwrap()["state"] == "done");
    world.github.clear_faults();
    world.restart();
    until(|| world.jobs().iter().all(|job| job["state"] == "done"));
    world.until_clean();

    for repo in &mut world.github.state().repos {
        repo.issues.iter_mut().for_each(|issue| issue.closed = true);
    }
    world.cordon(&["poll"]);
    time
}

fn hang_reads(world: &World) {
    let pattern = "GET /repos/acme/dead-*";
    until_all_hang(world, pattern, || poll_in_the_background(world));
}

fn hang_writes(world: &World) {
    until_all_hang(world, "POST /repos/acme/dead-*/pulls", || {
        for index in 0..HANGING_REPOS {
            // The repositories share their commits, so each change must differ from all others.
            let title = format!("{index} {}", world.github.seen("*").len());
            let issue =
                world
                    .github
                    .open_issue(&format!("acme/dead-{index}"), "maintainer", &title, "");
            issue.label("maintainer");
        }
        world.cordon(&["poll"]);
    });
    world.until_clean();
}

/// Makes the requests that match `pattern` hang, and waits until `provoke` has led to ten.
fn until_all_hang(world: &World, pattern: &str, provoke: impl FnOnce()) {
    let before = world.github.seen(pattern).len();
    world.github.inject(pattern, usize::MAX, Fault::Hang);
    provoke();
    until(|| world.github.seen(pattern).len() >= before + HANGING_REPOS);
}
