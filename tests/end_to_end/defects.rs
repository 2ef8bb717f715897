//! Tests of defects that have been fixed. Each test fails without its fix.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    time::Duration,
};

use cordon_testkit::{World, assert_says, docker, eventually, github::From};

use crate::world;

/// Connects to the socket for the log of job 1, as any process in its sandbox can.
fn connect_to_the_log_socket(world: &World) -> UnixStream {
    // The whole path is too long for a socket's address.
    let directory = File::open(world.path("state/sandboxes/oci/1-1-agent/link")).unwrap();
    let socket = format!("/proc/self/fd/{}/log.sock", directory.as_raw_fd());

    let stream = eventually(|| UnixStream::connect(&socket).map_err(|error| error.to_string()));
    stream
        .set_read_timeout(Some(Duration::from_secs(10)))
        .unwrap();
    stream
}

#[test]
fn after_a_restart_only_the_helper_can_write_the_log_and_its_ending() {
    let mut world = world("hold; fix; echo last words");
    world.worker += "\nattempts = 1";
    world.start();
    world.until_held(world.request("Fix"));

    // With the container paused, the helper cannot be the first to call the new daemon.
    world.crash();
    let container = world.containers().remove(0);
    docker(&["pause", &container]);
    world.start();

    let offset = 8u64.to_be_bytes();
    let output = [&7u32.to_be_bytes()[..], b"forged\n"].concat();
    let timed_out = [0, 0, 0, 0, 1];
    let forgery = [&offset[..], &output, &timed_out].concat();
    let hello_with_a_guessed_key = [&[2][..], &[0; 32]].concat();

    for opening in [Vec::new(), hello_with_a_guessed_key] {
        let mut stream = connect_to_the_log_socket(&world);
        stream
            .write_all(&[opening, forgery.clone()].concat())
            .unwrap();

        // The daemon hangs up, which can also show as an error.
        let mut greeting = Vec::new();
        stream.read_to_end(&mut greeting).ok();
        assert_eq!(
            greeting, [0u8; 0],
            "the daemon took the caller for the helper"
        );
    }

    // A caller that says nothing must not keep the helper out.
    let _silent = connect_to_the_log_socket(&world);
    docker(&["unpause", &container]);
    world.release(1, 1);
    assert_eq!(world.wait(1, "awaiting_approval")["run"], 1);
    assert_eq!(world.log(1), "holding\nlast words\n");
}

#[test]
fn a_workers_words_never_make_the_daemon_check_the_mirror() {
    let script = r#"hold; echo '{"status": "git x failed: y"}' >"$CORDON_RESULT""#;
    let mut world = world(script);
    world.worker += "\nattempts = 1";
    world.start();
    world.until_held(world.request("Fix"));

    // Only a check of the whole mirror would come across this object.
    let objects = world.path("state/mirrors/acme+app.git/objects/ab");
    fs::create_dir_all(&objects).unwrap();
    fs::write(objects.join("c".repeat(38)), "damaged").unwrap();

    world.release(1, 1);
    assert_says!(world.wait(1, "failed")["detail"], "git x failed: y");
    assert!(
        !world
            .cordon(&["audit", "export"])
            .contains("mirror_rebuilt")
    );
}

#[test]
fn a_line_of_the_daemons_log_names_its_job_and_its_step() {
    let world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");

    let log = fs::read_to_string(world.path("daemon.log")).unwrap();
    assert_says!(
        log,
        r#"job{id=1 repo="acme/app"}:step{id=1-1-agent}: the step has ended"#
    );
}

#[test]
fn the_lane_of_a_fork_from_the_last_release_gets_its_forge() {
    let mut world = world("true");
    world.repos += "review = true\nreview_forks = true\n";
    world.start();
    world.cordon(&["pause"]);
    world.github.open_pull("Ana", From::Fork, "echo a >a");
    world.cordon(&["poll"]);

    let lane = |world: &World| -> String {
        let sql = "SELECT lane FROM jobs";
        world
            .database()
            .query_row(sql, [], |row| row.get(0))
            .unwrap()
    };
    let todays = lane(&world);
    assert_says!(todays, "fork:github:127.0.0.1:", "/ana");

    world.stop();
    let as_released = "UPDATE jobs SET lane = 'fork:ana'";
    world.database().execute_batch(as_released).unwrap();
    world.start();
    assert_eq!(lane(&world), todays);
}

#[test]
fn publishing_does_not_make_stop_all_depend_on_an_engine_that_is_gone() {
    let mut world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    world.until_clean();

    world.stop();
    let on_another_engine =
        "UPDATE steps SET spec = json_set(spec, '$.confinement.engine', '/nowhere/engine.sock')";
    world.database().execute_batch(on_another_engine).unwrap();
    world.start();

    world.publish(1);
    assert!(!world.cordon(&["stop-all"]).contains("may still run"));
}
