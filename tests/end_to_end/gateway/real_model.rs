//! Puts llama.cpp's server and a small model behind the gateway. `make test-model` runs these
//! tests.

use std::{
    env, fs,
    process::{Child, Command, Stdio},
};

use cordon_testkit::{World, assert_says, eventually, model::KEY, run, until};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{ASK, CHAT, evidence};
use crate::world;

const QUESTION: &str = "What is the capital of France?";
const COUNTS: [&str; 3] = ["input", "cache_read", "output"];

#[test]
#[ignore = "needs a real model: make test-model"]
fn anthropic_messages() {
    answers_and_is_counted("anthropic", "/v1/messages", conversation(), |parts| {
        let usage = parts[0]
            .pointer("/message/usage")
            .unwrap_or(&parts[0]["usage"]);
        let last = last_at(parts, &["/usage"]);
        (
            text_at(parts, &["/content/0/text", "/delta/text"]),
            [
                &usage["input_tokens"],
                &usage["cache_read_input_tokens"],
                &last["output_tokens"],
            ]
            .map(number),
        )
    });
}

#[test]
#[ignore = "needs a real model: make test-model"]
fn openai_responses() {
    let request =
        json!({ "model": "m", "temperature": 0, "max_output_tokens": 16, "input": QUESTION });
    answers_and_is_counted("openai", "/v1/responses", request, |parts| {
        let usage = last_at(parts, &["/usage", "/response/usage"]);
        let cached = number(&usage["input_tokens_details"]["cached_tokens"]);
        (
            text_at(parts, &["/output/0/content/0/text", "/delta"]),
            [
                number(&usage["input_tokens"]) - cached,
                cached,
                number(&usage["output_tokens"]),
            ],
        )
    });
}

/// The request does not ask for a stream's usage, so the server sends it only if the gateway does.
#[test]
#[ignore = "needs a real model: make test-model"]
fn openai_chat_completions() {
    answers_and_is_counted("openai", CHAT, conversation(), |parts| {
        let usage = last_at(parts, &["/usage"]);
        let cached = number(&usage["prompt_tokens_details"]["cached_tokens"]);
        (
            text_at(
                parts,
                &["/choices/0/message/content", "/choices/0/delta/content"],
            ),
            [
                number(&usage["prompt_tokens"]) - cached,
                cached,
                number(&usage["completion_tokens"]),
            ],
        )
    });
}

#[test]
#[ignore = "needs a real model: make test-model"]
fn a_budget_stops_the_run_at_the_first_call_that_passes_it() {
    const BUDGET: u64 = 70;
    let server = LlamaServer::start();

    // This worker never gives up, so only the daemon can end the run.
    let script = format!(
        "while :; do ask {CHAT} '{}' || sleep 0.1; done",
        conversation()
    );

    // The server's metrics leave cached tokens out, so the budget does too.
    let settings = format!("max_tokens_per_run = {BUDGET}\ncache_read_weight = 0.0");
    let world = server.behind_the_gateway("openai", &script, &settings);

    let job = world.wait(world.request("Ask"), "needs_attention");
    assert_eq!(job["reason"], "budget_exceeded");
    until(|| world.containers().is_empty());
    let spent: u64 = server.tokens().iter().sum();
    assert_eq!(job["spend"]["tokens"], spent);

    let calls = evidence(&world, "usage", &["input", "output"]);
    let last = calls.as_array().unwrap().last().unwrap();
    let before = spent - number(&last[0]) - number(&last[1]);
    assert!(0 < before && before <= BUDGET && BUDGET < spent, "{calls}");
}

/// Asks the model from inside the sandbox, first for a whole reply and then for a stream. `read` is
/// given the one object of the whole reply, or the events of the stream. It returns the text and
/// the `COUNTS` that it finds there.
fn answers_and_is_counted(
    api: &str,
    path: &str,
    request: Value,
    read: fn(&[Value]) -> (String, [u64; 3]),
) {
    let server = LlamaServer::start();
    let mut streamed = request.clone();
    streamed["stream"] = true.into();
    let script = format!(
        "ask {path} '{request}' >$output/whole && ask {path} '{streamed}' >$output/stream && \
         hold && fix"
    );
    let world = server.behind_the_gateway(api, &script, "");
    world.until_held(world.request("Ask"));

    let saved = |name| fs::read_to_string(world.path("state/work/1-1/output").join(name)).unwrap();
    let events: Vec<Value> = (saved("stream").lines())
        .filter_map(|line| line.strip_prefix("data: ").filter(|data| *data != "[DONE]"))
        .map(|data| serde_json::from_str(data).unwrap())
        .collect();
    let [first, second] =
        [vec![serde_json::from_str(&saved("whole")).unwrap()], events].map(|parts| {
            let (text, counts) = read(&parts);
            assert_says!(text, "Paris");
            counts
        });
    assert!(
        second[1] > 0,
        "the same prompt again should come from the server's cache: {second:?}"
    );

    world.release(1, 1);
    let job = world.wait(1, "awaiting_approval");
    assert_eq!(evidence(&world, "usage", &COUNTS), json!([first, second]));
    assert_eq!(
        evidence(&world, "usage", &["estimated"]),
        json!([[false], [false]])
    );

    let [input, cache_read, output] = COUNTS.map(|name| number(&job["spend"][name]));
    assert_eq!([input, output], server.tokens());
    assert_eq!(cache_read, first[1] + second[1]);
}

