//! A repository or a provider that hangs delays only its own jobs, and `status` names it.

use std::{thread, time::Duration};

use cordon_testkit::{assert_says, be_patient, model::ModelServer, until_it_says};

use super::*;
use crate::{providers::with_keys, world};

#[test]
fn a_write_that_hangs_keeps_no_other_repositorys_write_back() {
    let mut world = world("fix");
    world.add_repos("acme/dead-", 1, "");
    world.start();
    world.request_in("acme/dead-0", "Fix");
    world.wait(world.request("Fix"), "awaiting_approval");

    hang(&world, "POST /repos/acme/dead-0/pulls");
    world.approve(1);
    until_asked(&world, &["POST /repos/acme/dead-0/pulls"]);
    world.publish(2);
    assert_nothing_has_timed_out(&world);

    until_it_says("has not answered for acme/dead-0", || {
        world.cordon(&["status"])
    });
}

#[test]
fn repositories_that_do_not_answer_are_named_and_come_last() {
    let mut world = world("fix");
    world.top += "\nworkers = 1";
    world.add_repos("acme/dead-", 14, "");
    // The healthy repository comes last, and has had no work.
    world.repos = world.repos.replace("[[repo]]\nname = 'acme/app'\n", "");
    world.repos += "[[repo]]\nname = 'acme/app'\n";
    world.start();
    world.cordon(&["pause"]);
    world.request_in("acme/dead-0", "Fix");

    hang(&world, "* /repos/acme/dead-*");
    hang(&world, "* /git/acme/dead-*");
    label_an_issue(&world, "acme/app");
    let _polling = Polling::start(&world);
    until(|| world.jobs().len() == 2);
    let status = until_it_says("has not answered for acme/dead-0 ", || {
        world.cordon(&["status"])
    });
    assert!(!status.contains("for acme/app"), "{status}");
    assert_nothing_has_timed_out(&world);

    // The older job would otherwise be first. It runs afterwards, without the forge.
    world.cordon(&["resume"]);
    world.wait(2, "awaiting_approval");
    assert_eq!(world.job(1)["state"], "preparing");
    world.wait(1, "awaiting_approval");
}

#[test]
fn repositories_whose_git_hangs_are_named_and_share_one_slot() {
    let mut world = world("fix");
    world.top += "\nworkers = 3";
    world.add_repos("acme/dead-", 1, "");
    world.start();
    world.wait(world.request_in("acme/dead-0", "Fix"), "awaiting_approval");
    world.cordon(&["discard", "1"]);

    // Only git can say what a new annotated tag names.
    let git = world.github.state().repo("acme/dead-0").git.clone();
    git.sh("git tag -a -m Release v1");
    hang(&world, "* /git/acme/dead-*");
    world.request_in("acme/dead-0", "Fix");
    until_it_says("has not answered for acme/dead-0", || {
        world.cordon(&["status"])
    });
    world.cordon(&["pause"]);
    let later = ["Two", "Three"].map(|title| world.request_in("acme/dead-0", title));
    world.cordon(&["resume"]);

    until_it_says("has not answered", || {
        world.job(later[1])["wait"].to_string()
    });
    assert_eq!(world.job(later[1])["state"], "queued");
}

#[test]
fn an_account_never_has_a_hundred_requests_under_way() {
    let mut world = world("fix");
    world.add_repos("acme/dead-", 40, "");
    world.start();
    world.github.state().seen.clear();
    hang(&world, "GET /repos/acme/dead-*");

    let _polling = Polling::start(&world);
    until(|| {
        world
            .cordon(&["status"])
            .matches("has not answered for acme/dead-")
            .count()
            == 40
    });
    assert_eq!(world.github.seen("GET /repos/acme/dead-*").len(), 96);
}

#[test]
fn a_provider_that_begins_no_stream_is_named_and_gets_no_further_slot() {
    be_patient();
    let script = r#"[ "$title" = Other ] || ask /v1/chat/completions '{"model":"m","stream":true}'
        fix"#;
    let (mut world, server) = with_keys(script, "api = 'openai'\nurl = 'SERVER'");
    server.answer_with(|_| {
        thread::sleep(Duration::from_secs(600));
        None
    });
    world.top += "\nworkers = 2";
    let other = ModelServer::start();
    world.add_repos("acme/other-", 1, &format!("model.url = '{}'", other.url));
    world.start();

    world.request("Fix");
    until_it_says("has not answered since", || world.cordon(&["status"]));
    let second = world.request("Fix");
    world.wait(
        world.request_in("acme/other-0", "Other"),
        "awaiting_approval",
    );

    let waiting = world.job(second);
    assert_eq!(waiting["state"], "queued");
    assert_says!(waiting["wait"], server.url.trim_start_matches("http://"));
}

#[test]
fn a_run_whose_provider_hangs_lends_its_slot_to_the_jobs_of_other_providers() {
    be_patient();
    // A call that is not streamed may rightly take long, so the model's jobs are not held back.
    let script = r#"[ "$title" = Other ] || ask /v1/chat/completions '{"model":"m"}'
        fix"#;
    let (mut world, server) = with_keys(script, "api = 'openai'\nurl = 'SERVER'");
    server.answer_with(|_| {
        thread::sleep(Duration::from_secs(600));
        None
    });
    world.top += "\nworkers = 1";
    let other = ModelServer::start();
    world.add_repos("acme/other-", 1, &format!("model.url = '{}'", other.url));
    world.start();

    let waiting = world.request("Fix");
    world.wait(waiting, "running");
    let of_the_same_provider = world.request("Fix");
    let of_another = world.request_in("acme/other-0", "Other");
    world.wait(of_another, "awaiting_approval");

    assert_eq!(world.job(waiting)["state"], "running");
    assert_eq!(world.job(of_the_same_provider)["state"], "queued");
}
