//! What the root of a guest can do to that guest, and to nothing else.

use std::os::unix::fs::MetadataExt;

use cordon_testkit::{IMAGE, World, assert_says, github::From, until};

use super::{SMALL, with_docker};
use crate::{
    conformance::running,
    review::{REVIEWER, after_poll, reviewer_does},
};

/// Defines `as_root SCRIPT`, which runs with every privilege and outside every limit in the guest.
fn as_root() -> String {
    format!(
        r#"as_root() {{
            docker run --user 0 --privileged --pid host --cgroupns host --network host -v /:/image \
                --entrypoint chroot {SMALL} /image sh -c "echo 0 >/proc/1/root/sys/fs/cgroup/cgroup.procs; $1"
        }}
        "#
    )
}

/// The init has the only descriptor of the serial port, so root takes a copy of that one.
const WRITE_NONSENSE: &str = r#"
import ctypes, os, random
port = next(int(fd) for fd in os.listdir('/proc/1/fd') if 'vport' in os.readlink('/proc/1/fd/' + fd))
pidfd_getfd = 438
port = ctypes.CDLL(None).syscall(pidfd_getfd, os.pidfd_open(1), port, 0)
while True: os.write(port, random.Random(1).randbytes(9999))
"#;

/// Runs a job whose guest's root does `deed`. A job in a container must get through meanwhile.
fn cause_of_the_end(deed: &str, settings: &str) -> (World, String) {
    let script = format!(
        "[ $title = Other ] && fix && exit
         {}cat >/tmp/nonsense.py <<'END'{WRITE_NONSENSE}END
         echo half >>README.md; sync; echo holding; as_root '{deed}'; sleep 600",
        as_root()
    );
    let mut world = with_docker(&script, &[]);
    world.top += "\nworkers = 2";
    world.sandbox += "\ndisk = '128MiB'";
    world.worker += settings;
    let in_a_container = format!("sandbox = {{ executor = 'oci', image = '{}' }}", *IMAGE);
    world.add_repos("acme/other-", 1, &in_a_container);
    let world = world.in_guests().started();

    world.until_held(world.request("Fix"));
    world.wait(
        world.request_in("acme/other-0", "Other"),
        "awaiting_approval",
    );
    let cause = world.wait(1, "failed")["detail"].to_string();
    (world, cause)
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn a_root_that_fills_its_disk_gets_no_more_than_disk() {
    let (world, cause) = cause_of_the_end("cat /dev/zero >/output/large", "");
    assert_says!(cause, "filled its `disk` of 128.0 MiB");

    // The disk is gone by now, so a second job shows its size.
    world.until_held(world.request("Fix"));
    let disk = world.path("state/sandboxes/microvm-volumes/3-1-agent/disk");
    assert_eq!(std::fs::metadata(disk).unwrap().size(), 128 << 20);
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn a_root_that_forks_without_end_is_stopped_from_outside() {
    let (world, cause) = cause_of_the_end("b() { b | b & }; b; sleep 600", "\ntimeout = '45s'");
    // Which comes first depends on whom the guest's kernel kills when its memory is gone.
    let true_causes = [
        "ran past its `timeout`",
        "ran out of memory",
        "kernel of the microVM crashed",
    ];
    assert!(true_causes.iter().any(|it| cause.contains(it)), "{cause}");
    println!("{cause}");
    until(|| running(&world).is_empty());
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn a_root_that_crashes_its_kernel_fails_its_attempt_and_its_work_is_kept() {
    let (world, cause) = cause_of_the_end("echo c >/proc/sysrq-trigger", "");
    assert_says!(cause, "the kernel of the microVM crashed");
    assert_says!(world.cordon(&["diff", "1"]), "+half");
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn a_root_that_writes_nonsense_to_the_link_is_killed() {
    let (_, cause) = cause_of_the_end("python3 /tmp/nonsense.py", "");
    assert_says!(cause, "wrote nonsense to its link");
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn a_root_that_freezes_the_helper_is_stopped_at_its_deadline_with_no_daemon() {
    let freeze = "echo 1 >/proc/1/root/sys/fs/cgroup/0/own/cgroup.freeze";
    let script = format!("{}as_root 'echo holding; sleep 2; {freeze}'", as_root());
    let mut world = with_docker(&script, &[]).in_guests();
    world.worker += "\ntimeout = '20s'";
    world.start();
    world.until_held(world.request("Fix"));

    world.crash();
    assert_eq!(running(&world).len(), 1);
    until(|| running(&world).is_empty());
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn a_root_cannot_write_git_the_prompt_or_an_image_and_its_change_to_a_review_is_seen() {
    let review = r#"as_root '
        for disk in /sys/block/vd*; do
            [ $(cat $disk/serial) = volume ] || [ $(cat $disk/serial) = docker ] && continue
            blockdev --setrw /proc/1/root/dev/${disk##*/}
            echo bad 2>/dev/null >/proc/1/root/dev/${disk##*/} || echo refused
        done
        echo HELLO >/workspace/README.md'"#;
    let mut world = with_docker(&format!("{}{REVIEWER}", as_root()), &[]).in_guests();
    world.repos += "review = true\n";
    world.start();
    world
        .github
        .open_pull("maintainer", From::SameRepository, &reviewer_does(review));

    let job = after_poll(&world, 1, "needs_attention");
    assert_eq!(world.log(1), "refused\n".repeat(4));
    assert_eq!(job["reason"], "mutation_violation");
}
