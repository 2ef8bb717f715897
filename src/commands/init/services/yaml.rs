//! Parses a repository's YAML within limits, and reads the shapes that Compose and CI share.

use anyhow::{Result, anyhow};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Error, NonFiniteFloatPolicy};

const MAX_DEPTH: usize = 32;
/// The most values in a file, and the most text in them. An alias counts as all that it repeats.
const MAX_NODES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 4 << 20;

/// Returns what a YAML file holds, with its aliases and merge keys expanded.
pub fn parse(text: &str) -> Result<Value> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            // A large Compose file may well use one anchor for every service.
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // These keep values such as `yes`, `0123` and `1_000` as they were written.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
    };

    // The parser's own message quotes the file, which may hold a secret.
    serde_saphyr::from_str_with_options(text, options).map_err(|error: Error| {
        let place = error
            .location()
            .map(|at| format!(", at line {}", at.line()));
        anyhow!(
            "it is not valid YAML, or it nests or repeats too much{}",
            place.unwrap_or_default()
        )
    })
}

/// Returns the text of a string, a number or a boolean.
pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// Returns the items of a list. Any other value has none.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Returns the keys and values of a map, in the file's order. Any other value has none.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
