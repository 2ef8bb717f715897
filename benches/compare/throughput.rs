//! Compares many jobs at once with the bare script under `xargs`.

use crate::{
    await_done, compare_in,
    poll_to_pull_request::{bare, bare_clone, ready},
    timed,
};

const JOBS: u64 = 200;

/// Times a whole batch of jobs, four at a time.
pub fn measure() {
    let cordon = || {
        let world = ready(|repo| repo.fill(200));
        for job in 0..JOBS {
            world
                .github
                .open_issue("acme/app", "maintainer", &format!("job-{job}"), "")
                .label("maintainer");
        }
        timed(|| {
            world.cordon(&["poll"]);
            await_done(&world, JOBS);
            world.until_clean();
        })
    };

    // Each of the four scripts has its own clone, since they would contend for git's locks in one.
    let script = || {
        let mut world = ready(|repo| repo.fill(200));
        world.stop();
        let clones = [0, 1, 2, 3].map(|slot| bare_clone(&world, &format!("clone-{slot}")));
        let one = format!(
            "cd ../clone-$SLOT; {}; git worktree remove ../job-$0",
            bare(&world, "job-$0")
        );
        let time = timed(|| {
            drop(clones[0].sh(&format!(
                "seq {JOBS} | xargs -P4 -n1 --process-slot-var=SLOT sh -ec '{one}'"
            )))
        });
        assert_eq!(world.github.pulls().len() as u64, JOBS);
        time
    };

    compare_in(3, &format!("{JOBS} jobs, 4 at a time"), cordon, script);
}
