//! Describes the config as a JSON Schema, which helps an editor while the operator types.
//!
//! This file gives each key's type, and the manual gives its description. The schema does not say
//! which keys may go together: `cordon config check` does that.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};
use strum::VariantNames;

use super::{
    model::OpenAiApi,
    model_address::{Api, Provider},
    model_server::KeyHeader,
    route::Auth,
    sandbox::Executor,
};
use crate::domain::{
    job::Kind,
    plan::proposal::CloseIssue,
    review::admission::CommentStyle,
    sandbox::{Accelerator, GitAccess, Harness, Network},
};

const MANUAL: &str = include_str!("../../../docs/configuration.md");

/// Returns a JSON Schema (draft 7) of the whole config file.
pub fn schema() -> Value {
    let mut schema = top();
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "Cordon's config".into();
    schema["required"] = json!(["repo"]);
    schema
}

fn top() -> Value {
    let keys = [
        ("state_dir", text()),
        ("socket", text()),
        ("workers", whole(1, 1024)),
        ("poll_interval", duration()),
        ("retention", duration()),
        ("notify_outage_after", duration()),
        ("min_free_disk", size()),
        ("operators", list(name_or_id())),
        ("viewers", list(name_or_id())),
        ("notify", command()),
        ("github", github()),
        ("worker", worker()),
        ("model", top_model()),
        ("sandbox", sandbox()),
        ("route", list(route())),
        ("repo", list(repo())),
    ];
    described("Top level", &keys)
}

fn github() -> Value {
    let app = table(&[("id", whole(1, i64::MAX)), ("private_key", secret())]);
    described(
        "`[github]`",
        &[
            ("api_url", text()),
            ("token", secret()),
            ("app", app),
            ("write_interval", duration()),
        ],
    )
}

fn worker() -> Value {
    described("`[worker]`", &worker_keys())
}

/// Describes `[repo.reviewer]`, which has the keys of `[worker]` and two more.
fn reviewer() -> Value {
    let own_keys = [("reproduce_timeout", duration()), ("model", model(&[]))];
    let mut reviewer = described("`[repo.reviewer]`", &own_keys);
    let worker = worker();
    for (name, _) in worker_keys() {
        reviewer["properties"][name] = worker["properties"][name].clone();
    }
    reviewer
}

fn worker_keys() -> [(&'static str, Value); 6] {
    [
        ("harness", choice::<Harness>()),
        ("command", command()),
        ("timeout", duration()),
        ("retry_backoff", duration()),
        ("attempts", whole(1, 100)),
        ("instructions", text()),
    ]
}

/// Describes `[model]`, which has one key more than a repository's table.
fn top_model() -> Value {
    model(&[("fork_share", decimal(0.0, 1.0))])
}

fn model(more_keys: &[(&str, Value)]) -> Value {
    let prices = table(&[
        ("input", decimal(0.0, 1e6)),
        ("cache_read", decimal(0.0, 1e6)),
        ("cache_write", decimal(0.0, 1e6)),
        ("cache_write_1h", decimal(0.0, 1e6)),
        ("output", decimal(0.0, 1e6)),
    ]);
    let header = json!({ "anyOf": [text(), secret()] });
    let headers = json!({ "type": "object", "additionalProperties": header });

    let mut keys = vec![
        ("api", choice::<Api>()),
        ("provider", choice::<Provider>()),
        ("url", text()),
        ("base_url", text()),
        ("region", text()),
        ("project", text()),
        ("mantle", flag()),
        ("name", json!({ "anyOf": [text(), list(text())] })),
        ("key", secret()),
        ("auth", choice::<KeyHeader>()),
        ("key_refresh", duration()),
        ("service_account", secret()),
        ("managed_identity", flag()),
        ("headers", headers),
        ("openai_api", choice::<OpenAiApi>()),
        ("context_tokens", whole(256, 100_000_000)),
        ("output_tokens", whole(256, 100_000_000)),
        ("overload_wait", duration()),
        ("max_tokens_per_run", whole(1, 1 << 50)),
        ("max_tokens_per_day", whole(1, 1 << 50)),
        ("max_dollars_per_run", decimal(0.001, 1e9)),
        ("max_dollars_per_day", decimal(0.001, 1e9)),
    ];
    keys.extend_from_slice(more_keys);
    keys.push(("cache_read_weight", decimal(0.0, 1.0)));
    keys.push(("prices", prices));
    described("`[model]`", &keys)
}

fn sandbox() -> Value {
    let keys = [
        ("executor", choice::<Executor>()),
        ("trust_host", flag()),
        ("image", text()),
        ("engine", text()),
        ("runtime", text()),
        ("accelerator", choice::<Accelerator>()),
        ("kernel", text()),
        ("microvm", microvm()),
        ("kubernetes", kubernetes()),
        ("docker", flag()),
        ("docker_images", list(text())),
        ("network", choice::<Network>()),
        ("allow", list(text())),
        ("cpus", decimal(0.1, 4096.0)),
        ("memory", size()),
        ("disk", size()),
        ("pids", whole(16, 1 << 22)),
        ("git", choice::<GitAccess>()),
        ("env", variables()),
    ];
    described("`[sandbox]`", &keys)
}

fn microvm() -> Value {
    let keys = [
        ("accelerator", choice::<Accelerator>()),
        ("kernel", text()),
        ("modules", text()),
    ];
    described("`[sandbox.microvm]`", &keys)
}

fn kubernetes() -> Value {
    let keys = [
        ("kubeconfig", text()),
        ("context", text()),
        ("namespace", text()),
        ("runtime_class", text()),
    ];
    described("`[sandbox.kubernetes]`", &keys)
}

fn service() -> Value {
    let keys = [
        ("name", text()),
        ("image", text()),
        ("entrypoint", list(json!({ "type": "string" }))),
        ("command", command()),
        ("env", variables()),
        ("ready", command()),
        ("ready_timeout", duration()),
        ("memory", size()),
        ("writable", list(text())),
        ("in_setup", flag()),
    ];
    described("`[[repo.service]]`", &keys)
}

fn route() -> Value {
    let keys = [
        ("name", text()),
        ("url", text()),
        ("header", text()),
        ("secret", secret()),
        ("auth", choice::<Auth>()),
        ("methods", list(text())),
        ("paths", list(text())),
        ("approval_timeout", duration()),
    ];
    described("`[[route]]`", &keys)
}

fn repo() -> Value {
    let keys = [
        ("name", text()),
        ("path", text()),
        ("fix_label", text()),
        ("investigate_label", text()),
        ("base_branch", text()),
        ("branch_prefix", text()),
        ("author", text()),
        ("committer", text()),
        ("id", whole(1, i64::MAX)),
        ("tier", whole(0, 3)),
        ("setup", command()),
        ("verify", command()),
        ("setup_timeout", duration()),
        ("verify_timeout", duration()),
        ("setup_allow", list(text())),
        ("setup_cache", list(text())),
        ("labels", list(text())),
        ("reviewers", list(text())),
        ("closing_keywords", list(text())),
        ("submodules", list(text())),
        ("protected_paths", list(text())),
        ("allowed_paths", list(text())),
        ("routes", list(text())),
        ("signing_key", secret()),
        ("sign_off", flag()),
        ("test_paths", list(text())),
        ("require_proof", flag()),
        ("second_opinion", flag()),
        ("draft", flag()),
        ("lfs", flag()),
        ("revise_on_failed_check", flag()),
        ("status_comments", flag()),
        ("review", flag()),
        ("max_lfs_size", size()),
        ("max_change_size", size()),
        ("max_fork_size", size()),
        ("revise_rounds", whole(0, 100)),
        ("close_issue", choice::<CloseIssue>()),
        ("auto_approve", list(choice::<Kind>())),
        (
            "review_forks",
            json!({ "enum": [true, false, "on-request"] }),
        ),
        ("review_authors", list(text())),
        ("review_labels", list(text())),
        ("review_branches", list(text())),
        ("review_paths", list(text())),
        ("review_comment", choice::<CommentStyle>()),
        ("github", github()),
        ("worker", worker()),
        ("model", model(&[])),
        ("reviewer", reviewer()),
        ("sandbox", sandbox()),
        ("service", list(service())),
    ];
    described("`[[repo]]`", &keys)
}

/// Describes a table, and gives each key the text of its row under `heading` in the manual.
fn described(heading: &str, keys: &[(&str, Value)]) -> Value {
    let section = MANUAL
        .split("\n## ")
        .find(|section| section.starts_with(heading))
        .unwrap_or_default();

    let mut table = table(keys);
    for row in section.lines().filter(|line| line.starts_with("| `")) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let [_, names, default, meaning, ..] = cells[..] else {
            continue;
        };

        for name in names.split(", ") {
            if let Some(key) = table["properties"].get_mut(name.trim_matches('`')) {
                key["description"] = description(meaning, default).into();
            }
        }
    }
    table
}

