//! When a service counts as ready.

use cordon_testkit::{World, assert_says, until_it_says};

use super::{ASK, runs, service_of};
use crate::world;

/// Runs a worker that asks the service once, with no retry, and returns what the worker printed.
fn first_answer(instructions: &[&str], settings: &str) -> String {
    let mut world = world(&format!("{ASK}ask 'cat /data/state'; fix"));
    world.repos += &service_of("db", instructions, settings);
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
    world.log(1)
}

/// A service that listens at once, and finishes its work a second later.
fn late() -> String {
    runs("(sleep 1; echo ready >/data/state) & serve")
}

fn cause_of_the_wait(world: &World, wanted: &str) -> String {
    world.request("Fix");
    until_it_says(wanted, || world.job(1)["wait"]["cause"].to_string())
}

#[test]
fn the_step_starts_when_ready_succeeds() {
    let settings = format!("ready = ['test', '-s', '/data/state']{}", late());
    assert_eq!(first_answer(&["EXPOSE 5000"], &settings), "ready\n");
}

#[test]
fn without_ready_the_images_health_check_decides() {
    let check = "HEALTHCHECK CMD test -s /data/state";
    assert_eq!(first_answer(&["EXPOSE 5000", check], &late()), "ready\n");
}

#[test]
fn without_either_every_exposed_port_must_open() {
    let in_turn = runs("PORT=5001 serve & sleep 1; echo ready >/data/state; serve");
    assert_eq!(
        first_answer(&["EXPOSE 5000", "EXPOSE 5001", "EXPOSE 53/udp"], &in_turn),
        "ready\n"
    );
}

#[test]
fn an_exposed_port_that_never_opens_only_delays_the_step() {
    let settings = runs("echo ready >/data/state; serve");
    assert_eq!(
        first_answer(&["EXPOSE 5000", "EXPOSE 5001"], &settings),
        "ready\n"
    );
}

#[test]
fn a_temporary_server_in_the_background_is_not_taken_for_the_real_one() {
    // MongoDB's image makes its first user in this way, on the port that it will serve.
    let script = "echo temporary >/data/state; httpd -p 127.0.0.1:5000 -h /www; sleep 1
                  killall httpd; echo ready >/data/state; sleep 0.2; serve";
    assert_eq!(first_answer(&["EXPOSE 5000"], &runs(script)), "ready\n");
}

#[test]
fn a_service_that_is_never_ready_is_named_with_its_output_and_spends_no_attempt() {
    let mut world = world("fix");
    let settings = "ready = ['sh', '-c', 'echo still loading; false']\nready_timeout = '2s'";
    world.repos += &service_of("db", &[], settings);
    world.start();

    assert_says!(
        cause_of_the_wait(
            &world,
            "`db` was not ready within its `ready_timeout` of 2s"
        ),
        "entered as store",
        "has not succeeded"
    );
    assert_eq!(world.job(1)["attempts_spent"], 0);
    assert_eq!(world.log(1), "");
}

#[test]
fn a_ready_command_that_the_image_lacks_is_named() {
    let mut world = world("fix");
    world.repos += &service_of("db", &[], "ready = ['pg_isready']");
    world.start();
    cause_of_the_wait(&world, "cannot start pg_isready");
}
