//! Tests what happens when a worker reaches one of its limits.

use cordon_testkit::{World, assert_says, docker, until};

use crate::{text, world};

fn limited(script: &str, limit: &str) -> World {
    let mut world = world(script);
    world.sandbox += &format!("\n{limit}");
    world.worker += "\nattempts = 1";
    world
}

/// A worker that uses disk space in the way that the title names. Each way stops far short of what
/// the disk holds, so no harm is done if a limit fails.
const HOARDER: &str = "
write() { head -c 40000000 /dev/zero; }
case $title in
    workspace) write >big ;;
    output) write >$output/big ;;
    deleted) exec 3>big; rm big; write >&3 ;;
    closed) mkdir closed; exec 3>closed/big; chmod 0 closed; write >&3 ;;
    deep) name=$(seq -s '' 100); for level in $(seq 30); do mkdir $name; cd -P $name; done; \
        write >big ;;
    files) seq 5000 | xargs touch ;;
    allocated) ./fallocate -l 40000000 big || du -k big; truncate -s 1G sparse; \
        head -c 6000000 /dev/zero >a; ln a b; ln a c; ln a d; sleep 3; rm sparse; fix; exit ;;
esac; sleep 600";

#[test]
fn disk_holds_in_bytes_and_files_wherever_they_are_hidden() {
    let world = limited(HOARDER, "disk = '16MiB'").as_ordinary_user();
    // The worker gets the host's `fallocate`, since BusyBox's would write the bytes instead.
    world.repo.commit("cp $(command -v fallocate) .");
    let world = world.started();

    for place in ["workspace", "output", "deleted", "closed", "deep"] {
        assert_eq!(
            text(&world.wait(world.request(place), "failed")["detail"]),
            "the worker filled its `disk` of 16.0 MiB",
            "{place}"
        );
    }

    assert_says!(
        world.wait(world.request("files"), "failed")["detail"],
        "more than the 2048 files"
    );

    world.wait(world.request("allocated"), "awaiting_approval");
    assert_says!(world.log(7), "not supported", "0    big");
    world.until_clean();
}

#[test]
fn disk_holds_with_the_daemon_dead() {
    let mut world = limited(
        "hold; head -c 40000000 /dev/zero >big; exec sleep 600",
        "disk = '16MiB'",
    )
    .started();

    world.until_held(world.request("Fix"));
    world.crash();
    world.release(1, 1);
    let container = world.containers().remove(0);
    until(|| docker(&["top", &container]).lines().count() == 2);
    world.start();
    assert_says!(world.wait(1, "failed")["detail"], "filled its `disk`");
}

#[test]
fn a_worker_that_fails_at_its_process_limit_says_so() {
    let world = limited(
        "for each in $(seq 100); do sleep 600 & done; exit 1",
        "pids = 32",
    )
    .started();

    assert_says!(
        world.wait(world.request("Fix"), "failed")["detail"],
        "reached its `pids` of 32"
    );
}
