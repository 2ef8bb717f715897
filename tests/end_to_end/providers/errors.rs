//! What a provider's errors cost a job.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use cordon_testkit::{
    World, assert_says, be_patient,
    model::{ModelServer, Reply},
    until, until_it_says,
};
use serde_json::json;

use super::{CHAT, ONE_CALL, set, small_request, start_waiting, with_keys};
use crate::gateway::{WAITING, chat_reply, post};

const DIRECT: &str = "api = 'openai'\nurl = 'SERVER'\nkey.env = 'MODEL_KEY'";
const NO_CREDIT: &str = "Your credit balance is too low to access the API";

fn error(status: u16, message: &str) -> Reply {
    Reply::json(status, json!({ "error": { "message": message } }))
}

/// Has the server answer with `refusal`, until the returned flag is set.
fn refuse_with(server: &ModelServer, refusal: Reply) -> Arc<AtomicBool> {
    let is_mended = Arc::new(AtomicBool::new(false));
    let flag = is_mended.clone();
    server.answer_with(move |_| match flag.load(Ordering::SeqCst) {
        true => Some(chat_reply(1, 0, 1)),
        false => Some(refusal.clone()),
    });
    is_mended
}

fn until_all_wait(world: &World, cause: &str) {
    until(|| {
        let mut jobs = world.jobs().into_iter();
        jobs.all(|job| job["state"] == "queued" && job["wait"].to_string().contains(cause))
    });
}

#[test]
fn with_no_credit_twenty_jobs_spend_no_attempt_and_all_finish_once_it_is_back() {
    be_patient();
    let (mut world, server) = with_keys(ONE_CALL, DIRECT);
    world.top += "\nnotify = ['sh', '-c', 'cat >>events; echo $AWS_SECRET_ACCESS_KEY >>events']";
    set(&mut world, "AWS_SECRET_ACCESS_KEY", "madeUpSecret");
    world.worker = "attempts = 1\nretry_backoff = '1h'".into();
    let is_mended = refuse_with(&server, error(400, NO_CREDIT));
    world.start();

    for _ in 0..20 {
        let issue = world.github.open_issue("acme/app", "admin", "Fix", "");
        issue.label("admin");
    }
    world.cordon(&["poll"]);
    until_all_wait(&world, NO_CREDIT);
    assert_eq!(world.cordon(&["status"]).matches(NO_CREDIT).count(), 1);
    let events = || fs::read_to_string(world.path("events")).unwrap_or_default();
    until_it_says("provider_refuses", events);

    is_mended.store(true, Ordering::SeqCst);
    for id in 1..=20 {
        assert_eq!(world.wait(id, "awaiting_approval")["attempts_spent"], 0);
    }
    assert_eq!(events().matches(NO_CREDIT).count(), 1);
    assert!(!events().contains("madeUpSecret"));
    assert_eq!(world.json(&["status"])["troubles"], json!([]));
}

#[test]
fn a_bad_key_never_uses_up_a_job_and_its_work_goes_on_afterwards() {
    let script = format!("echo more >>notes; {ONE_CALL}");
    let (mut world, server) = with_keys(&script, DIRECT);
    let gemini = json!([{ "error": { "message": "API key not valid." } }]);
    let is_mended = refuse_with(&server, Reply::json(400, gemini));
    world.start();

    // Three lost runs would make the job need attention.
    world.request("Fix");
    for run in 1..=4 {
        until(|| world.job(1)["run"] == run);
        until_all_wait(&world, "refuses Cordon's credential");
        is_mended.store(run == 4, Ordering::SeqCst);
        world.cordon(&["resume"]);
    }
    world.wait(1, "awaiting_approval");
    assert_eq!(world.cordon(&["diff", "1"]).matches("+more").count(), 5);
}

