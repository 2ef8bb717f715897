//! Prices, and budgets in dollars.

use std::{process::Stdio, time::Duration};

use cordon_testkit::{Terminal, World, assert_says, model::Reply, until, until_it_says};
use serde_json::{Value, json};

use super::{CHAT, MESSAGES, ONE_CALL, small_request, start_waiting, with_keys};
use crate::gateway::{WAITING, chat_reply, curl, post, token};

/// At these prices, [`a_dollar`] costs one dollar.
const PRICED: &str = "api = 'openai'\nurl = 'SERVER'\nprices = { input = 100, output = 1 }";

fn a_dollar() -> Reply {
    chat_reply(10_000, 0, 0).slowly(Duration::from_millis(100))
}

/// Makes eight calls at once through the gateway of each of the `jobs`.
fn call_all_at_once(world: &World, jobs: &[u64], body: Value) {
    let mut calls = Vec::new();
    for &job in jobs {
        let mut call = curl(world, job, &token(world, job), CHAT, &body);
        call.stdout(Stdio::null()).stderr(Stdio::null());
        calls.extend((0..8).map(|_| call.spawn().unwrap()));
    }
    for mut call in calls {
        call.wait().unwrap();
    }
}

/// Returns the dollars that one call costs, if the provider reports this `usage`.
fn cost(keys: &str, path: &str, usage: Value) -> Value {
    let (mut world, server) = with_keys(WAITING, &format!("url = 'SERVER'\n{keys}"));
    start_waiting(&mut world);
    server.queue(Reply::json(200, json!({ "usage": usage })));
    post(&world, path, small_request());
    world.release(1, 1);
    world.wait(1, "awaiting_approval")["spend"]["dollars"].clone()
}

#[test]
fn anthropics_writes_to_the_cache_cost_more_than_input_and_most_for_an_hour() {
    let usage = json!({
        "input_tokens": 1,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 11_000,
        "cache_creation": { "ephemeral_1h_input_tokens": 10_000 },
        "output_tokens": 0,
    });
    let keys = "api = 'anthropic'\nprices = { input = 100, output = 1 }";
    assert_eq!(cost(keys, MESSAGES, usage.clone()), 2.1261);

    let keys = keys.replace(" }", ", cache_write = 200, cache_write_1h = 300 }");
    assert_eq!(cost(&keys, MESSAGES, usage), 3.2011);
}

#[test]
fn openais_cache_counts_are_part_of_the_input_and_geminis_thinking_is_output() {
    let keys = "api = 'openai'\nprices = { input = 100, output = 1000 }";
    let usage = json!({
        "input_tokens": 1101,
        "input_tokens_details": { "cached_tokens": 100, "cache_write_tokens": 1000 },
        "output_tokens": 0,
    });
    assert_eq!(cost(keys, "/v1/responses", usage), 0.1261);

    let usage = json!({ "prompt_tokens": 1, "completion_tokens": 5, "total_tokens": 901 });
    assert_eq!(cost(keys, CHAT, usage), 0.9001);
}

#[test]
fn a_runs_dollars_hold_under_parallel_calls_and_across_a_restart() {
    let (mut world, server) = with_keys(WAITING, &format!("{PRICED}\nmax_dollars_per_run = 3.5"));
    server.answer_with(|_| Some(a_dollar()));
    start_waiting(&mut world);
    post(&world, CHAT, small_request());
    until(|| world.job(1)["spend"]["dollars"] == 1.0);

    world.restart();
    until_it_says("404", || post(&world, "/", small_request()).stdout);
    call_all_at_once(&world, &[1], small_request());

    let job = world.wait(1, "needs_attention");
    assert_says!(job["detail"], "`max_dollars_per_run`");
    assert_eq!(job["reason"], "budget_exceeded");
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn money_is_held_for_all_that_a_call_lets_the_model_write() {
    let keys = PRICED.replace("output = 1", "output = 100") + "\nmax_dollars_per_run = 5";
    let (mut world, server) = with_keys(WAITING, &keys);
    server.answer_with(|request| {
        let output = request.body["max_tokens"].as_u64().unwrap_or(1);
        Some(chat_reply(1, 0, output as u32).slowly(Duration::from_millis(300)))
    });
    start_waiting(&mut world);
    post(&world, CHAT, small_request());

    call_all_at_once(&world, &[1], json!({ "model": "m", "max_tokens": 30_000 }));
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn the_days_dollars_stop_runs_in_progress_and_they_go_on_from_their_work_the_next_day() {
    let script = format!("[ -e begun ] && fix && exit; touch begun; {WAITING}");
    let (mut world, server) = with_keys(&script, &format!("{PRICED}\nmax_dollars_per_day = 5"));
    server.answer_with(|_| Some(a_dollar()));
    start_waiting(&mut world);
    world.until_held(world.request("Another"));

    for job in [1, 2] {
        let mut call = curl(&world, job, &token(&world, job), CHAT, &small_request());
        call.output().unwrap();
    }
    call_all_at_once(&world, &[1, 2], small_request());
    assert_eq!(server.requests().len(), 5);

    let cause = "the $5.00 for today are spent";
    for job in [1, 2] {
        until_it_says(cause, || world.job(job)["wait"].to_string());
    }
    world.restart();
    world.cordon(&["poll"]);
    assert_says!(world.job(1)["wait"], cause);
    assert_eq!(world.json(&["status"])["max_dollars_per_day"], 5.0);
    assert_says!(world.cordon(&["status"]), "or $5.00");
    Terminal::open(&world, "cordon").shows("today $5.00 of $5.00 SPENT");

    let tomorrow = "UPDATE spend SET day = date(day, '-1 day')";
    world.database().execute(tomorrow, []).unwrap();
    world.cordon(&["poll"]);
    for job in [1, 2] {
        let job = world.wait(job, "awaiting_approval");
        assert_eq!(json!([job["run"], job["attempts_spent"]]), json!([2, 0]));
    }
}

#[test]
fn a_repository_can_have_dollars_of_its_own_and_another_model_inherits_no_prices() {
    let script = format!(
        "{ONE_CALL} || {{ {}; }}",
        ONE_CALL.replace("\"m\"", "\"big\"")
    );
    let (mut world, server) = with_keys(&script, PRICED);
    server.answer_with(|_| Some(a_dollar()));
    world.github.add_repo("acme/lib").commit("touch README.md");
    world.repos += "model.max_dollars_per_day = 1\n[[repo]]\nname = 'acme/lib'\nmodel.name = 'big'";
    world.start();

    let spend =
        |repo| world.wait(world.request_in(repo, "Fix"), "awaiting_approval")["spend"].take();
    assert_eq!(spend("acme/app")["dollars"], 1.0);
    assert_eq!(spend("acme/lib")["dollars"], json!(null));
    let held = world.request("Again");
    assert_says!(world.job(held)["wait"], "acme/app's $1.00");

    world.repos += "\nmodel.max_dollars_per_run = 1";
    world.write_config();
    assert_says!(world.refused(&["config", "check"]), "`prices` for big");
}
