//! The `notify` command.

use std::fs;

use cordon_testkit::{World, assert_says, github::Fault, until, until_it_says};
use serde_json::{Value, json};

use crate::{
    gateway::{chat_reply, with_model},
    world,
};

const RECORD: &str = "
notify = ['sh', '-c', 'echo \"$GITHUB_TOKEN\" >>leaked; cat >event; cat event >>events; \
    [ ! -e broken ]']
notify_outage_after = '1s'";

fn told(world: &World, count: usize) -> Vec<Value> {
    let read = || fs::read_to_string(world.path("events")).unwrap_or_default();
    until(|| read().matches('\n').count() >= count);
    read()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn it_tells_once_of_each_job_that_needs_a_person_or_failed() {
    let mut world = world("[ $title != Hard ] && fix");
    world.top += RECORD;
    world.start();

    world.request("@everyone");
    let event = &told(&world, 1)[0];
    assert_eq!(
        json!([event["event"], event["job"]["id"], event["job"]["state"]]),
        json!(["needs_person", 1, "awaiting_approval"])
    );
    assert_eq!(
        event["text"],
        "Job 1 awaits approval: acme/app#1 ＠everyone"
    );

    until(|| {
        fs::read_to_string(world.path("state/db/notified")).is_ok_and(|cursor| {
            let last: u64 = world
                .database()
                .query_row("SELECT max(seq) FROM audit", [], |row| row.get(0))
                .unwrap();
            cursor == last.to_string()
        })
    });
    world.restart();
    fs::write(world.path("broken"), "").unwrap();
    world.request("Hard");
    until_it_says("the `notify` command failed", || world.cordon(&["status"]));

    assert_eq!(
        told(&world, 2)
            .iter()
            .map(|event| &event["event"])
            .collect::<Vec<_>>(),
        ["needs_person", "failed"]
    );
    assert_eq!(fs::read_to_string(world.path("leaked")).unwrap().trim(), "");
}

#[test]
fn it_tells_of_a_lasting_outage_and_of_its_end() {
    let mut world = world("");
    world.top += RECORD;
    world
        .github
        .inject("GET *", usize::MAX, Fault::status(503, "Down for repair"));
    world.start();

    assert_says!(
        told(&world, 1)[0],
        "\"outage\"",
        "acme/app: GitHub answered 503"
    );

    world.github.clear_faults();
    world.cordon(&["poll"]);
    assert_eq!(told(&world, 2)[1]["event"], "recovered");
}

#[test]
fn it_tells_of_a_spent_budget() {
    let (mut world, server) = with_model(
        "openai",
        r#"ask /v1/chat/completions '{"model":"m"}'; hold"#,
        "max_tokens_per_day = 10000",
    );
    world.top += RECORD;
    server.queue(chat_reply(10_000, 0, 0));
    world.start();

    world.request("Fix");
    assert_says!(
        told(&world, 1)[0],
        "budget_spent",
        "the 10000 tokens for today"
    );
}
