//! Where each config sends a call, and with which headers.

use std::{
    fs,
    time::{Duration, Instant},
};

use cordon_testkit::{
    assert_says,
    cloud::Cloud,
    manual::{blocks, page},
    model::{KEY, ModelServer, Reply},
};
use serde_json::{Value, json};

use super::{CHAT, MESSAGES, logins, set, small_request, start_waiting, with_keys};
use crate::{
    gateway::{WAITING, chat_reply, post, presets::Image},
    world,
};

/// For each config on the manual's page, its provider, and what a call must then hold.
const IN_THE_MANUAL: [(&str, &str, &str); 12] = [
    ("Anthropic", "/v1/messages", "x-api-key: sk-"),
    ("OpenAI", "/v1/responses", "Bearer sk-"),
    (
        "Bedrock",
        "/anthropic/v1/messages",
        "/us-east-1/bedrock/aws4_request",
    ),
    ("Mantle", "/openai/v1/chat/completions", "Bearer sk-"),
    (
        "Vertex",
        "/v1/projects/my-project/locations/us-east5/publishers/anthropic/models/MODEL:rawPredict",
        "vertex-2023-10-16",
    ),
    ("Azure", "/openai/v1/responses", "\napi-key: sk-"),
    ("Foundry", "/anthropic/v1/messages", "Bearer standIn"),
    ("Gemini", "/v1beta/openai/chat/completions", "Bearer sk-"),
    ("OpenRouter", "/api/v1/messages", "Bearer sk-"),
    ("Ollama", "/v1/chat/completions", "content-type"),
    ("vLLM", "/v1/messages", "Bearer sk-"),
    ("LiteLLM", "/v1/chat/completions", "x-litellm-tags: cordon"),
];

#[test]
fn each_config_in_the_manual_makes_the_call_that_its_provider_expects() {
    let page = page("docs/providers.md");
    let mut configs = blocks(&page);
    configs.retain(|(language, text)| *language == "toml" && text.contains("\napi = "));
    assert_eq!(configs.len(), IN_THE_MANUAL.len());

    let mut world = world("");
    let repos = world.repos.clone();
    let server = ModelServer::start();
    let cloud = Cloud::on(&server, Duration::from_hours(1), 401);
    // Every call holds this word, so every call is let in.
    let for_ever = Instant::now() + Duration::from_hours(1);
    cloud.state().live.push(("POST".into(), for_ever));
    logins::with_a_role(&mut world, &server);
    logins::write_key_file(&world, &server);
    set(
        &mut world,
        "IDENTITY_ENDPOINT",
        &format!("{}/token", server.url),
    );
    set(&mut world, "IDENTITY_HEADER", "madeUp");

    for ((_, config), (provider, path, header)) in configs.into_iter().zip(IN_THE_MANUAL) {
        let mut config: toml::Table = config.parse().unwrap();
        let model = config["model"].as_table_mut().unwrap();
        if let Some(key) = model.get("key") {
            set(&mut world, key["env"].as_str().unwrap(), KEY);
        }
        if let Some(account) = model.get_mut("service_account") {
            account["file"] = "google.json".into();
        }
        world.repos = format!("{config}\n{repos}");
        world.write_config();
        world.cordon(&["config", "check"]);

        // Only the server's name changes, so that the call stays on this host.
        let model = config["model"].as_table_mut().unwrap();
        let key = if model.contains_key("base_url") {
            "base_url"
        } else {
            "url"
        };
        let old = model.get(key).map_or("", |url| url.as_str().unwrap());
        let old_path = old.splitn(4, '/').nth(3).unwrap_or_default();
        let moved = format!("{}/{old_path}", server.url);
        model.insert(key.into(), moved.into());
        if provider == "OpenAI" {
            model.insert("openai_api".into(), "responses".into());
        }
        world.repos = format!("{config}\n{repos}");
        world.write_config();

        server.queue(chat_reply(1, 0, 1));
        assert_says!(world.try_cordon(&["doctor"]).stdout, "answered a call");
        let call = server.requests().pop().unwrap();
        assert_says!(call.head + &call.text, format!("POST {path} "), header);
    }
}

