//! Tests how the gateway counts tokens and enforces budgets.

use std::{process::Stdio, time::Duration};

use cordon_testkit::{Ran, assert_says, github::From, model::Reply, until};
use serde_json::json;

use super::{CHAT, chat_reply, curl, evidence, token, waiting, with_model};

const ONE_CALL: &str = concat!(
    r#"ask /v1/chat/completions '{"model":"m"}'; fix; "#,
    "[ $CORDON_KIND = fix ] || { git diff | git apply -R; ",
    r#"echo '{"status":"success","verdict":"pass"}' >$CORDON_RESULT; }"#,
);

#[test]
fn parallel_calls_all_count_at_the_configured_weight_and_prices() {
    let (world, server) = waiting(
        "openai",
        "cache_read_weight = 0.5\nprices = { input = 3, output = 15.0 }",
    );
    (0..20)
        .for_each(|_| server.queue(chat_reply(3000, 2000, 100).slowly(Duration::from_millis(50))));
    let mut call = curl(&world, 1, &token(&world, 1), CHAT, &json!({ "model": "m" }));
    let calls: Vec<_> = (0..20)
        .map(|_| call.stdout(Stdio::null()).spawn().unwrap())
        .collect();
    assert!(
        calls
            .into_iter()
            .all(|mut call| call.wait().unwrap().success())
    );

    world.release(1, 1);
    let spend = json!({
        "input": 20_000,
        "cache_read": 40_000,
        "output": 2000,
        "tokens": 42_000,
        "dollars": 0.15,
    });
    assert_eq!(world.wait(1, "awaiting_approval")["spend"], spend);
    assert_says!(world.cordon(&["status"]), "Today: 42000 tokens, $0.15");
}

#[test]
fn a_worker_that_hangs_up_is_charged_what_the_provider_counts() {
    let (world, server) = waiting("openai", "");
    let events = [
        json!({ "choices": [] }),
        json!({ "usage": { "prompt_tokens": 7, "completion_tokens": 9000 } }),
        json!("[DONE]"),
    ];
    server.queue(Reply::stream(&events).slowly(Duration::from_secs(2)));
    let mut call = curl(
        &world,
        1,
        &token(&world, 1),
        CHAT,
        &json!({ "model": "m", "stream": true }),
    );
    let mut call = call.stdout(Stdio::null()).spawn().unwrap();
    until(|| server.requests().len() == 1);
    call.kill().and_then(|()| call.wait()).unwrap();
    until(|| evidence(&world, "usage", &["output", "estimated"]) == json!([[9000, false]]));
}

#[test]
fn a_run_that_passes_its_budget_is_stopped_and_kept() {
    let script =
        r#"echo half >half; while ask /v1/chat/completions '{"model":"m"}'; do :; done; sleep 600"#;
    let (world, server) = with_model("openai", script, "max_tokens_per_run = 1000");
    (0..10).for_each(|_| server.queue(chat_reply(400, 0, 0)));
    let world = world.started();

    let job = world.wait(world.request("Fix"), "needs_attention");
    assert_eq!(
        json!([
            job["reason"],
            job["spend"]["tokens"],
            server.requests().len()
        ]),
        json!(["budget_exceeded", 1200, 3])
    );

    until(|| world.containers().is_empty());
    assert!(world.path("state/work/1-1/workspace/half").exists());
}

#[test]
fn the_daily_caps_hold_the_queue_across_repositories_and_restarts() {
    let (mut world, server) = with_model(
        "openai",
        ONE_CALL,
        "max_tokens_per_day = 1000\nfork_share = 0.1",
    );
    world
        .github
        .add_repo("acme/small")
        .commit("echo a >README.md");
    world.repos += "review = true\nreview_forks = true\n[[repo]]\nname = 'acme/small'\n\
                    model.max_tokens_per_day = 300";
    (0..4).for_each(|_| server.queue(chat_reply(300, 0, 0)));
    world.start();

    let held = |world: &cordon_testkit::World, id: u64, cause: &str| {
        world.cordon(&["poll"]);
        assert_says!(world.job(id)["wait"], cause);
        assert_eq!(world.job(id)["run"], 0);
    };

    world.wait(world.request_in("acme/small", "Fix"), "awaiting_approval");
    held(
        &world,
        world.request_in("acme/small", "Fix"),
        "acme/small's 300 tokens",
    );
    world.github.open_pull("one", From::Fork, "echo a >a");
    world.cordon(&["poll"]);
    world.wait(3, "awaiting_approval");
    world.github.open_pull("another", From::Fork, "echo b >b");
    held(&world, 4, "the forks' 100 tokens");
    for title in ["Past the fork", "The last"] {
        world.wait(world.request(title), "awaiting_approval");
    }
    world.restart();
    held(
        &world,
        world.request("One too many"),
        "the 1000 tokens for today are spent",
    );

    world
        .database()
        .execute("UPDATE spend SET day = date(day, '-1 day')", [])
        .unwrap();
    (0..3).for_each(|_| server.queue(chat_reply(1, 0, 0)));
    world.cordon(&["poll"]);
    world.wait(7, "awaiting_approval");
}

#[test]
fn a_call_that_is_left_running_or_times_out_on_the_way_is_not_free() {
    let (world, server) = waiting("openai", "");
    server.queue(Reply::json(504, json!({})));
    server.queue(chat_reply(1, 0, 1).slowly(Duration::from_secs(600)));
    let mut call = curl(&world, 1, &token(&world, 1), CHAT, &json!({ "model": "m" }));
    Ran::of(&mut call);
    let mut left = call
        .arg("--fail")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    until(|| server.requests().len() == 2);
    world.release(1, 1);

    assert_eq!(
        world.wait(1, "awaiting_approval")["spend"]["output"],
        2 * 4096
    );

    // The closing gateway either answers 503 or hangs up, whichever task ends first.
    assert!(!left.wait().unwrap().success());
}

#[test]
fn the_tokens_of_a_compaction_count() {
    let (world, server) = waiting("anthropic", "");
    let last = json!({ "input_tokens": 20, "output_tokens": 1 });
    let passes =
        json!([{ "type": "compaction", "input_tokens": 1000, "output_tokens": 300 }, last]);
    server.queue(Reply::json(
        200,
        json!({ "usage": { "input_tokens": 20, "output_tokens": 1, "iterations": passes } }),
    ));
    super::post(&world, "/v1/messages", json!({ "model": "m" }));
    assert_eq!(
        evidence(&world, "usage", &["input", "output"]),
        json!([[1020, 301]])
    );
}
