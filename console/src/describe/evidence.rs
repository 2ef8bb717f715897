//! Describes a run's evidence: what the gateway saw.

use serde_json::Value;

use super::line::{Line, Tone};

/// A tool call's arguments are cut at this length, unless the caller asks for all of them.
const MAX_ARGUMENT_BYTES: usize = 4000;

/// Describes one entry of a run's evidence. `json` is the entry's line in the evidence file.
///
/// Long arguments of a tool call are cut, unless `whole` is set.
pub fn evidence(json: &[u8], whole: bool) -> Vec<Line> {
    let Ok(entry) = serde_json::from_slice::<Value>(json) else {
        let text = "(part of a long entry, which `cordon evidence` prints)";
        return vec![Line::new(Tone::Faint, text)];
    };

    let text = |field: &str| string_field(&entry, field);
    let pair = |subject: &str, result: &str| format!("{}: {}", text(subject), text(result));
    let (tone, label, description) = match text("type") {
        "context" => (Tone::Faint, "context", context(&entry)),
        "tool_call" => (Tone::Plain, "tool call", tool_call(&entry, whole)),
        "usage" => (Tone::Faint, "usage", usage(&entry)),
        "allowed" => (Tone::Hunk, "allowed", text("destination").into()),
        "route" => (Tone::Hunk, "route", pair("request", "outcome")),
        "denied" => (Tone::Caution, "denied", pair("destination", "why")),
        "refused" => (Tone::Caution, "refused", pair("request", "why")),
        "provider_error" => (Tone::Caution, "error", text("cause").into()),
        "full" => (Tone::Caution, "full", limit_reached(&entry)),
        unknown => (Tone::Plain, unknown, entry.to_string()),
    };

    // The timestamp is like `2026-01-31T09:00:00Z`.
    let time_of_day = text("at").get(11..19).unwrap_or_default();
    let line = Line::new(tone, format!("{time_of_day}  {label:<9} {description}"));
    vec![line.with_indent(10)]
}

/// Returns the note above a run's evidence, which says how much the evidence proves.
pub(crate) fn evidence_preface() -> Vec<Line> {
    let text = "Seen by the gateway, outside the sandbox. A tool call is what the model asked \
                for, which the worker may not have done.";
    vec![Line::new(Tone::Faint, text), Line::blank()]
}

fn context(entry: &Value) -> String {
    let tools = entry["tools"].as_array().into_iter().flatten();
    let names: Vec<_> = tools.filter_map(tool_name).collect();
    format!(
        "a system prompt of {} bytes, and the tools [{}]",
        string_field(entry, "system").len(),
        names.join(", ")
    )
}

/// Finds a tool's name, which each model API keeps in a different place.
fn tool_name(tool: &Value) -> Option<&str> {
    [&tool["name"], &tool["function"]["name"], &tool["type"]]
        .into_iter()
        .find_map(Value::as_str)
}

fn tool_call(entry: &Value, whole: bool) -> String {
    let name = string_field(entry, "name");
    let arguments = string_field(entry, "arguments");
    if whole || arguments.len() <= MAX_ARGUMENT_BYTES {
        return format!("{name} {arguments}");
    }

    let (shown, rest) = arguments.split_at(arguments.floor_char_boundary(MAX_ARGUMENT_BYTES));
    format!("{name} {shown} (and {} bytes more)", rest.len())
}

fn usage(entry: &Value) -> String {
    let mut text = format!(
        "{}: {} in, {} cached, {} out",
        string_field(entry, "model"),
        entry["input"],
        entry["cache_read"],
        entry["output"]
    );
    if entry["estimated"] == true {
        text += ", partly estimated";
    }
    text
}

fn limit_reached(entry: &Value) -> String {
    let entry_type = string_field(entry, "of");
    format!("no more entries of the type {entry_type} were kept")
}

fn string_field<'a>(entry: &'a Value, field: &str) -> &'a str {
    entry[field].as_str().unwrap_or_default()
}