#[test]
fn headers_are_added_and_a_secret_among_them_never_comes_back() {
    let keys = "api = 'anthropic'\nbase_url = 'SERVER/v4/'\nauth = 'x-goog-api-key'\n\
                key.env = 'MODEL_KEY'\n\
                headers = { Anthropic-Workspace-Id = 'ws', x-proxy-auth = { file = 'second' } }";
    let (mut world, server) = with_keys(WAITING, keys);
    fs::write(world.path("second"), "Bearer theSecondSecret\r\n").unwrap();
    start_waiting(&mut world);

    server.queue(Reply::json(200, json!({ "echo": "theSecondSecret" })));
    let reply = post(&world, MESSAGES, small_request()).stdout;
    assert_says!(reply, r#""echo":"[secret]""#);
    assert_says!(
        server.requests()[0].head,
        "POST /v4/messages ",
        format!("x-goog-api-key: {KEY}"),
        "anthropic-workspace-id: ws",
        "x-proxy-auth: Bearer theSecondSecret"
    );
}

#[test]
fn another_server_gets_neither_the_clouds_credential_nor_the_headers() {
    let keys = "api = 'openai'\nprovider = 'bedrock'\nregion = 'us-east-1'\nheaders.x-team = 'a'";
    let (mut world, server) = with_keys(WAITING, keys);
    set(&mut world, "AWS_ACCESS_KEY_ID", "AKIAMADEUP");
    set(&mut world, "AWS_SECRET_ACCESS_KEY", "madeUpSecretKey");
    world.repos += &format!("model.url = '{}'", server.url);
    start_waiting(&mut world);

    post(&world, CHAT, small_request());
    let head = &server.requests()[0].head;
    assert!(!head.contains("AWS4") && !head.contains("x-team"), "{head}");
}

#[test]
fn a_mistake_is_refused_with_its_cause() {
    let mut world = world("");
    let repos = world.repos.clone();
    set(&mut world, "K", KEY);

    for (keys, cause) in [
        ("provider = 'aws'", "bedrock"),
        ("provider = 'bedrock'", "set `region`"),
        ("provider = 'bedrock'\nregion = 'US East'", "small letters"),
        ("provider = 'vertex'", "set `project`"),
        ("provider = 'azure'", "NAME.openai.azure.com"),
        (
            "provider = 'azure'\nurl = 'http://a.invalid'",
            "in the clear",
        ),
        ("URL\nregion = 'eu'", "no effect with provider = \"direct\""),
        ("URL\nbase_url = 'https://a.invalid'", "second address"),
        ("base_url = 'https://a.invalid/v4/responses'", "one call"),
        ("URL\nauth = 'bearer'", "no effect without `key`"),
        ("URL\nheaders.host = 'a'", "Cordon sets itself"),
        ("URL\nheaders.x-api-key = 'a'", "must not be written"),
        ("URL\nheaders.a = \"b\\nc\"", "one line"),
        ("URL\nheaders.a.env = 'UNSET'", "UNSET is not set"),
        ("URL\nmax_dollars_per_day = 5", "`prices` for sonnet"),
        ("provider = 'bedrock'\nregion = 'eu'", "short form"),
        (
            "provider = 'azure'\nURL\nkey.env = 'K'\nmanaged_identity = true",
            "second credential",
        ),
    ] {
        let keys = keys.replace("URL", "url = 'https://a.invalid'");
        world.repos = format!("[model]\napi = 'anthropic'\nname = 'sonnet'\n{keys}\n{repos}");
        world.write_config();
        assert_says!(world.refused(&["config", "check"]), cause);
    }
}

#[test]
fn claude_codes_name_for_a_long_context_passes_without_its_ending() {
    let (mut world, server) = with_keys(WAITING, "api = 'anthropic'\nurl = 'SERVER'");
    world.repos = world.repos.replace("name = 'm'", "name = 'm[1m]'");
    start_waiting(&mut world);
    server.queue(chat_reply(1, 0, 1));
    assert_says!(post(&world, MESSAGES, small_request()).stdout, "200 OK");
}

/// Returns what the preset of `harness` tells its agent. A script stands in for the agent.
fn told(harness: &str, program: &str, keys: &str) -> String {
    let sizes = "url = 'SERVER'\ncontext_tokens = 32768\noutput_tokens = 2048";
    let (mut world, _server) = with_keys("", &format!("{sizes}\n{keys}"));
    let agent = "env; cat ~/.codex/config.toml ~/.pi/agent/models.json; \
                 echo '{\"status\": \"success\"}' >$CORDON_RESULT";
    let image = Image::with(&world, &[(program, agent)]);
    world.repos += &format!(
        "worker.harness = '{harness}'\nsandbox.image = '{}'",
        image.0
    );
    world.start();

    let job: Value = world.wait(world.request("Fix"), "done");
    assert_eq!(job["outcome"], "no_change");
    let log = world.cordon(&["logs", "1", "--raw"]);
    world.until_clean();
    log
}

#[test]
fn each_preset_tells_its_agent_the_models_sizes_and_what_its_provider_needs() {
    let azure = "provider = 'azure'\nkey.env = 'MODEL_KEY'\napi = ";
    assert_says!(
        told("claude-code", "claude", &format!("{azure}'anthropic'")),
        "ANTHROPIC_DEFAULT_OPUS_MODEL=m",
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS=32768",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS=2048",
        "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS=1"
    );
    assert_says!(
        told("codex", "codex", "api = 'openai'"),
        "allow_login_shell = false",
        "model_context_window = 32768"
    );
    assert_says!(
        told("opencode", "opencode", &format!("{azure}'openai'")),
        r#""@ai-sdk/openai""#,
        r#""context": 32768, "output": 2048"#
    );
    assert_says!(
        told("pi", "pi", "api = 'openai'\nopenai_api = 'responses'"),
        "openai-responses",
        r#""contextWindow": 32768, "maxTokens": 2048"#
    );
}
