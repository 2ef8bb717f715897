//! Compares the gateway with the vendors' own libraries. `make test-providers` runs these tests.

use std::{collections::BTreeMap, fs, time::Duration};

use cordon_testkit::{
    World,
    cloud::Cloud,
    model::{ModelServer, Received, Reply},
    run,
};
use serde_json::{Value, json};

use super::{MESSAGES, logins::write_key_file, set, start_waiting, with_keys};
use crate::gateway::{WAITING, curl, post, token};

const RESPONSES: &str = "/v1/responses";
const KEY: &str = "\nkey.env = 'MODEL_KEY'";
const MANTLE: &str = "api = 'anthropic'\nprovider = 'bedrock'\nmantle = true\nregion = 'us-east-1'";
const BEDROCK: &str = "api = 'openai'\nprovider = 'bedrock'\nregion = 'us-east-1'";
const VERTEX: &str =
    "api = 'anthropic'\nprovider = 'vertex'\nregion = 'us-east5'\nproject = 'acme'";

/// Runs `tests/kit/sdks.py` with `input`. It has only the world's variables.
fn sdks(world: &World, arguments: &[&str], input: &str) -> String {
    let libraries = std::env::var("CORDON_SDKS").expect("run `make test-providers`");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kit/sdks.py");
    fs::write(world.path("input"), input).unwrap();
    let mut python = world.shell(r#"python3 "$@" <input"#);
    run(python
        .env("PYTHONPATH", libraries)
        .arg(script)
        .args(arguments))
}

fn headers(request: &Received) -> BTreeMap<String, String> {
    let lines = request.head.lines().skip(1);
    let pairs = lines.filter_map(|line| line.split_once(": "));
    pairs
        .map(|(name, value)| (name.to_lowercase(), value.into()))
        .collect()
}

/// Returns what a provider acts on. Of a signature, that is the key and the scope.
fn essence(request: &Received) -> Value {
    let mut headers = headers(request);
    let names =
        "authorization x-api-key api-key x-amz-security-token anthropic-version content-type";
    headers.retain(|name, _| names.split(' ').any(|it| it == name));
    for value in headers.values_mut() {
        value.truncate(value.find(", SignedHeaders").unwrap_or(value.len()));
    }
    json!({ "path": request.path(), "headers": headers, "body": request.body })
}

fn started(keys: &str) -> (World, ModelServer) {
    let (mut world, server) = with_keys(WAITING, &format!("url = 'SERVER'\n{keys}"));
    set(&mut world, "AWS_ACCESS_KEY_ID", "ASIAMADEUPMADEUP0000");
    set(&mut world, "AWS_SECRET_ACCESS_KEY", "madeUp/Secret+Key");
    set(&mut world, "AWS_SESSION_TOKEN", "madeUpSessionToken");
    server.answer_with(|request| match request.body["stream"] == true {
        true => Some(Reply::stream(&[json!({ "type": "message_stop" })])),
        false => Some(Reply::json(200, json!({ "output": [] }))),
    });
    start_waiting(&mut world);
    (world, server)
}

/// Sends one call through the vendor's library and one through the gateway, and returns both.
fn both(case: &str, keys: &str, path: &str) -> (World, [Received; 2]) {
    let (world, server) = started(keys);
    sdks(&world, &["send", case, &server.url], "");

    let messages = json!([{ "role": "user", "content": "Grüß dich" }]);
    let mut body = match (path, case) {
        (RESPONSES, _) => json!({ "model": "m", "input": messages }),
        (MESSAGES, _) => json!({ "model": "m", "max_tokens": 5, "messages": messages }),
        _ => json!({ "model": "m", "messages": messages }),
    };
    if case.ends_with("stream") {
        body["stream"] = true.into();
    }
    let mut call = curl(&world, 1, &token(&world, 1), path, &body);
    let theirs = &server.requests()[0];
    let in_the_body = theirs.body["anthropic_version"].as_str().map(String::from);
    if let Some(version) = headers(theirs).remove("anthropic-version").or(in_the_body) {
        call.args(["-H", &format!("anthropic-version: {version}")]);
    }
    run(&mut call);

    let requests = server.requests().try_into().ok().unwrap();
    (world, requests)
}

#[test]
#[ignore = "needs the vendors' libraries: make test-providers"]
fn a_signed_call_is_the_sdks_and_botocore_computes_the_same_signature() {
    for (case, keys, path) in [
        ("mantle-signed", MANTLE, MESSAGES),
        ("bedrock-signed", BEDROCK, RESPONSES),
    ] {
        let (world, [theirs, ours]) = both(case, keys, path);
        assert_eq!(essence(&ours), essence(&theirs), "{case}");

        let headers = headers(&ours);
        let request = json!({ "path": ours.path(), "headers": headers, "body": ours.text });
        let signature = sdks(&world, &["sigv4"], &request.to_string());
        let (_, sent) = headers["authorization"].split_once("Signature=").unwrap();
        assert_eq!(sent, signature);
    }
}

#[test]
#[ignore = "needs the vendors' libraries: make test-providers"]
fn a_call_with_a_key_or_a_token_is_the_sdks() {
    let azure = "provider = 'azure'\napi = ";
    for (case, keys, path) in [
        ("mantle-key", MANTLE, MESSAGES),
        ("bedrock-key", BEDROCK, RESPONSES),
        ("vertex", VERTEX, MESSAGES),
        ("vertex-stream", VERTEX, MESSAGES),
        ("vertex-count", VERTEX, "/v1/messages/count_tokens"),
        (
            "vertex-openai",
            &VERTEX.replace("anthropic", "openai"),
            RESPONSES,
        ),
        ("foundry-key", &format!("{azure}'anthropic'"), MESSAGES),
        ("azure-key", &format!("{azure}'openai'"), RESPONSES),
    ] {
        let (_world, [theirs, ours]) = both(case, &format!("{keys}{KEY}"), path);
        let [mut theirs, ours] = [essence(&theirs), essence(&ours)];

        // These two clients send the key in two headers, and Azure takes either.
        let twin = match case {
            "foundry-key" => "api-key",
            "azure-key" => "authorization",
            _ => "",
        };
        theirs["headers"].as_object_mut().unwrap().remove(twin);
        // Azure's v1 API needs no version, but its client always sends one.
        let path = theirs["path"].as_str().unwrap();
        theirs["path"] = path.trim_end_matches("?api-version=v1").into();
        assert_eq!(ours, theirs, "{case}");
    }
}

#[test]
#[ignore = "needs the vendors' libraries: make test-providers"]
fn google_auth_verifies_the_jwt() {
    let keys = format!("url = 'SERVER'\n{VERTEX}\nservice_account.file = 'google.json'");
    let (mut world, server) = with_keys(WAITING, &keys);
    let cloud = Cloud::on(&server, Duration::from_hours(1), 401);
    write_key_file(&world, &server);
    start_waiting(&mut world);
    post(&world, MESSAGES, super::small_request());

    let form = cloud.state().logins[0].text.clone();
    let (_, jwt) = form.split_once("assertion=").unwrap();
    let claims: Value = serde_json::from_str(&sdks(&world, &["jwt", "google.json"], jwt)).unwrap();
    assert_eq!(claims["iss"], "cordon@acme.example.invalid");
    assert_eq!(
        claims["scope"],
        "https://www.googleapis.com/auth/cloud-platform"
    );
}
