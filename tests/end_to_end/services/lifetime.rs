//! Services die with their step, and are adopted with it.

use cordon_testkit::{EngineKind, assert_says, docker, until, until_it_says};

use super::{running, runs, service_log, with_a_service};

const BOTH: [&str; 2] = ["1-1-agent", "1-1-agent-service-db"];

#[test]
fn kill_ends_the_services_too_even_before_they_are_ready() {
    let world = with_a_service("hold", "").started();
    world.until_held(world.request("Fix"));
    assert_eq!(running(&world), BOTH);
    world.cordon(&["kill", "1"]);
    world.until_clean();

    let world = with_a_service("hold", &runs("echo slow; sleep 600")).started();
    world.request("Fix");
    until_it_says("slow", || service_log(&world, 1, "agent", "db"));
    world.cordon(&["kill", "1"]);
    world.until_clean();
}

#[test]
fn stop_all_ends_the_services_with_or_without_a_daemon() {
    for has_crashed in [false, true] {
        let mut world = with_a_service("hold", "").started();
        world.until_held(world.request("Fix"));
        if has_crashed {
            world.crash();
        }

        world.cordon(&["stop-all"]);
        assert_eq!(running(&world), [""; 0]);
    }
}

#[test]
fn a_restarted_daemon_adopts_the_services_with_their_data_and_their_logs() {
    let script = "ask 'echo kept >/data/row'; hold; ask 'cat /data/row'; fix";
    let mut world = with_a_service(script, "").started();
    world.until_held(world.request("Fix"));

    world.crash();
    assert_eq!(running(&world), BOTH);
    world.start();
    world.release(1, 1);

    assert_eq!(world.wait(1, "awaiting_approval")["run"], 1);
    assert_eq!(world.log(1), "holding\nkept\n");
    let log = service_log(&world, 1, "agent", "db");
    assert_eq!(log.matches("entered").count(), 1, "{log}");
    world.until_clean();
}

#[test]
fn a_service_that_died_while_the_daemon_was_away_ends_the_adopted_step() {
    let mut world = with_a_service("hold", "").started();
    world.until_held(world.request("Fix"));
    world.crash();
    docker(&[
        "kill",
        &format!("cordon-{}-{}", world.installation(), BOTH[1]),
    ]);

    world.start();
    until(|| world.job(1)["run"] == 2);
    assert_says!(
        world.cordon(&["show", "1", "--json"]),
        "`db` was stopped from outside"
    );
    assert_eq!(world.job(1)["attempts_spent"], 0);
}

#[test]
fn with_no_daemon_a_service_ends_when_its_worker_does_and_the_work_is_not_lost() {
    let mut world = with_a_service("hold; fix", "");
    // Under gVisor a service knows only its worker's deadline.
    if EngineKind::current() == EngineKind::Gvisor {
        world.worker += "\ntimeout = '30s'";
    }
    world.start();
    world.until_held(world.request("Fix"));

    world.crash();
    world.release(1, 1);
    until(|| !running(&world).contains(&BOTH[1].into()));

    world.start();
    assert_eq!(world.wait(1, "awaiting_approval")["run"], 1);
}

#[test]
fn services_that_a_crash_left_half_started_are_removed() {
    let mut world = with_a_service("fix", &runs("echo slow; sleep 600")).started();
    world.request("Fix");
    until_it_says("slow", || service_log(&world, 1, "agent", "db"));
    world.cordon(&["pause"]);

    world.crash();
    world.start();
    world.until_clean();
}
