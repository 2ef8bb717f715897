//! What a service manager and a monitor see.

use std::{fs, os::unix::net::UnixDatagram};

use cordon_testkit::{PATIENCE, assert_says, github::TOKEN};
use rustix::process::Signal;
use serde_json::Value;

use crate::world;

#[test]
fn a_credential_that_the_unit_is_given_by_name_comes_before_that_of_its_directory() {
    let mut world = world("fix");
    fs::create_dir(world.path("loaded")).unwrap();
    fs::write(world.path("loaded/bot"), TOKEN).unwrap();
    fs::write(world.path("loaded/cordon_bot"), "outdated").unwrap();
    world.environment = vec![(
        "CREDENTIALS_DIRECTORY".into(),
        world.path("loaded").display().to_string(),
    )];
    world.repos += "github.token.credential = 'bot'";
    world.start();
    world.wait(world.request("Fix"), "awaiting_approval");
}

#[test]
fn systemd_hears_of_the_start_a_reload_and_the_end_and_its_watchdog_is_fed() {
    let mut world = world("fix");
    let systemd = UnixDatagram::bind(world.path("notify")).unwrap();
    systemd.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = |wanted: &str| {
        let mut buffer = [0; 200];
        let messages = std::iter::repeat_with(|| {
            systemd
                .recv(&mut buffer)
                .map(|length| buffer[..length].to_vec())
                .unwrap()
        });
        assert!(
            messages
                .take(100)
                .any(|message| message.starts_with(wanted.as_bytes())),
            "{wanted}"
        );
    };
    world.environment.extend([
        (
            "NOTIFY_SOCKET".into(),
            world.path("notify").display().to_string(),
        ),
        ("WATCHDOG_USEC".into(), "4000000".into()),
    ]);
    world.spawn();
    hear("READY=1");
    world.cordon(&["status"]);
    hear("WATCHDOG=1");
    hear("WATCHDOG=1");
    world.signal(Signal::HUP);
    hear("RELOADING=1\nMONOTONIC_USEC=");
    hear("READY=1");
    world.stop();
    hear("STOPPING=1");
}

#[test]
fn the_log_can_be_json_and_metrics_count_the_jobs() {
    let mut world = world("fix");
    world
        .environment
        .push(("CORDON_LOG_FORMAT".into(), "json".into()));
    world.start();

    world.publish(world.request("Fix"));
    world.wait(world.request("Fix"), "awaiting_approval");
    assert_says!(
        world.cordon(&["metrics"]),
        "# TYPE cordon_jobs gauge\n",
        "cordon_jobs{repo=\"acme/app\",state=\"done\"} 1\n",
        "cordon_need_person 1\n",
        "cordon_repo_troubles{repo=\"acme/app\"} 0\n"
    );

    world.stop();
    let log = fs::read_to_string(world.path("daemon.log")).unwrap();
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        lines
            .iter()
            .any(|line| line["job"] == 1 && line["state"] == "done" && line["level"] == "INFO"),
        "{log}"
    );
}
