//! The providers behind the gateway: their addresses, credentials, errors and prices.

mod budgets;
mod config;
mod errors;
mod init;
pub mod logins;
mod sdks;

use cordon_testkit::{
    World,
    model::{KEY, ModelServer},
};
use serde_json::{Value, json};

use crate::{gateway::ASK, world};

const CHAT: &str = "/v1/chat/completions";
const MESSAGES: &str = "/v1/messages";
/// A worker that makes one call, and fails if that call fails.
const ONE_CALL: &str = r#"ask /v1/chat/completions '{"model":"m"}' && fix"#;

/// Returns a world whose `[model]` has the name `m` and these `keys`, and the model's server.
/// `SERVER` in the keys stands for that server's address.
pub fn with_keys(script: &str, keys: &str) -> (World, ModelServer) {
    let mut world = world(&format!("{ASK}{script}"));
    let server = ModelServer::start();
    let keys = keys.replace("SERVER", &server.url);
    world
        .repos
        .insert_str(0, &format!("[model]\nname = 'm'\n{keys}\n"));
    set(&mut world, "MODEL_KEY", KEY);
    (world, server)
}

fn set(world: &mut World, name: &str, value: &str) {
    world.environment.push((name.into(), value.into()));
}

/// Starts the daemon and job 1, whose worker must be [`crate::gateway::WAITING`].
fn start_waiting(world: &mut World) {
    world.start();
    world.until_held(world.request("Fix"));
}

fn small_request() -> Value {
    json!({ "model": "m" })
}
