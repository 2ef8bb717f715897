//! The gateway between a worker and its model.

pub mod credentials;
mod harnesses;
mod packages;
pub mod presets;
pub mod proxy;
mod real_model;
mod route;
mod spend;
mod upgrade;

use std::process::Command;

use cordon_testkit::{
    Ran, World,
    model::{KEY, ModelServer, Reply},
};
use serde_json::{Value, json};

use crate::world;

/// Defines the shell function `ask PATH BODY`, which calls the model from inside the sandbox.
pub const ASK: &str = concat!(
    r#"ask() { wget -q -O - --header "Authorization: Bearer $CORDON_MODEL_TOKEN" --post-data "#,
    r#""$2" "$CORDON_MODEL_URL$1"; }
"#,
);
/// A worker that prints its token and waits. A test can then call the gateway in the worker's
/// place, with a client that reports more than `wget` does.
pub const WAITING: &str = "echo $CORDON_MODEL_TOKEN; hold; fix";
const CHAT: &str = "/v1/chat/completions";

/// Returns a world whose worker can call `ask`, and the server behind its gateway. `settings` are
/// more lines for `[model]`.
pub fn with_model(api: &str, script: &str, settings: &str) -> (World, ModelServer) {
    let mut world = world(&format!("{ASK}{script}"));
    let server = ModelServer::start();
    let table = format!(
        "[model]\napi = '{api}'\nurl = '{}/v1/'\nname = ['m', 'small']\nkey.env = 'MODEL_KEY'\n\
         {settings}\n",
        server.url
    );
    world.repos.insert_str(0, &table);
    world.environment.push(("MODEL_KEY".into(), KEY.into()));
    (world, server)
}

fn waiting(api: &str, settings: &str) -> (World, ModelServer) {
    let (world, server) = with_model(api, WAITING, settings);
    let world = world.started();
    world.until_held(world.request("Fix"));
    (world, server)
}

pub fn token(world: &World, job: u64) -> String {
    world.log(job).lines().next().unwrap().into()
}

/// Builds a `curl` command that calls the gateway's socket of a job's first run. The command prints
/// the reply's head and body.
pub fn curl(world: &World, job: u64, token: &str, path: &str, body: &Value) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["-sSi", "--path-as-is", "--noproxy", "*", "--unix-socket"]);
    curl.arg(world.path(&format!(
        "state/sandboxes/oci/{job}-1-agent/link/gateway.sock"
    )));
    curl.args([
        "-H",
        &format!("x-api-key: {token}"),
        "-d",
        &body.to_string(),
        &format!("http://localhost{path}"),
    ]);
    curl
}

pub fn post(world: &World, path: &str, body: Value) -> Ran {
    Ran::of(&mut curl(world, 1, &token(world, 1), path, &body))
}

/// Returns a Chat Completions reply that reports these counts of tokens, and says nothing.
pub fn chat_reply(input: u32, cached: u32, output: u32) -> Reply {
    let usage = json!({
        "prompt_tokens": input,
        "completion_tokens": output,
        "prompt_tokens_details": { "cached_tokens": cached },
    });
    Reply::json(200, json!({ "choices": [], "usage": usage }))
}

/// Returns the values of `fields` in each entry of job 1's evidence that has the type `kind`.
fn evidence(world: &World, kind: &str, fields: &[&str]) -> Value {
    let entries = world.json(&["evidence", "1"]);
    let of_the_kind = entries
        .as_array()
        .unwrap()
        .iter()
        .filter(|entry| entry["type"] == kind);
    of_the_kind
        .map(|entry| {
            fields
                .iter()
                .map(|field| entry[field].clone())
                .collect::<Value>()
        })
        .collect()
}
