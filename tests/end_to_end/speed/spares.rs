//! A large repository's checkout is made ahead of its job, and is the same as a fresh one.

use std::{fs, thread, time::Duration};

use cordon_testkit::assert_says;

use super::*;
use crate::{step_command, world};

/// Prints every path with its type, its mode and its owner, and a digest of all that files hold.
const LISTING: &str =
    "find . -path ./.git -prune -o -exec stat -c '%N %F %a %u' {} + | sort | md5sum
    find . -path ./.git -prune -o -type f -print | sort | xargs cat | md5sum
    git status --porcelain";
/// Says whether a file that no commit has changed is older than the run.
const AGE: &str = "[ part1/file100.rs -ot $CORDON_JOB ] && echo spare || echo fresh";
/// The shell compares files' times in whole seconds.
const A_TICK: Duration = Duration::from_millis(1100);

fn large(script: &str) -> World {
    let world = world(script);
    world.repo.fill(2000);
    world
}

/// Runs a job once the daemon has made this many spares, and returns its log.
fn log_after_spares(world: &World, spares: usize) -> String {
    until(|| world.spares_made() >= spares);
    thread::sleep(A_TICK);
    let job = world.request("Fix");
    let files = &world.wait(job, "awaiting_approval")["files"];
    assert_eq!(files.as_array().unwrap().len(), 1, "{files}");
    world.log(job)
}

#[test]
fn a_spare_is_brought_up_to_date_and_gives_what_a_fresh_checkout_does() {
    let mut world = large(&format!("{AGE}\n{LISTING}\nfix")).started();
    let fresh = log_after_spares(&world, 0);
    assert_eq!(log_after_spares(&world, 1), fresh.replace("fresh", "spare"));

    until(|| world.spares_made() == 2);
    world.repo.commit(
        "rm -r part2 part3 part4/file400.rs; ln -s part1 part3; chmod +x part5/file500.rs
        mkdir part4/file400.rs; echo a >part4/file400.rs/a; echo b >>part6/file600.rs
        mkdir new; for n in $(seq 300); do echo $n >new/$n; done",
    );
    let updated = log_after_spares(&world, 2);

    // A spare was never synced, so a new daemon must not use it.
    until(|| world.spares_made() == 3);
    world.restart();
    until(|| fs::read_dir(world.path("state/spares")).unwrap().count() == 0);
    assert_eq!(
        log_after_spares(&world, 0).replace("fresh", "spare"),
        updated
    );
    assert_says!(updated, "spare");
}

#[test]
fn a_spare_is_not_used_once_the_attributes_have_changed() {
    let world = large("grep -c $(printf '\\r') part1/file100.rs; fix").started();
    assert_eq!(log_after_spares(&world, 0).trim(), "0");

    until(|| world.spares_made() == 1);
    world
        .repo
        .commit("echo '*.rs text eol=crlf' >part1/.gitattributes");
    assert_eq!(log_after_spares(&world, 1).trim(), "100");
}

#[test]
fn what_setup_built_is_restored_only_beside_a_spare_that_is_newer() {
    let mut world = large("fix");
    let setup = "[ ! built -nt part1/file100.rs ] || echo stale; [ ! -e built ] || echo warm
        until [ -e go ] || [ -e built ]; do sleep 0.05; done; rm -f go; touch built";
    world.repos += &step_command("setup", setup);
    world.repos += "setup_cache = ['README.md']";
    world.start();

    // The cache is filled after a spare has been made.
    world.request("Fix");
    until(|| world.spares_made() == 1);
    thread::sleep(A_TICK);
    fs::write(world.path("state/work/1-1/workspace/go"), "").unwrap();

    until(|| world.spares_made() == 2);
    world.wait(world.request("Fix"), "awaiting_approval");
    assert_eq!(world.cordon(&["logs", "2", "--step", "setup"]), "warm");
}