#[test]
fn only_the_jobs_of_that_provider_wait() {
    let (mut world, server) = with_keys(
        ONE_CALL,
        "api = 'openai'\nprovider = 'azure'\nurl = 'SERVER'",
    );
    let other = ModelServer::start();
    other.queue(chat_reply(1, 0, 1));
    world.github.add_repo("acme/lib").commit("touch README.md");
    world.repos += &format!("[[repo]]\nname = 'acme/lib'\nmodel.url = '{}'", other.url);
    world.start();

    world.request("Fix");
    until_all_wait(&world, "AZURE_TENANT_ID is not set");
    world.wait(world.request_in("acme/lib", "Fix"), "awaiting_approval");
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn a_worker_that_has_the_provider_repeat_those_words_blocks_nobody() {
    let twice = r#"for _ in 1 2; do ask /v1/responses '{"model":"m"}'; done"#;
    let (mut world, server) = with_keys(twice, DIRECT);
    world.worker = "attempts = 1".into();
    server.answer_with(|request| match request.path() {
        CHAT => Some(chat_reply(1, 0, 1)),
        _ => Some(error(400, "Unknown field `credit balance`")),
    });
    world.start();

    world.wait(world.request("Fix"), "failed");
    let requests = server.requests();
    let paths: Vec<_> = requests.iter().map(|request| request.path()).collect();
    assert_eq!(paths, ["/v1/responses", CHAT, "/v1/responses"]);
    assert_eq!(world.json(&["status"])["troubles"], json!([]));
}

#[test]
fn a_lack_of_credit_counts_inside_a_stream_and_when_only_large_calls_are_refused() {
    let in_a_stream = json!({ "error": { "code": "insufficient_quota" } });
    for (first, words) in [
        (Reply::stream(&[in_a_stream]), "Check your plan"),
        (error(402, "Add credits"), "Add credits"),
    ] {
        let (mut world, server) = with_keys(WAITING, DIRECT);
        server.queue(first);
        server.answer_with(move |request| {
            let limit = request.body["max_completion_tokens"].as_u64()?;
            let can_pay = words == "Add credits" && limit < 1000;
            Some(match can_pay {
                true => chat_reply(1, 0, 1),
                false => error(402, words),
            })
        });
        start_waiting(&mut world);

        post(&world, CHAT, small_request());
        assert_says!(world.json(&["status"])["troubles"], "no credit", words);
    }
}

#[test]
fn one_model_that_is_refused_holds_up_no_other_on_its_server() {
    let script = r#"ask /v1/chat/completions "{\"model\":\"$CORDON_MODEL\"}" && fix"#;
    let (mut world, server) = with_keys(script, DIRECT);
    server.answer_with(|request| match request.body["model"] == "m" {
        true => Some(error(403, "No access to this model")),
        false => Some(chat_reply(1, 0, 1)),
    });
    world.github.add_repo("acme/lib").commit("touch README.md");
    world.repos += "[[repo]]\nname = 'acme/lib'\nmodel.name = 'other'";
    world.start();

    world.request("Fix");
    until_all_wait(&world, "No access to this model");
    world.wait(world.request_in("acme/lib", "Fix"), "awaiting_approval");
}

#[test]
fn a_short_overload_is_waited_out_and_a_long_one_is_passed_on() {
    let (mut world, server) = with_keys(WAITING, &format!("{DIRECT}\noverload_wait = '30s'"));
    start_waiting(&mut world);

    server.queue(error(529, "Overloaded"));
    server.queue(error(429, "Slow down").with("retry-after-ms", "600"));
    server.queue(error(503, "Busy"));
    server.queue(chat_reply(7, 0, 0));
    assert_says!(post(&world, CHAT, small_request()).stdout, "200 OK");

    server.queue(error(429, "Slow down").with("retry-after-ms", "31000"));
    let reply = post(&world, CHAT, small_request()).stdout;
    assert_says!(reply, "429", "retry-after-ms: 31000");

    world.release(1, 1);
    let job = world.wait(1, "awaiting_approval");
    assert_eq!(json!([job["run"], job["spend"]["tokens"]]), json!([1, 7]));
}

#[test]
fn the_doctor_makes_one_tiny_call_and_fails_in_the_providers_words() {
    let (world, server) = with_keys("", &DIRECT.replace("openai", "anthropic"));
    world.write_config();
    let workspace = "anthropic-workspace-id is required";

    for (reply, standing, words) in [
        (chat_reply(1, 0, 1), "ok", "answered a call"),
        (error(400, NO_CREDIT), "fail", "too low to access"),
        (error(400, workspace), "fail", "`headers`"),
        (error(404, "No such model"), "fail", "Check `model.name`"),
        (error(200, "Late failure"), "fail", "Late failure"),
    ] {
        server.queue(reply);
        let ran = world.try_cordon(&["doctor", "--json"]);
        let checks: Vec<serde_json::Value> = serde_json::from_str(&ran.stdout).unwrap();
        let check = checks.iter().find(|it| it["check"] == "model").unwrap();
        assert_eq!(check["standing"], standing, "{check}");
        assert_says!(check, words);
    }

    let calls = server.requests();
    assert_eq!(calls.len(), 5);
    assert_says!(calls[0].head, "POST /v1/messages ", "anthropic-version");
    assert_eq!(calls[0].body["max_tokens"], 16);
}
