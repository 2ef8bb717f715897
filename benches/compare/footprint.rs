//! What the daemon uses of its host, when idle and after much work.

use std::{fs, thread, time::Duration};

use cordon_testkit::{Repo, World};

use crate::{CORDON, await_done, disk_usage, memory, report};

const REPOS: usize = 1000;
const OWN_PULLS: usize = 100;
/// How long to watch the idle daemon, which is enough for three polls.
const IDLE: Duration = Duration::from_secs(91);
/// How long the pull requests have been quiet when the watching begins.
const QUIET: Duration = Duration::from_secs(400);
const JOBS: u64 = 2000;
const BATCH: u64 = 250;

/// Reports the requests, memory and processor time that a thousand idle repositories cost.
pub fn idle() {
    let mut world = World::new(CORDON, "fix");
    world.top.clear();
    world.repos.clear();
    world.add_repos("acme/app-", REPOS, "review = true");

    world.start();
    report(
        &format!("{REPOS} idle repositories"),
        cost_of_idling(&mut world),
    );
}

/// Reports the requests that a hundred open pull requests of Cordon's own cost while idle.
pub fn idle_with_own_pulls() {
    let mut world = World::new(CORDON, "fix");
    world.top.clear();
    world.repos += "revise_on_failed_check = true";
    world.start();
    world.publish(world.request("Fix"));
    world.copy_own_pull(2, OWN_PULLS - 1);

    // The first poll finds that they all conflict, and the second reads what the first has changed.
    world.repo.commit("echo theirs >>README.md");
    world.cordon(&["poll"]);
    world.cordon(&["poll"]);
    thread::sleep(QUIET);
    report(
        &format!("{OWN_PULLS} idle pull requests"),
        cost_of_idling(&mut world),
    );
}

/// Leaves the daemon alone for a while, and describes what it has used.
fn cost_of_idling(world: &mut World) -> String {
    let pid = world.pid().unwrap();
    let spent = || {
        let requests = world.github.seen("GET *").len();
        (world.github.state().rate_limit_used, requests, ticks(pid))
    };

    let (counted_before, requests_before, ticks_before) = spent();
    thread::sleep(IDLE);
    let (counted, requests, ticks) = spent();

    let share = (ticks - ticks_before) as f64 / IDLE.as_secs_f64();
    format!(
        "{} of {} requests counted, {:.1} MB, at most {:.1} MB, {share:.2}% of a core",
        counted - counted_before,
        requests - requests_before,
        memory(pid, "VmRSS"),
        memory(pid, "VmHWM")
    )
}

/// Returns the processor time of a process and its children, in hundredths of a second.
fn ticks(pid: u32) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.split(' ')
        .skip(13)
        .take(4)
        .map(|ticks| ticks.parse::<u64>().unwrap())
        .sum()
}

/// Runs many jobs, and reports memory, descriptors, containers and disk after each batch. A leak
/// shows as a figure that keeps growing.
pub fn in_a_row() {
    let mut world = World::new(CORDON, "seq 10000; fix");
    Repo::create(&world.path("app")).commit("echo hello >README.md");
    world.top += "\nworkers = 4\nretention = '5s'";
    world.repos = "[[repo]]\npath = 'app'\ntier = 1".into();
    world.start();
    let pid = world.pid().unwrap();

    for done in (BATCH..=JOBS).step_by(BATCH as usize) {
        for _ in 0..BATCH {
            world.cordon(&["submit", "app", "Fix"]);
        }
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
