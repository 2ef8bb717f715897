//! The config as a JSON Schema. Each key's kind is here, and its description is the manual's.
//!
//! It helps while typing. What keys may go together is for `config check` to say.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};
use strum::VariantNames;

use super::{Api, Auth, sandbox::Executor};
use crate::domain::{
    job::Kind,
    plan::proposal::CloseIssue,
    review::admission::CommentStyle,
    sandbox::{Harness, Network},
};

const MANUAL: &str = include_str!("../../../docs/configuration.md");

pub fn schema() -> Value {
    let mut schema = top();
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "Cordon's config".into();
    schema["required"] = json!(["repo"]);
    schema
}

fn top() -> Value {
    let keys = [
        ("state_dir socket", text()),
        ("workers", whole(1, 256)),
        ("poll_interval retention notify_outage_after", duration()),
        ("min_free_disk", size()),
        (
            "operators viewers",
            list(json!({ "type": ["string", "integer"] })),
        ),
        ("notify", command()),
        ("github", github()),
        ("worker", worker()),
        ("model", model(true)),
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
    let keys = [
        ("harness", choice::<Harness>()),
        ("command", command()),
        ("timeout retry_backoff", duration()),
        ("attempts", whole(1, 100)),
        ("instructions", text()),
    ];
    described("`[worker]`", &keys)
}

fn model(is_at_the_top: bool) -> Value {
    let keys = [
        ("api", choice::<Api>()),
        ("url", text()),
        ("name", json!({ "anyOf": [text(), list(text())] })),
        ("key", secret()),
        ("max_tokens_per_run max_tokens_per_day", whole(1, 1 << 50)),
        (
            if is_at_the_top {
                "fork_share cache_read_weight"
            } else {
                "cache_read_weight"
            },
            decimal(0.0, 1.0),
        ),
        (
            "prices",
            table(&[("input cache_read output", decimal(0.0, 1e6))]),
        ),
    ];
    described("`[model]`", &keys)
}

fn sandbox() -> Value {
    let keys = [
        ("executor", choice::<Executor>()),
        ("trust_host", flag()),
        ("image engine runtime", text()),
        ("network", choice::<Network>()),
        ("allow", list(text())),
        ("cpus", decimal(0.1, 4096.0)),
        ("memory disk", size()),
        ("pids", whole(16, 1 << 22)),
    ];
    described("`[sandbox]`", &keys)
}

fn route() -> Value {
    let keys = [
        ("name url header", text()),
        ("secret", secret()),
        ("auth", choice::<Auth>()),
        ("methods paths", list(text())),
        ("approval_timeout", duration()),
    ];
    described("`[[route]]`", &keys)
}

fn repo() -> Value {
    let keys = [
        (
            "name path fix_label investigate_label base_branch branch_prefix author committer",
            text(),
        ),
        ("id", whole(1, i64::MAX)),
        ("tier", whole(0, 3)),
        ("setup verify", command()),
        ("setup_timeout verify_timeout", duration()),
        (
            "setup_allow labels reviewers submodules protected_paths allowed_paths routes",
            list(text()),
        ),
        ("signing_key", secret()),
        (
            "draft lfs revise_on_failed_check status_comments review",
            flag(),
        ),
        ("max_lfs_size max_change_size max_fork_size", size()),
        ("revise_rounds", whole(0, 100)),
        ("close_issue", choice::<CloseIssue>()),
        ("auto_approve", list(choice::<Kind>())),
        (
            "review_forks",
            json!({ "enum": [true, false, "on-request"] }),
        ),
        ("review_comment", choice::<CommentStyle>()),
        ("github", github()),
        ("worker", worker()),
        ("model", model(false)),
        ("sandbox", sandbox()),
    ];
    described("`[[repo]]`", &keys)
}

/// A table whose keys have a row each under this heading of the manual.
fn described(heading: &str, keys: &[(&str, Value)]) -> Value {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[([^\[\]]+)\]\([^)]+\)").expect("the pattern is valid"));
    let section = MANUAL
        .split("\n## ")
        .find(|section| section.starts_with(heading))
        .unwrap_or_default();
    let mut table = table(keys);
    for row in section.lines().filter(|line| line.starts_with("| `")) {
        let [_, names, default, meaning, ..] =
            row.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            continue;
        };
        let default = if default.starts_with("required") {
            format!("It is {default}.")
        } else {
            format!("Default: {default}.")
        };
        let description = format!("{}\n\n{default}", LINK.replace_all(meaning, "$1"));
        for name in names.split(", ") {
            if let Some(key) = table["properties"].get_mut(name.trim_matches('`')) {
                key["description"] = description.trim().into();
            }
        }
    }
    table
}

/// Each entry is the names, with spaces between, of the keys of one kind.
fn table(keys: &[(&str, Value)]) -> Value {
    let each = keys
        .iter()
        .flat_map(|(names, kind)| names.split(' ').map(|name| (name.into(), kind.clone())));
    json!({ "type": "object", "additionalProperties": false, "properties": each.collect::<Map<_, _>>() })
}

fn secret() -> Value {
    let mut secret = table(&[("env file credential", text()), ("command", command())]);
    (secret["minProperties"], secret["maxProperties"]) = (1.into(), 1.into());
    secret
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
