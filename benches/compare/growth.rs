//! Compares Cordon when it has many jobs or pull requests with Cordon when it has few.

use std::cell::RefCell;

use cordon_testkit::{
    World,
    github::{From, Pull},
};

use crate::{CORDON, compare, console::with_jobs, timed};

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
