//! What passes through the model route, and what does not.

use std::{io::Write, os::unix::net::UnixStream, process::Command, time::Duration};

use cordon_testkit::{
    Ran, assert_says, docker,
    model::{KEY, ModelServer, Reply},
    until, until_it_says,
};
use serde_json::{Value, json};

use super::{CHAT, WAITING, chat_reply, curl, evidence, post, token, waiting, with_model};

const USAGE: [&str; 4] = ["input", "cache_read", "output", "estimated"];

/// Checks that the gateway counts a whole reply and a stream alike. Each reply must report 100
/// fresh tokens in, 1,000 cached and 20 out, and ask to run `ls`.
fn counts_both_ways(api: &str, path: &str, request: Value, whole: Value, events: &[Value]) {
    let (world, server) = waiting(api, "");
    for (reply, stream) in [
        (Reply::json(200, whole), false),
        (Reply::stream(events).in_pieces(), true),
    ] {
        let mut request = request.clone();
        request["stream"] = stream.into();
        server.queue(reply.clone());
        let ran = post(&world, path, request);
        assert!(
            ran.status == 0 && ran.stdout.ends_with(&reply.text()),
            "{}{}",
            ran.stdout,
            ran.stderr
        );
    }

    let call = json!(["shell", r#"{"command":"ls"}"#]);
    assert_eq!(
        evidence(&world, "tool_call", &["name", "arguments"]),
        json!([call, call])
    );
    assert_eq!(
        evidence(&world, "usage", &USAGE),
        json!([[100, 1000, 20, false], [100, 1000, 20, false]])
    );
    assert_eq!(
        evidence(&world, "context", &["system", "tools"]),
        json!([["Be brief.", request["tools"]]])
    );
    assert_says!(
        world.cordon(&["evidence", "1"]),
        "the tools [shell]",
        "tool call shell {\"command\":\"ls\"}"
    );

    world.release(1, 1);
    let job = world.wait(1, "awaiting_approval");
    assert_eq!(
        job["spend"],
        json!({ "input": 200, "cache_read": 2000, "output": 40, "tokens": 440, "dollars": null })
    );

    let digest = world.repo.sh(&format!(
        "sha256sum <{} | head -c 64",
        world.path("state/logs/1-1-agent.evidence").display()
    ));
    assert_says!(job["timeline"], digest);

    let header = if api == "anthropic" {
        format!("x-api-key: {KEY}")
    } else {
        format!("authorization: Bearer {KEY}")
    };
    assert_says!(server.requests()[1].head, format!("POST {path} "), header);
    assert!(!server.requests()[1].head.contains(&token(&world, 1)));
    assert_eq!(
        server.requests()[1].body["stream_options"]["include_usage"] == true,
        path == CHAT
    );
}

#[test]
fn anthropic_messages() {
    let usage = json!({
        "input_tokens": 60,
        "cache_creation_input_tokens": 40,
        "cache_read_input_tokens": 1000,
        "output_tokens": 20,
    });
    let mut first = usage.clone();
    first["output_tokens"] = 1.into();
    let part = |text| {
        json!({
            "type": "content_block_delta",
            "index": 1,
            "delta": { "type": "input_json_delta", "partial_json": text },
        })
    };
    counts_both_ways(
        "anthropic",
        "/v1/messages?beta=true",
        json!({
            "model": "m",
            "system": [{ "type": "text", "text": "Be brief." }],
            "tools": [{ "name": "shell" }],
        }),
        json!({
            "content": [{ "type": "tool_use", "name": "shell", "input": { "command": "ls" } }],
            "usage": usage,
        }),
        &[
            json!({ "type": "message_start", "message": { "usage": first } }),
            json!({
                "type": "content_block_start",
                "index": 1,
                "content_block": { "type": "tool_use", "name": "shell", "input": {} },
            }),
            part("{\"command\":"),
            part("\"ls\"}"),
            json!({ "type": "message_delta", "usage": { "output_tokens": 20 } }),
            json!({ "type": "message_stop" }),
        ],
    );
}

#[test]
fn openai_responses() {
    let usage = json!({
        "input_tokens": 1100,
        "input_tokens_details": { "cached_tokens": 1000 },
        "output_tokens": 20,
    });
    let call =
        json!({ "type": "function_call", "name": "shell", "arguments": r#"{"command":"ls"}"# });
    counts_both_ways(
        "openai",
        "/v1/responses",
        json!({
            "model": "small",
            "instructions": "Be brief.",
            "tools": [{ "type": "function", "name": "shell" }],
        }),
        json!({ "output": [call], "usage": usage, "error": null }),
        &[
            json!({ "type": "response.output_item.done", "output_index": 0, "item": call }),
            json!({ "type": "response.completed", "response": { "usage": usage, "error": null } }),
        ],
    );
}

#[test]
fn openai_chat_completions() {
    let usage = json!({
        "prompt_tokens": 1100,
        "prompt_tokens_details": { "cached_tokens": 1000 },
        "completion_tokens": 20,
    });
    let calls = |function: Value| json!({ "tool_calls": [{ "index": 0, "function": function }] });
    let tools = json!([{ "type": "function", "function": { "name": "shell" } }]);
    counts_both_ways(
        "openai",
        CHAT,
        json!({
            "model": "m",
            "messages": [{ "role": "system", "content": "Be brief." }],
            "tools": tools,
        }),
        json!({
            "choices": [{
                "message": calls(json!({ "name": "shell", "arguments": r#"{"command":"ls"}"# })),
            }],
            "usage": usage,
        }),
        &[
            json!({
                "choices": [{
                    "delta": calls(json!({ "name": "shell", "arguments": "{\"command\":" })),
                }],
                "usage": null,
            }),
            json!({ "choices": [{ "delta": calls(json!({ "arguments": "\"ls\"}" })) }] }),
            json!({ "choices": [], "usage": usage }),
            json!("[DONE]"),
        ],
    );
}

#[test]
fn only_inference_with_a_configured_model_and_this_runs_token_passes() {
    let (world, server) = waiting("openai", "");
    world.until_held(world.request("Another"));
    let fine = json!({ "model": "m" });
    for path in [
        "/v1/files",
        "/slots",
        "/v1/messages",
        "/v1/responses/../files",
        "/v1/responses/resp_1",
    ] {
        assert_says!(
            post(&world, path, fine.clone()).stdout,
            "404",
            "inference paths"
        );
    }

    for (body, why) in [
        (json!({ "model": "dear" }), "must be m or small"),
        (
            json!({ "model": "m", "tools": [{ "type": "web_search" }] }),
            "runs at the provider",
        ),
        (
            json!({ "model": "m", "input": [{ "image_url": "https://x.test/a" }] }),
            "fetch something",
        ),
    ] {
        assert_says!(post(&world, "/v1/responses", body).stdout, "400", why);
    }

    assert_says!(
        Ran::of(&mut curl(&world, 1, &token(&world, 2), CHAT, &fine)).stdout,
        "401"
    );
    assert_eq!(
        (
            server.requests().len(),
            evidence(&world, "refused", &["why"])
                .as_array()
                .unwrap()
                .len()
        ),
        (0, 9)
    );

    server.queue(chat_reply(1, 0, 1));
    let headers = [
        "openai-organization: other",
        "accept-encoding: gzip",
        "openai-beta: yes",
    ]
    .map(|header| ["-H", header]);
    Ran::of(
        curl(
            &world,
            1,
            &token(&world, 1),
            &format!("{CHAT}?model=dear"),
            &fine,
        )
        .args(headers.concat()),
    );
    let head = &server.requests()[0].head;

    assert!(
        head.contains("openai-beta")
            && !["other", "gzip", "dear"]
                .iter()
                .any(|word| head.contains(word)),
        "{head}"
    );

    world.cordon(&["kill", "1"]);
    until(|| post(&world, CHAT, fine.clone()).status != 0);
}

#[test]
fn the_key_is_nowhere_even_when_the_provider_echoes_it() {
    let script =
        r#"env; cat /cordon/*; ls /sys/class/net; ask /v1/chat/completions '{"model":"m"}'; hold"#;
    let (world, server) = with_model("openai", &format!("echo $CORDON_MODEL_TOKEN; {script}"), "");
    let echo = json!({ "error": { "message": format!("{KEY} is wrong") } });
    server.queue(Reply::stream(std::slice::from_ref(&echo)).in_pieces());
    server.queue(Reply::json(401, echo));
    let world = world.started();

    world.until_held(world.request("Fix"));
    assert_says!(
        world.log(1),
        "CORDON_MODEL_URL=http://127.0.0.1:8787\n",
        "CORDON_MODEL=m\n",
        "\nlo\n",
        "[secret] is wrong"
    );

    let reply = post(&world, CHAT, json!({ "model": "m" })).stdout;
    assert_says!(reply, "401", "[secret] is wrong", "x-should-retry: false");
    assert!(
        !reply.contains(KEY)
            && !reply.contains("x-account")
            && !docker(&["inspect", &world.containers()[0]]).contains(KEY)
    );

    world.release(1, 1);
    until_it_says("[secret]", || world.job(1)["timeline"].to_string());
    assert_eq!(
        Ran::of(
            Command::new("grep")
                .args(["-rlF", "-D", "skip", KEY])
                .arg(world.path(""))
        )
        .stdout,
        ""
    );
}

#[test]
fn a_providers_failure_is_the_infrastructures_and_a_bad_request_is_the_workers() {
    let (mut world, server) = with_model(
        "openai",
        r#"ask /v1/chat/completions '{"model":"m"}'; true"#,
        "overload_wait = '0s'",
    );
    world.worker = "attempts = 1\nretry_backoff = '1h'".into();
    world.start();

    for status in [401, 429, 503] {
        server.queue(Reply::json(status, json!({})));
        let id = world.request("Fix");
        let cause = format!("the model's provider failed: it answered {status}");
        until_it_says(&cause, || world.job(id)["wait"].to_string());
        until(|| world.job(id)["state"] == "queued");
        assert_eq!(
            json!([
                world.job(id)["attempts_spent"],
                world.job(id)["spend"]["tokens"]
            ]),
            json!([0, 0])
        );

        let behind = world.request("Behind it");
        assert_says!(world.job(behind)["wait"], cause);
        assert_eq!(world.job(behind)["run"], 0);

        world.cordon(&["discard", &behind.to_string()]);
        world.cordon(&["resume"]);
    }

    assert_says!(
        world.cordon(&["status"]),
        "job 1 waits: the model's provider failed"
    );

    server.queue(Reply::json(429, json!({})));
    world
        .github
        .open_issue("acme/app", "stranger", "Theirs", "")
        .label("maintainer");
    world.cordon(&["poll"]);
    until_it_says("answered 429", || world.job(7)["wait"].to_string());
    server.queue(Reply::json(400, json!({})));
    world.wait(world.request("Fix"), "failed");
}

#[test]
fn a_stream_that_is_cut_never_looks_complete_and_is_still_counted() {
    let (world, server) = waiting("anthropic", "");
    let events = [
        json!({
            "type": "message_start",
            "message": { "usage": { "input_tokens": 500, "output_tokens": 1 } },
        }),
        json!({
            "type": "content_block_delta",
            "index": 0,
            "delta": { "type": "text_delta", "text": "a".repeat(300) },
        }),
    ];

    // In the first reply the connection breaks. The second ends cleanly, but before its last event.
    for reply in [
        Reply::stream(&events)
            .slowly(Duration::from_millis(20))
            .cut(),
        Reply::stream(&events),
    ] {
        server.queue(reply);
        assert_ne!(
            post(
                &world,
                "/v1/messages",
                json!({ "model": "m", "stream": true })
            )
            .status,
            0
        );
    }

    until(|| {
        evidence(&world, "usage", &USAGE) == json!([[500, 0, 100, true], [500, 0, 100, true]])
    });
}

#[test]
fn a_run_keeps_its_route_and_its_spend_across_a_restart() {
    let script = concat!(
        r#"ask /v1/chat/completions '{"model":"m"}'; hold; "#,
        r#"ask /v1/chat/completions '{"model":"m"}'; sleep 600"#,
    );
    let (world, server) = with_model("openai", script, "max_tokens_per_run = 1000");
    (0..2).for_each(|_| server.queue(chat_reply(600, 0, 0)));
    let mut world = world.started();

    world.until_held(world.request("Fix"));
    until(|| world.job(1)["spend"]["tokens"] == 600);
    world.crash();
    world.release(1, 1);
    world.start();
    assert_eq!(world.wait(1, "needs_attention")["spend"]["tokens"], 1200);
}

#[test]
fn a_worker_that_stalls_or_floods_its_gateway_holds_up_no_other() {
    let (world, server) = waiting("openai", "");
    let socket = world.path("state/sandboxes/oci/1-1-agent/link/gateway.sock");
    std::fs::write(world.path("huge"), vec![b' '; 33 << 20]).unwrap();
    let mut huge = curl(&world, 1, &token(&world, 1), CHAT, &json!({ "model": "m" }));
    Ran::of(
        huge.args(["--data-binary", "@huge"])
            .current_dir(world.path("")),
    );
    assert_says!(evidence(&world, "refused", &["why"]), "under 32 MiB");

    let stalled: Vec<_> = (0..100)
        .map(|_| UnixStream::connect(&socket).unwrap())
        .collect();
    stalled
        .iter()
        .for_each(|mut stream| stream.write_all(b"POST /v1/respo").unwrap());

    world.until_held(world.request("Another"));
    server.queue(chat_reply(1, 0, 1));
    assert_says!(
        Ran::of(&mut curl(
            &world,
            2,
            &token(&world, 2),
            CHAT,
            &json!({ "model": "m" })
        ))
        .stdout,
        "200 OK"
    );
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_repositorys_own_server_needs_no_key_and_gets_none_and_the_host_executor_has_a_route_too() {
    let script = concat!(
        r#"curl -s --noproxy '*' -H "x-api-key: $CORDON_MODEL_TOKEN" -d '{"model":"m"}' "#,
        "$CORDON_MODEL_URL/v1/responses; fix",
    );
    let (mut world, _) = with_model("openai", WAITING, "");
    let own = ModelServer::start();
    world.script = script.into();
    world.sandbox = "executor = 'host'\ntrust_host = true".into();
    world.repos += &format!("model.url = '{}'", own.url);
    own.queue(Reply::json(
        200,
        json!({ "usage": { "input_tokens": 3, "output_tokens": 4 } }),
    ));
    world.start();

    assert_eq!(
        world.wait(world.request("Fix"), "awaiting_approval")["spend"]["tokens"],
        7
    );
    assert!(!own.requests()[0].head.contains("authorization"));
}
