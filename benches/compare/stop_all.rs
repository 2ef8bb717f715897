//! Compares `cordon stop-all` with `docker kill`, on the same workers.

use std::time::Instant;

use cordon_testkit::{World, docker};

use crate::{CORDON, compare};

/// Times both with this many workers running.
pub fn measure(workers: usize) {
    let mut world = World::new(CORDON, "echo holding; sleep 600");
    world.top += &format!("\nworkers = {workers}");
    world.start();

    let label = format!("label=cordon.installation={}", world.installation());
    let running = || docker(&["ps", "--quiet", "--filter", &label]);
    let timed = |stop: &dyn Fn(&str)| {
        let jobs: Vec<_> = (0..workers).map(|_| world.request("Wait")).collect();
        for job in &jobs {
            world.until_held(*job);
        }
        let containers = running();
        assert_eq!(containers.lines().count(), workers);

        // The queue is paused, so that the daemon does not restart a worker that Docker kills.
        world.cordon(&["pause"]);
        let start = Instant::now();
        stop(&containers);
        let time = start.elapsed();
        assert_eq!(running(), "");

        world.cordon(&["stop-all"]);
        world.until_clean();
        for job in &jobs {
            world.cordon(&["discard", &job.to_string()]);
        }
        world.cordon(&["resume"]);
        time
    };

    let stop_all = |_: &str| {
        world.cordon(&["stop-all"]);
    };
    let docker_kill = |containers: &str| {
        let mut arguments = vec!["kill"];
        arguments.extend(containers.lines());
        docker(&arguments);
    };
    compare(
        &format!("Stop all, {workers} workers"),
        || timed(&stop_all),
        || timed(&docker_kill),
    );
}
