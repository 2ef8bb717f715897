//! How a step ends, and what it outlives: invariant 9.

use cordon_testkit::{assert_says, until, until_it_says};

use super::{On, running};

pub fn kill_ends_the_step_and_keeps_its_work(on: On) {
    let world = on
        .world("echo half >>README.md; echo holding; sleep 600")
        .started();
    world.until_held(world.request("Fix"));

    world.cordon(&["kill", "1"]);
    world.wait(1, "killed");
    until_it_says("+half", || world.try_cordon(&["diff", "1"]).stdout);
    world.until_clean();
}

pub fn stop_all_ends_the_step_with_the_daemon_alive_or_dead(on: On) {
    let mut world = on.world("trap '' TERM; echo holding; sleep 600").started();
    world.until_held(world.request("One"));
    assert_eq!(world.json(&["stop-all"])["workers"], 1);
    assert!(running(&world).is_empty());
    assert_eq!(world.job(1)["state"], "killed");

    world.cordon(&["resume"]);
    world.until_held(world.request("Two"));
    world.crash();
    assert_eq!(running(&world).len(), 1);
    assert_eq!(world.json(&["stop-all"])["workers"], 1);
    assert!(running(&world).is_empty());
}

pub fn a_daemon_that_is_killed_in_a_run_loses_no_byte_of_the_log(on: On) {
    // The output never pauses for long, so some of it is on its way at each kill.
    let (mut world, let_go) = on.holding(
        "(count=0; until [ -e /tmp/done ]; do
             seq $((count + 1)) $((count + 1000)); count=$((count + 1000)); sleep 0.1
         done; echo total $count) &
         hold >/dev/null; touch /tmp/done; wait; fix",
    );
    world.start();
    world.request("Fix");
    for _ in 0..3 {
        let stored = world.log(1).len();
        until(|| world.log(1).len() > stored + 10_000);
        world.crash();
        world.start();
    }
    let_go.now();

    assert_eq!(world.wait(1, "awaiting_approval")["run"], 1);
    let log = world.log(1);
    let (numbers, total) = log.rsplit_once("total ").unwrap();
    let expected = (1..=total.trim().parse().unwrap()).map(|number: u32| format!("{number}\n"));
    assert!(
        numbers == String::from_iter(expected),
        "the log has a gap or a repeat"
    );
    world.cordon(&["audit", "verify"]);
}

pub fn the_deadline_holds_with_no_daemon(on: On) {
    let mut world = on.world("echo holding; sleep 600");
    world.worker += "\ntimeout = '3s'\nattempts = 1";
    world.start();
    world.until_held(world.request("Fix"));
    world.crash();
    until(|| running(&world).is_empty());

    // That run cost no attempt. The next one has a daemon, which names the limit.
    world.start();
    assert_says!(world.wait(1, "failed")["detail"], "ran past its `timeout`");
}
