//! Runs the commands of the guides as they are printed.

use std::fs;

use cordon_testkit::{IMAGE, assert_says, manual::guide, run};

use crate::{gateway::presets::Image, world};

#[test]
fn the_example_worker_fixes_and_reviews() {
    let world = world("");
    // No registry can be reached here, so the base image is replaced. The new image gets a name
    // that no other test has.
    let name = format!("tidy-worker-{}", std::process::id());
    let adapt = |block: String| {
        block
            .replace("docker.io/library/buildpack-deps:stable-scm", &IMAGE)
            .replace("tidy-worker", &name)
    };
    fs::create_dir(world.path("image")).unwrap();
    run(world
        .shell(&adapt(guide("worker-image")))
        .current_dir(world.path("image")));
    let _image = Image(name.clone());
    let output = run(world
        .shell(&adapt(guide("worker-run")))
        .env("TMPDIR", world.path("")));

    // The daemon may have been stopped before it removed the last container.
    run(&mut world.shell(&format!(
        "docker ps -aq --filter ancestor={name} | xargs -r docker rm -fv"
    )));
    assert_says!(
        output,
        "Cordon is set up",
        "-two  \n+two\n",
        "FAIL",
        "Looked for trailing spaces"
    );
}

#[test]
fn a_backup_is_restored_and_metrics_are_written() {
    let mut world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    run(&mut world.shell(&guide("metrics")));
    assert_says!(
        fs::read_to_string(world.path("cordon.prom")).unwrap(),
        "cordon_need_person 1"
    );

    let block = guide("backup");
    let (backup, restore) = block.split_once('\n').unwrap();
    run(&mut world.shell(backup));
    world.until_clean();
    world.stop();
    fs::rename(world.path("state"), world.path("old")).unwrap();
    run(&mut world.shell(restore));
    world.start();
    world.publish(1);
}
