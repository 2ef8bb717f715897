//! `cordon stop-all` beside `docker kill`, on the same workers.

use std::time::Instant;

use cordon_testkit::{World, docker};

use crate::{CORDON, compare};

pub fn measure(workers: usize) {
    let mut world = World::new(CORDON, "echo holding; sleep 600");
    world.top += &format!("\nworkers = {workers}");
    world.start();
    let label = format!("label=cordon.installation={}", world.installation());
    let running = || docker(&["ps", "--quiet", "--filter", &label]);
    let timed = |stop: &dyn Fn(&str)| {
        let jobs: Vec<_> = (0..workers).map(|_| world.request("Wait")).collect();
        jobs.iter().for_each(|job| world.until_held(*job));
        let containers = running();
        assert_eq!(containers.lines().count(), workers);
        // So that no worker that Docker kills is started again.
        world.cordon(&["pause"]);
        let start = Instant::now();
        stop(&containers);
        let time = start.elapsed();
        assert_eq!(running(), "");
        world.cordon(&["stop-all"]);
        world.until_clean();
        jobs.iter()
            .for_each(|job| drop(world.cordon(&["discard", &job.to_string()])));
        world.cordon(&["resume"]);
        time
    };
    compare(
        &format!("Stop all, {workers} workers"),
        || timed(&|_| drop(world.cordon(&["stop-all"]))),
        || {
            timed(&|containers| {
                drop(docker(
                    &["kill"]
                        .into_iter()
                        .chain(containers.lines())
                        .collect::<Vec<_>>(),
                ))
            })
        },
    );
}
