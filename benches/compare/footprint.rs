//! What the daemon takes of its host, when idle and after much work.

use std::{fs, thread, time::Duration};

use cordon_testkit::{Repo, World};

use crate::{CORDON, await_done, disk_usage, memory, report};

const REPOS: usize = 100;
/// Three polls.
const IDLE: Duration = Duration::from_secs(91);
const JOBS: u64 = 2000;
const BATCH: u64 = 250;

pub fn idle() {
    let mut world = World::new(CORDON, "fix");
    (world.top, world.repos) = Default::default();
    for index in 0..REPOS {
        world
            .github
            .add_repo(&format!("acme/app-{index}"))
            .commit("");
        world.repos += &format!("[[repo]]\nname = 'acme/app-{index}'\nreview = true\n");
    }
    world.start();
    let pid = world.pid().unwrap();
    let spent = || {
        let requests = world.github.seen("GET *").len();
        (world.github.state().rate_limit_used, requests, ticks(pid))
    };
    let before = spent();
    thread::sleep(IDLE);
    let after = spent();
    let share = (after.2 - before.2) as f64 / IDLE.as_secs_f64();
    let figures = format!(
        "{} of {} requests counted, {:.1} MB, {share:.2}% of a core",
        after.0 - before.0,
        after.1 - before.1,
        memory(pid, "VmRSS")
    );
    report(&format!("{REPOS} idle repositories"), figures);
}

/// Hundredths of a second, its children's too.
fn ticks(pid: u32) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.split(' ')
        .skip(13)
        .take(4)
        .map(|ticks| ticks.parse::<u64>().unwrap())
        .sum()
}

pub fn in_a_row() {
    let mut world = World::new(CORDON, "seq 10000; fix");
    Repo::create(&world.path("app")).commit("echo hello >README.md");
    world.top += "\nworkers = 4\nretention = '5s'";
    world.repos = "[[repo]]\npath = 'app'\ntier = 1".into();
    world.start();
    let pid = world.pid().unwrap();
    for done in (BATCH..=JOBS).step_by(BATCH as usize) {
        (0..BATCH).for_each(|_| drop(world.cordon(&["submit", "app", "Fix"])));
        await_done(&world, done);
        world.until_clean();
        let figures = format!(
            "{:.1} MB, {} descriptors, {} containers, {:.1} MB of files, {:.1} MB of database",
            memory(pid, "VmRSS"),
            fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
            world.containers().len(),
            disk_usage(&world.path("state"), "--exclude=db"),
            disk_usage(&world.path("state/db"), "")
        );
        report(&format!("After {done} jobs"), figures);
    }
}
