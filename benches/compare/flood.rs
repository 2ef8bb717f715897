//! Compares the log of a worker that prints a gigabyte with the engine's own log.

use std::process::Command;

use cordon_testkit::{IMAGE, World, docker, run};

use crate::{CORDON, compare_in, memory, report, timed};

const PRINT: &str = "yes $(seq -s '' 54) | head -c";
const MUCH: &str = "1000000000";

/// Times both logs, and reports how much the daemon's peak memory grows.
pub fn measure() {
    let mut world = World::new(CORDON, &format!("{PRINT} $title; ok")).started();
    let pid = world.pid().unwrap();

    let cordon = |bytes| timed(|| drop(world.wait(world.request(bytes), "done")));
    let engine = || {
        let mut container = String::new();
        let time = timed(|| {
            container = docker(&[
                "run",
                "-d",
                "--network=none",
                "--user=1",
                "--entrypoint=sh",
                &IMAGE,
                "-c",
                &format!("{PRINT} {MUCH}"),
            ]);
            run(Command::new("sh").args(["-c", "docker logs -f $0 >/dev/null", &container]));
        });
        docker(&["rm", "--volumes", &container]);
        time
    };

    cordon("1000");
    let before = memory(pid, "VmHWM");
    compare_in(1, "A worker prints 1 GB", || cordon(MUCH), engine);
    report(
        "Peak memory, after 1 kB and after 1 GB",
        format!("{before:.1} MB, {:.1} MB", memory(pid, "VmHWM")),
    );
}
