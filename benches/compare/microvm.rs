//! Compares a step in a microVM with a bare QEMU that boots the same kernel and powers off.

use std::{fs, process::Command};

use cordon_testkit::{KERNEL, World, run};

use crate::{CORDON, compare_in, time_of_a_step, timed};

/// An init that does nothing but power off.
const BARE_INITRAMFS: &str = "
mkdir bare; cd bare
cp \"$(command -v busybox)\" poweroff
echo poweroff | busybox cpio -o -H newc >../bare.cpio 2>/dev/null";

/// Times a fix's whole run, from its start to the end of the reading back of its files.
pub fn measure(files: usize, rounds: usize) {
    let mut world = World::new(CORDON, "fix").in_guests();
    world.repo.fill(files);
    world.start();
    run(&mut world.shell(BARE_INITRAMFS));

    let step = || time_of_a_step(&world);

    // The machine is the one that Cordon's default `cpus` and `memory` make, without its devices.
    let options = "-machine microvm,acpi=on,isa-serial=off -accel tcg -cpu max,la57=off -smp 2 \
                   -m 4342M -nodefaults -no-user-config -no-reboot -display none";
    let clock = format!(
        "tsc_early_khz={} tsc=reliable no_timer_check",
        counter_khz()
    );
    let bare = || {
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args(options.split_whitespace())
            .args(["-kernel", &KERNEL]);
        qemu.arg("-initrd").arg(world.path("bare.cpio"));
        qemu.args(["-append", &format!("quiet {clock} rdinit=/poweroff -- -f")]);
        timed(|| drop(run(&mut qemu)))
    };
    // The first run also boots the guests that are saved, and makes the image's disk.
    step();
    compare_in(
        rounds,
        &format!("A step in a microVM, {files} files"),
        step,
        bare,
    );
}

/// Returns about the speed of the host's time stamp counter, which an emulated guest must be told.
fn counter_khz() -> u64 {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap();
    let line = processors
        .lines()
        .find(|line| line.starts_with("cpu MHz"))
        .unwrap();
    let megahertz: f64 = line.rsplit(' ').next().unwrap().parse().unwrap();
    (megahertz * 1000.0) as u64
}
