//! The host executor.

use std::path::Path;

use cordon_testkit::{World, assert_says, until};
use serde_json::json;

use crate::world;

/// A script that leaves processes running in a session of their own, with no parent, and prints
/// their ids.
const ESCAPE: &str = r#"
(setsid sh -c 'trap "" TERM HUP; echo $$ >$0/pid; sleep 300 & echo $! >$0/grandchild; wait' "$output" &)
until [ -s "$output/grandchild" ]; do sleep 0.02; done; echo pids $(cat "$output/pid" "$output/grandchild")
"#;

fn on_host(script: &str) -> World {
    let mut world = world(script);
    world.sandbox = "executor = 'host'\ntrust_host = true".into();
    world.worker += "\nattempts = 1";
    world
}

fn survivors(log: &str) -> usize {
    let pids = log
        .lines()
        .find_map(|line| line.strip_prefix("pids "))
        .unwrap();
    pids.split(' ')
        .filter(|pid| Path::new("/proc").join(pid).exists())
        .count()
}

#[test]
fn the_same_worker_runs_with_a_clean_environment_and_shows_as_unconfined() {
    let world = on_host(
        "env | cut -d= -f1 | grep -vxE 'PWD|OLDPWD|SHLVL|_' | sort | xargs; git log --format=%s; \
         git commit -qm a; fix",
    );
    let world = world.as_ordinary_user().started();

    world.publish(world.request("Fix"));
    assert!(
        world.log(1).starts_with(
            "CORDON_JOB CORDON_KIND CORDON_PROMPT CORDON_RESULT HOME PATH TMPDIR\nSet up\n"
        ),
        "{}",
        world.log(1)
    );
    assert_says!(world.log(1), "Permission denied");
    assert_says!(world.cordon(&["status"]), "UNCONFINED");
    assert_says!(world.job(1)["cautions"], "unconfined");
    world.until_clean();
}

#[test]
fn the_whole_tree_dies_at_an_exit_a_kill_or_a_timeout() {
    let mut world = on_host(&format!("{ESCAPE} [ $title = exit ] || hold; fix"));
    world.worker += "\ntimeout = '8s'";
    world.start();

    world.wait(world.request("exit"), "awaiting_approval");
    world.until_held(world.request("kill"));
    assert_eq!(survivors(&world.log(2)), 2);

    world.cordon(&["kill", "2"]);
    assert_eq!(survivors(&world.log(2)), 0);
    assert_says!(
        world.wait(world.request("timeout"), "failed")["detail"],
        "timeout"
    );
    assert_eq!((survivors(&world.log(1)), survivors(&world.log(3))), (0, 0));
}

#[test]
fn a_restart_kills_the_worker_and_queues_the_job_again() {
    let mut world = on_host(&format!("{ESCAPE} hold; fix")).started();
    world.request("Fix");
    for run in 1..=2 {
        until(|| world.job(1)["run"] == run);
        world.until_held(1);
        let log = world.log(1);
        if run == 1 {
            world.crash()
        } else {
            world.stop()
        }
        assert_eq!(survivors(&log), if run == 1 { 2 } else { 0 });

        world.start();
        until(|| survivors(&log) == 0);
    }

    until(|| world.job(1)["run"] == 3);
    world.until_held(1);
    world.release(1, 3);
    assert_eq!(world.wait(1, "awaiting_approval")["attempts_spent"], 0);
}

#[test]
fn a_strangers_request_never_runs_there() {
    let world = on_host("echo ran; fix");
    world
        .github
        .open_issue("acme/app", "maintainer", "Fix", "")
        .comment("stranger", "Me too")
        .label("maintainer");
    let world = world.started();

    assert_eq!(
        (
            &world.wait(1, "needs_attention")["reason"],
            world.log(1).as_str()
        ),
        (&json!("stranger_on_host"), "")
    );
}
