//! What people on the forge are told, apart from plans.

use cordon_testkit::{World, assert_says, github::Fault};

use crate::world;

fn said(world: &World, number: u64) -> Vec<String> {
    world.cordon(&["poll"]);
    let comments = world.github.issue("acme/app", number).get().comments;
    comments
        .iter()
        .map(|comment| {
            comment
                .body
                .split(' ')
                .take(3)
                .collect::<Vec<_>>()
                .join(" ")
        })
        .collect()
}

#[test]
fn each_is_given_once_by_choice_even_if_its_reply_is_lost() {
    let mut world = world("hold; [ $title = Same ] && ok");
    world.worker += "\nattempts = 1";
    world.start();

    world.cordon(&["pause"]);
    world.request("Quiet");
    world.cordon(&["discard", "1"]);
    world.repos += "status_comments = true";
    world.restart();
    world.cordon(&["resume"]);
    world.github.inject("POST */comments", 1, Fault::LoseReply);
    for (title, end) in [("Fail", "failed"), ("Same", "done")] {
        let id = world.request(title);
        world.until_held(id);
        world.release(id, 1);
        world.wait(id, end);
    }

    world.cordon(&["discard", "2"]);
    assert!(said(&world, 1).is_empty());
    assert_eq!(
        said(&world, 2),
        ["Cordon has taken", "Cordon could not", "Cordon has stopped"]
    );
    assert_eq!(said(&world, 3), ["Cordon has taken", "Cordon ran a"]);
    assert_says!(world.cordon(&["audit", "export"]), "notice_given");
}

#[test]
fn an_issue_is_reopened_only_if_cordon_closed_it_and_its_pull_request_was_not_merged() {
    let world = world("fix").started();
    for title in ["Rejected", "Merged", "Closed by a person"] {
        world.publish(world.request(title));
    }
    world.github.pull(4).change(|pull| pull.merged = true);
    world
        .github
        .issue("acme/app", 5)
        .event("reopened", "admin", ().into());
    for pull in [2, 4, 6] {
        world
            .github
            .issue("acme/app", pull)
            .change(|pull| pull.closed = true);
    }

    let closed = || {
        world.cordon(&["poll"]);
        [1, 3, 5].map(|number| world.github.issue("acme/app", number).get().closed)
    };
    assert_eq!(closed(), [false, true, true]);
    assert_eq!((said(&world, 1).len(), world.jobs().len()), (1, 3));

    world
        .github
        .issue("acme/app", 1)
        .change(|issue| issue.closed = true);
    assert_eq!(closed(), [true; 3]);
}

#[test]
fn people_are_told_that_the_rounds_are_used_and_why_an_issue_is_open_again() {
    let mut world = world("echo $$ $RANDOM >>README.md; ok");
    world.repos += "status_comments = true\nrevise_rounds = 1";
    world.start();

    world.publish(world.request("Fix"));
    let pull = world.github.issue("acme/app", 2);
    pull.comment("maintainer", "/cordon Once more");
    world.cordon(&["poll"]);
    world.publish(2);
    pull.comment("maintainer", "/cordon And again");
    assert_eq!(said(&world, 2).last().unwrap(), "Cordon has made");

    pull.change(|pull| pull.closed = true);
    world.cordon(&["poll"]);
    assert_eq!(said(&world, 1).last().unwrap(), "Cordon reopened this");
}
