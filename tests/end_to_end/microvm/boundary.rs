//! What stands between a guest and the host, and what Cordon says about it.

use std::{fs, os::unix::fs::symlink};

use cordon_testkit::{KERNEL, assert_says, docker, github::From, until};
use serde_json::{Value, json};

use crate::{
    conformance::{On, running},
    review::after_poll,
    text, world,
};

#[test]
fn doctor_names_all_that_a_microvm_lacks() {
    let mut world = world("fix");
    world.sandbox += "\nexecutor = 'microvm'\naccelerator = 'emulated'\nkernel = '/no/vmlinuz'";
    world.runtime = None;
    world.write_config();
    fs::create_dir(world.path("bin")).unwrap();
    symlink(which::which("git").unwrap(), world.path("bin/git")).unwrap();
    let path = world.path("bin").display().to_string();
    world.environment.push(("PATH".into(), path));

    let ran = world.try_cordon(&["doctor"]);
    assert_eq!(ran.status, 1);
    assert_says!(
        ran.stdout,
        "qemu-system-x86_64 is missing. Install Debian's package qemu-system-x86",
        "cannot read the kernel /no/vmlinuz. Install Debian's package linux-image-cloud-amd64"
    );
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn a_guest_has_its_own_kernel_and_only_disks_and_a_port_and_qemu_is_jailed() {
    let (mut world, let_go) = On::Guests.holding(
        "uname -r; cat /sys/bus/virtio/devices/*/device | sort -u | xargs; ls /sys/bus/pci/devices
         cat /sys/block/vd*/ro | sort | xargs; nproc
         unshare -r echo root 2>/dev/null
         hold; fix",
    );
    world.sandbox += "\nmemory = '200MiB'\ncpus = 0.5";
    world.start();
    world.until_held(world.request("Fix"));

    // Virtio's kinds 2 and 3 are a disk and a serial port. Only the volume can be written.
    let version = KERNEL.rsplit_once("vmlinuz-").unwrap().1;
    assert_eq!(
        world.log(1),
        format!("{version}\n0x0002 0x0003\n0 1 1 1\n1\nholding\n")
    );

    let [jail] = &running(&world)[..] else {
        panic!("there is not exactly one jail")
    };
    let inspected: Value = serde_json::from_str(&docker(&["inspect", jail])).unwrap();
    let limits = &inspected[0]["HostConfig"];
    assert_eq!(
        json!([
            limits["NetworkMode"],
            limits["NanoCpus"],
            limits["Memory"],
            limits["Devices"]
        ]),
        json!(["none", 500_000_000, (366 + 512) << 20, null])
    );
    let mounts = inspected[0]["Mounts"].as_array().unwrap().iter();
    let writable = mounts.clone().filter(|mount| mount["RW"] == true);
    let mut writable: Vec<_> = writable.map(|mount| text(&mount["Destination"])).collect();
    writable.sort_unstable();
    assert_eq!(writable, ["/vm/disks/volume", "/vm/reports"]);
    assert!(
        !mounts
            .clone()
            .any(|mount| text(&mount["Source"]).contains("state/work"))
    );

    let processes = docker(&["top", jail, "-o", "pid,comm"]);
    let qemu = processes
        .lines()
        .find(|line| line.contains("qemu"))
        .unwrap();
    let pid = qemu.split_whitespace().next().unwrap();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    // One filter is the engine's, and the other is QEMU's own.
    assert_says!(
        status,
        "CapBnd:\t0000000000000000",
        "NoNewPrivs:\t1",
        "Seccomp_filters:\t2"
    );
    assert!(!status.contains("Uid:\t0"), "{status}");
    assert_says!(world.refused(&["diff", "1"]), "runs in a microVM");

    let_go.now();
    let job = world.wait(1, "awaiting_approval");
    assert_says!(job["cautions"], "emulated, which is for trials only");
    assert_says!(world.cordon(&["show", "1"]), "an EMULATED microVM");
    assert!(
        !world
            .cordon(&["status", "--json"])
            .contains("for trials only")
    );
    let audit = world
        .cordon(&["audit", "replay", "1", "--json"])
        .replace(' ', "");
    assert_says!(
        audit,
        r#""executor":"microvm""#,
        r#""accelerator":"emulated""#
    );
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn copies_of_a_saved_guest_have_the_right_time_and_their_own_random_numbers() {
    let script = "cat /proc/sys/kernel/random/uuid; date +%s; fix";
    let world = On::Guests.world(script).as_ordinary_user();
    let state = world.path("state").display().to_string();
    world
        .shell(&format!("chown -R {} {state}", world.uid()))
        .status()
        .unwrap();
    let world = world.started();

    let seen = [1, 2].map(|id| {
        let before = jiff::Timestamp::now().as_second();
        world.wait(world.request("Fix"), "awaiting_approval");
        let log = world.log(id);
        let (random, time) = log.trim().split_once('\n').unwrap();
        let span = before..=jiff::Timestamp::now().as_second();
        assert!(
            span.contains(&time.parse().unwrap()),
            "{time} is not in {span:?}"
        );
        random.to_owned()
    });
    assert_ne!(seen[0], seen[1]);
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn a_checkout_that_is_larger_than_the_disk_names_the_limit_and_deletes_nothing() {
    let mut world = On::Guests.world("fix");
    world
        .repo
        .commit("head -c 40000000 /dev/zero >large; echo z >zebra");
    world.sandbox += "\ndisk = '32MiB'";
    world.worker += "\nattempts = 1";
    world.start();

    let job = world.wait(world.request("Fix"), "failed");
    assert_says!(job["detail"], "filled its `disk` of 32.0 MiB");
    assert_eq!(world.try_cordon(&["diff", "1"]).stdout, "");
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn the_drill_says_what_the_boundary_adds_and_that_emulation_is_for_trials() {
    let world = On::Guests.world("fix");
    world.write_config();
    assert_says!(
        world.cordon(&["doctor", "--drill"]),
        "no network card and no shared directory",
        "It does not keep a worker from sending data",
        "Emulation is for trials only",
        "a running worker was dead after"
    );
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn files_that_cannot_be_read_back_quarantine_a_reviewer_and_cost_a_worker_its_attempt() {
    let script = "echo more >>README.md; cd /output; truncate -s 200M a b; ok";
    let mut world = On::Guests.world(script);
    world.sandbox += "\ndisk = '32MiB'";
    world.worker += "\nattempts = 1";
    world.repos += "review = true\n";
    world.start();

    let fix = world.wait(world.request("Fix"), "failed");
    assert_says!(
        fix["detail"],
        "cannot be read: they add up to more than 32.0 MiB"
    );

    world
        .github
        .open_pull("maintainer", From::SameRepository, "echo a >a");
    let review = after_poll(&world, 2, "needs_attention");
    assert_eq!(review["reason"], "mutation_violation");
}

#[test]
#[ignore = "boots guests: make test-microvm"]
fn a_guest_that_dies_at_once_leaves_its_checkout_whole() {
    let world = On::Guests.world("echo holding; sleep 600").started();
    world.until_held(world.request("Fix"));

    docker(&["kill", &running(&world)[0]]);
    until(|| world.job(1)["run"] == 2 || !world.job(1)["wait"].is_null());
    assert!(!world.try_cordon(&["diff", "1"]).stdout.contains("-hello"));
}
