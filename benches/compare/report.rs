//! Compares `cordon report` with `cordon jobs`, on a long history.

use cordon_testkit::World;

use crate::{CORDON, compare, timed};

/// Times both with this many finished jobs.
pub fn measure(jobs: u64) {
    let world = with_history(jobs);
    assert_eq!(world.json(&["report"])["total"]["jobs"], jobs);

    let run = |command: &[&str]| timed(|| drop(world.cordon(command)));
    for report in [
        &["report"][..],
        &["report", "--since", "400d", "--by", "model"],
    ] {
        let name = format!("{}, to jobs", report.join(" "));
        compare(&name, || run(report), || run(&["jobs"]));
    }
}

/// Starts a world with one published job and copies of it. The copies were made 15 minutes apart,
/// in ten repositories and with three models, and each has some spend.
fn with_history(count: u64) -> World {
    let mut world = World::new(CORDON, "fix").started();
    world.publish(world.request("Fix"));
    world.until_clean();
    world.stop();

    let copy = format!(
        "BEGIN;
         CREATE TEMP TABLE copies AS WITH RECURSIVE ids (n) AS
             (VALUES (2) UNION ALL SELECT n + 1 FROM ids WHERE n < {count}) SELECT n FROM ids;
         INSERT INTO jobs SELECT n, 'acme/app' || (n % 10), n, state, ready_at, origin, progress,
             created_at - ({count} - n) * 900000, updated_at, lane
             FROM copies CROSS JOIN jobs WHERE id = 1;
         INSERT INTO steps SELECT n, run, step, json_set(spec, '$.model', 'm' || (n % 3)),
             started_at FROM copies CROSS JOIN steps WHERE job = 1;
         INSERT INTO spend SELECT id, 1, date(created_at / 1000, 'unixepoch'), repo, false,
             900, 0, 100, 1000, 4200 FROM jobs;
         COMMIT;"
    );
    world.database().execute_batch(&copy).unwrap();
    world.started()
}
