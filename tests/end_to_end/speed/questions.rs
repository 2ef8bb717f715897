//! Questions that do not depend on each other are asked at the same time, and none is repeated.

use std::time::Duration;

use super::*;
use crate::world;

const DESCRIPTION: &str = "GET /repos/acme/app";

fn forget_requests(world: &World) {
    world.github.state().seen.clear();
}

#[test]
fn a_poll_lists_the_issues_while_the_repository_is_described_and_trusts_neither_alone() {
    let world = world("fix").started();
    label_an_issue(&world, "acme/app");
    forget_requests(&world);
    hang(&world, DESCRIPTION);

    let _polling = Polling::start(&world);
    until_asked(
        &world,
        &[
            DESCRIPTION,
            "GET */issues?*fix*",
            "GET */issues?*investigate*",
        ],
    );
    assert_nothing_has_timed_out(&world);
    assert_eq!(world.jobs().len(), 0);
}

#[test]
fn the_base_is_fetched_while_a_request_is_judged() {
    let world = world("fix").started();
    label_an_issue(&world, "acme/app");
    forget_requests(&world);
    hang(&world, "GET */issues/1/events*");

    let _polling = Polling::start(&world);
    until_asked(
        &world,
        &[
            "GET */issues/1",
            "POST /graphql",
            "GET */maintainer/permission",
        ],
    );
    until_asked(&world, &["POST /git/*"]);
    assert_nothing_has_timed_out(&world);
}

#[test]
fn the_last_checks_are_made_at_the_same_time_and_all_come_before_the_first_write() {
    for unanswered in [
        DESCRIPTION,
        "GET */issues/1",
        "GET */events*",
        "GET */heads/trunk",
    ] {
        let world = world("fix").started();
        world.wait(world.request("Fix"), "awaiting_approval");
        forget_requests(&world);
        hang(&world, unanswered);

        world.approve(1);
        until_asked(
            &world,
            &[
                DESCRIPTION,
                "GET */issues/1",
                "GET */events*",
                "GET */heads/trunk",
            ],
        );
        assert_nothing_has_timed_out(&world);
        assert_eq!(world.github.seen("* /git/*").len(), 0, "{unanswered}");
    }
}

#[test]
fn a_request_that_is_withdrawn_during_the_last_fetch_is_not_published() {
    let world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    world.repo.commit("echo a >newer");

    // The forge stops halfway through the fetch, until the label is gone.
    let hook = "touch fetching; until [ -e go ]; do sleep 0.05; done";
    world.github.state().before_a_fetch = Some(hook.into());
    world.approve(1);
    until(|| world.repo.path.join("fetching").exists());
    world.github.issue("acme/app", 1).unlabel("maintainer");
    world.repo.sh("touch go");

    world.wait(1, "withdrawn");
    assert_eq!(world.github.writes(), [""; 0]);
}

#[test]
fn answers_that_waited_for_a_slow_one_are_asked_for_again() {
    let world = world("fix").started();
    world.wait(world.request("Fix"), "awaiting_approval");
    forget_requests(&world);
    let slowly = Fault::Late(Duration::from_secs(8));
    world.github.inject(DESCRIPTION, 1, slowly);

    world.approve(1);
    until_asked(&world, &["GET */issues/1", "GET */events*"]);
    world.github.issue("acme/app", 1).unlabel("maintainer");
    world.wait(1, "withdrawn");
}

#[test]
fn a_new_job_reads_its_issue_once_and_has_git_list_only_a_tag_that_is_new() {
    let world = world("git describe; fix");
    world.repo.sh("git tag -a -m Release v1");
    let world = world.started();
    let count = |pattern| world.github.seen(pattern).len();
    let described = || {
        forget_requests(&world);
        let job = world.request("Fix");
        world.wait(job, "awaiting_approval");
        world.cordon(&["discard", &job.to_string()]);
        world.log(job)
    };

    assert_eq!(described(), "v1\n");
    assert_eq!(described(), "v1\n");
    assert_eq!([count("GET /git/*"), count("GET */issues/2")], [0, 1]);

    world.repo.sh("git tag -d v1; git tag -a -m Release v2");
    assert_eq!(described(), "v2\n");
}
