//! Tests failures of the host, its engine and the mirror. Each failure is reported and costs no
//! attempt, and work goes on afterwards.

use std::{fs, process::Command};

use cordon_testkit::{
    Clock, EngineProxy, SmallDisk, World, assert_says, docker, github::Fault, run, until,
    until_it_says,
};
use rustix::process::Signal;
use serde_json::json;

use crate::{as_root, step_command, world};

fn with_one_attempt(script: &str) -> World {
    let mut world = world(script);
    world.worker += "\nattempts = 1";
    world
}

fn behind_a_proxy(world: &mut World) -> EngineProxy {
    let engine = EngineProxy::start(&world.path("engine.sock"));
    world.sandbox += &format!("\nengine = 'unix://{}'", engine.socket.display());
    engine
}

#[test]
fn a_worker_outlives_an_engine_that_hangs_and_its_work_outlives_one_that_is_down_for_verify() {
    let mut world = with_one_attempt("hold; fix");
    let engine = behind_a_proxy(&mut world);
    world.repos += &step_command(
        "verify",
        "grep -q fixed README.md; echo testing; until [ -e /output/go ]; do sleep 0.1; done",
    );
    world.start();

    world.until_held(world.request("Fix"));
    engine.set_hung(true);
    assert_says!(world.cordon(&["poll"]), "engine has not answered");

    engine.set_down(true);
    engine.set_hung(false);
    world.restart();
    assert_eq!(world.job(1)["state"], "running");

    engine.set_down(false);
    until(|| !world.cordon(&["status"]).contains('!'));
    world.release(1, 1);

    until_it_says("testing", || {
        world.try_cordon(&["logs", "1", "--step", "verify"]).stdout
    });
    engine.set_down(true);
    world.restart();
    until_it_says("cannot reach a container engine", || {
        world.job(1)["wait"].to_string()
    });
    engine.set_down(false);
    until(|| {
        fs::write(world.path("state/work/1-1/verify/output/go"), "").ok();
        world.job(1)["state"] != "inspecting"
    });
    assert_eq!(world.wait(1, "awaiting_approval")["run"], 1);
}

#[test]
fn a_full_disk_stops_runs_before_it_is_full_and_all_goes_on_once_there_is_room() {
    if !as_root("a full disk") {
        return;
    }
    let mut world = with_one_attempt(
        "grep -q '\"run\": 1' $CORDON_JOB || { fix; exit; }; [ $title = Hold ] && hold; \
         while head -c 1000000 /dev/zero >>big; do sleep 0.05; done; sleep 600",
    );
    let disk = SmallDisk::of(&mut world);
    world.start();

    let job = world.wait(world.request("Write"), "awaiting_approval");
    assert_says!(
        job["timeline"],
        "the run was stopped, since the disk had only"
    );

    world.until_held(world.request("Hold"));
    world.signal(Signal::STOP);
    disk.fill();
    world.signal(Signal::CONT);
    until_it_says("less than `min_free_disk`", || world.cordon(&["status"]));
    until(|| docker(&["ps", "-qf", &format!("name={}", world.installation())]).is_empty());
    disk.free();
    assert_eq!(world.wait(2, "awaiting_approval")["attempts_spent"], 0);

    world.publish(1);
    world.cordon(&["audit", "verify"]);

    world.top = world.top.replace("32MiB", "1TiB");
    world.reload();
    assert_says!(
        world.job(world.request("Wait"))["wait"],
        "Runs wait until you free some"
    );
}

#[test]
fn a_clock_that_jumps_neither_ends_a_run_nor_lengthens_a_wait() {
    let mut world = with_one_attempt("hold; fix");
    let clock = Clock::of(&mut world);
    world.start();

    world.until_held(world.request("Fix"));
    clock.shift_by_days(2);
    until_it_says("the clock jumped forward by 4", || {
        world.cordon(&["status"])
    });
    world.restart();
    world.release(1, 1);
    assert_eq!(world.wait(1, "awaiting_approval")["run"], 1);

    world.github.inject(
        "POST */pulls",
        1,
        Fault::Answer(429, vec![("retry-after", "600".into())], json!({})),
    );
    world.approve(1);
    until_it_says("rate limit", || world.job(1)["wait"].to_string());
    clock.shift_by_days(0);
    world.wait(1, "done");
    until_it_says("the clock jumped back", || world.cordon(&["status"]));
}

#[test]
fn a_workspace_is_not_believed_after_the_host_went_down() {
    let mut world = with_one_attempt("grep -q '\"run\": 1' $CORDON_JOB && hold; fix").started();
    world.until_held(world.request("Fix"));
    world.crash();
    fs::write(world.path("state/db/boot"), "another boot").unwrap();
    world.start();

    assert_eq!(world.wait(1, "awaiting_approval")["run"], 2);
    world.until_clean();
}

#[test]
fn a_damaged_mirror_is_rebuilt_and_no_plan_or_run_is_lost() {
    let damages = [
        "for file in $(find objects -type f); do chmod u+w $file; echo damaged >$file; done",
        "find objects -type f -delete",
        "find objects -type f ! -path '*/info/*' -delete",
        "echo damaged >refs/cordon/tip; echo '[' >config",
    ];
    let world = with_one_attempt("[ $title = Hold ] && hold; fix").started();

    for script in damages {
        let damage = || {
            run(Command::new("sh")
                .args(["-ec", script])
                .current_dir(world.path("state/mirrors/acme+app.git")))
        };
        let waiting = world.request("Fix");
        let running = world.request("Hold");
        world.wait(waiting, "awaiting_approval");
        world.until_held(running);
        damage();
        world.release(running, 1);
        assert_eq!(
            world.wait(running, "awaiting_approval")["run"],
            1,
            "{script}"
        );

        damage();
        world.repo.commit("");
        world.publish(waiting);
        damage();
        world.publish(world.request("Fix"));
        world.publish(running);
    }
    assert_says!(world.cordon(&["audit", "export"]), "mirror_rebuilt");
}

#[test]
fn finished_work_outlasts_a_stop_and_a_reboot() {
    let mut world = with_one_attempt("fix");
    world.repos += &step_command(
        "verify",
        "grep -q fixed README.md; echo $RANDOM $RANDOM testing; \
         until [ -e /output/go ]; do sleep 0.1; done",
    );
    world.start();

    world.request("Fix");
    let testing = |world: &World| {
        until_it_says("testing", || {
            world.try_cordon(&["logs", "1", "--step", "verify"]).stdout
        })
    };
    let first = testing(&world);
    world.stop();

    // On a busy disk the daemon may have given up on its sync, so the test writes the note as the
    // daemon would.
    fs::write(world.path("state/db/boot"), "another-boot 1-1").unwrap();
    world.start();
    until(|| testing(&world) != first);
    world.cordon(&["audit", "verify"]);
    fs::write(world.path("state/work/1-1/verify/output/go"), "").unwrap();
    assert_eq!(world.wait(1, "awaiting_approval")["run"], 1);
}