/// Joins two cells of the manual. A link keeps only its text, since an editor cannot follow it.
fn description(meaning: &str, default: &str) -> String {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[([^\[\]]+)\]\([^)]+\)").expect("the pattern is valid"));

    let meaning = LINK.replace_all(meaning, "$1");
    let default = if default.starts_with("required") {
        format!("It is {default}.")
    } else {
        format!("Default: {default}.")
    };
    format!("{meaning}\n\n{default}").trim().into()
}

/// Describes a table that may have these keys, and no others.
fn table(keys: &[(&str, Value)]) -> Value {
    let mut properties = Map::new();
    for (name, kind) in keys {
        properties.insert(name.to_string(), kind.clone());
    }
    json!({ "type": "object", "additionalProperties": false, "properties": properties })
}

/// Describes a table with exactly one key, which says where a secret is.
fn secret() -> Value {
    let mut secret = table(&[
        ("env", text()),
        ("file", text()),
        ("credential", text()),
        ("command", command()),
    ]);
    secret["minProperties"] = 1.into();
    secret["maxProperties"] = 1.into();
    secret
}

fn variables() -> Value {
    let value = json!({ "type": ["string", "integer", "boolean"] });
    json!({ "type": "object", "additionalProperties": value })
}

fn name_or_id() -> Value {
    json!({ "type": ["string", "integer"] })
}

fn choice<T: VariantNames>() -> Value {
    json!({ "enum": T::VARIANTS })
}

fn list(item: Value) -> Value {
    json!({ "type": "array", "items": item })
}

fn command() -> Value {
    json!({ "type": "array", "items": { "type": "string" }, "minItems": 1 })
}

fn whole(least: i64, most: i64) -> Value {
    json!({ "type": "integer", "minimum": least, "maximum": most })
}

fn decimal(least: f64, most: f64) -> Value {
    json!({ "type": "number", "minimum": least, "maximum": most })
}

fn text() -> Value {
    json!({ "type": "string", "minLength": 1 })
}

fn flag() -> Value {
    json!({ "type": "boolean" })
}

fn duration() -> Value {
    json!({ "type": "string", "examples": ["90s", "1h30m", "7d"] })
}

fn size() -> Value {
    json!({ "type": "string", "examples": ["512MiB", "4GiB"] })
}