/// Returns a request that is valid for both Messages and Chat Completions.
fn conversation() -> Value {
    json!({
        "model": "m",
        "temperature": 0,
        "max_tokens": 16,
        "messages": [{ "role": "user", "content": QUESTION }],
    })
}

fn text_at(parts: &[Value], places: &[&str]) -> String {
    parts
        .iter()
        .filter_map(|part| {
            places
                .iter()
                .find_map(|place| part.pointer(place)?.as_str())
        })
        .collect()
}

fn last_at<'a>(parts: &'a [Value], places: &[&str]) -> &'a Value {
    let found = parts
        .iter()
        .rev()
        .find_map(|part| places.iter().find_map(|place| part.pointer(place)));
    found.unwrap_or_else(|| panic!("none of {places:?} is in {parts:?}"))
}

fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("{value} is not a count"))
}

/// A running llama.cpp server. Each test has its own, so that the server's totals count only that
/// test's calls.
struct LlamaServer {
    url: String,
    process: Child,
    log: NamedTempFile,
}

impl LlamaServer {
    fn start() -> Self {
        let given =
            |name| env::var(name).unwrap_or_else(|_| panic!("`make test-model` sets {name}"));
        let log = NamedTempFile::new().unwrap();
        let process = Command::new(given("CORDON_LLAMA_SERVER"))
            .args([
                "--model",
                &given("CORDON_TEST_MODEL"),
                "--api-key",
                KEY,
                "--metrics",
            ])
            .args([
                "--host",
                "127.0.0.1",
                "--port",
                "0",
                "--ctx-size",
                "512",
                "--parallel",
                "1",
            ])
            // Several tests run at once, and each server would otherwise take every core.
            .args(["--threads", "1"])
            .stdin(Stdio::null())
            .stdout(log.as_file().try_clone().unwrap())
            .stderr(log.as_file().try_clone().unwrap())
            .spawn()
            .unwrap();
        let mut server = Self {
            url: String::new(),
            process,
            log,
        };
        server.url = eventually(|| {
            assert!(
                server.process.try_wait().unwrap().is_none(),
                "llama-server has exited"
            );
            let log = server.log();
            let url = log
                .split_once("server is listening on ")
                .and_then(|(_, rest)| rest.split_once('\n'));
            let url = url.and_then(|(line, _)| line.split(' ').next());
            url.map(Into::into)
                .ok_or("llama-server is not listening".into())
        });
        until(|| server.get("/health").output().unwrap().status.success());
        server
    }

    fn behind_the_gateway(&self, api: &str, script: &str, settings: &str) -> World {
        let mut world = world(&format!("{ASK}{script}"));
        let table = format!(
            "[model]\napi = '{api}'\nurl = '{}'\nname = 'm'\nkey.env = 'MODEL_KEY'\n{settings}\n",
            self.url
        );
        world.repos.insert_str(0, &table);
        world.environment.push(("MODEL_KEY".into(), KEY.into()));
        world.started()
    }

    /// Returns how many prompt tokens the server has processed and how many it has generated, by
    /// its own metrics.
    fn tokens(&self) -> [u64; 2] {
        let metrics = run(&mut self.get("/metrics"));
        [
            "llamacpp:prompt_tokens_total ",
            "llamacpp:tokens_predicted_total ",
        ]
        .map(|name| {
            let value = metrics
                .lines()
                .find_map(|line| line.strip_prefix(name)?.parse().ok());
            value.unwrap_or_else(|| panic!("{name}is not in:\n{metrics}"))
        })
    }

    fn get(&self, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args([
            "-fsS",
            "--max-time",
            "60",
            "--noproxy",
            "*",
            "--oauth2-bearer",
            KEY,
        ]);
        curl.arg(format!("{}{path}", self.url));
        curl
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into()
    }
}

impl Drop for LlamaServer {
    fn drop(&mut self) {
        self.process
            .kill()
            .and_then(|()| self.process.wait())
            .unwrap();
        if std::thread::panicking() {
            eprintln!("llama-server's log:\n{}", self.log());
        }
    }
}
