//! Compares Cordon when it has many jobs, files, commits or pull requests with Cordon when it has
//! few.

use std::cell::RefCell;

use cordon_testkit::{
    World,
    github::{From, Pull},
};

use crate::{
    CORDON, compare,
    console::with_jobs,
    large::lengthen,
    poll_to_pull_request::{one_job, ready},
    timed,
};

/// Times start-up, `status` and `jobs` with many finished jobs and with few.
pub fn finished_jobs() {
    let [many, few] = [100_000, 100].map(|count| RefCell::new(with_jobs(count)));
    let start = |world: &RefCell<World>| {
        let mut world = world.borrow_mut();
        world.stop();
        timed(|| {
            world.spawn();
            while world.try_cordon(&["status"]).status != 0 {}
        })
    };
    compare(
        "Start-up, 100000 jobs to 100",
        || start(&many),
        || start(&few),
    );

    for command in [&["status"][..], &["jobs", "--limit", "100"]] {
        let run = |world: &RefCell<World>| timed(|| drop(world.borrow().cordon(command)));
        compare(
            &format!("{}, 100000 jobs to 100", command[0]),
            || run(&many),
            || run(&few),
        );
    }
}

/// Times one job in a large repository and in a small one, by files and then by commits.
pub fn repository() {
    let [many, few] = [10_000, 1000].map(|files| ready(|repo| repo.fill(files)));
    compare(
        "A job, 10000 files to 1000",
        || one_job(&many),
        || one_job(&few),
    );

    let [many, few] = [20_000, 2000].map(|commits| ready(|repo| lengthen(repo, 200, commits)));
    compare(
        "A job, 20000 commits to 2000",
        || one_job(&many),
        || one_job(&few),
    );
}

/// Times a poll with many open pull requests and with few. The review of each waits in the queue,
/// which is paused.
pub fn open_pulls() {
    let [many, few] = [900, 90].map(|count| {
        let mut world = World::new(CORDON, "ok");
        world.repos += "review = true";
        world.start();
        world.cordon(&["pause"]);

        let first = world
            .github
            .open_pull("maintainer", From::SameRepository, "echo a >a")
            .get();
        for number in 2..=count {
            world
                .github
                .open_issue("acme/app", "maintainer", "A change", "")
                .change(|issue| issue.is_pull = true);
            world.github.state().repo("acme/app").pulls.push(Pull {
                number,
                ..first.clone()
            });
        }
        world
    });

    let poll = |world: &World| timed(|| drop(world.cordon(&["poll"])));
    compare(
        "A poll, 900 open pull requests to 90",
        || poll(&many),
        || poll(&few),
    );
}
