//! What the gateway saw, in words.

use serde_json::Value;

use super::{Line, Tone};

/// Unless all is asked for, a tool call's arguments are cut here.
const MAX_ARGUMENTS: usize = 4000;

pub fn evidence_preface() -> Vec<Line> {
    let text = "Seen by the gateway, outside the sandbox. A tool call is what the model asked for, which the worker may not have done.";
    vec![Line::new(Tone::Faint, text), Line::new(Tone::Plain, "")]
}

/// `line` is one entry, as JSON.
pub fn evidence(line: &[u8], whole: bool) -> Vec<Line> {
    let Ok(entry) = serde_json::from_slice::<Value>(line) else {
        return vec![Line::new(
            Tone::Faint,
            "(part of a long entry, which `cordon evidence` prints)",
        )];
    };
    let text = |field: &str| entry[field].as_str().unwrap_or_default();
    let (tone, kind, what) = match text("type") {
        "context" => {
            let tools = entry["tools"].as_array().into_iter().flatten();
            let names: Vec<_> = tools
                .filter_map(|tool| {
                    [&tool["name"], &tool["function"]["name"], &tool["type"]]
                        .into_iter()
                        .find_map(Value::as_str)
                })
                .collect();
            (
                Tone::Faint,
                "context",
                format!(
                    "a system prompt of {} bytes, and the tools [{}]",
                    text("system").len(),
                    names.join(", ")
                ),
            )
        }
        "tool_call" => {
            let arguments = text("arguments");
            let shown = &arguments
                [..arguments.floor_char_boundary(if whole { usize::MAX } else { MAX_ARGUMENTS })];
            let more = Some(arguments.len() - shown.len())
                .filter(|more| *more > 0)
                .map(|more| format!(" (and {more} bytes more)"));
            (
                Tone::Plain,
                "tool call",
                format!("{} {shown}{}", text("name"), more.unwrap_or_default()),
            )
        }
        "usage" => {
            let guess = if entry["estimated"] == true {
                ", partly estimated"
            } else {
                ""
            };
            (
                Tone::Faint,
                "usage",
                format!(
                    "{}: {} in, {} cached, {} out{guess}",
                    text("model"),
                    entry["input"],
                    entry["cache_read"],
                    entry["output"]
                ),
            )
        }
        "allowed" => (Tone::Hunk, "allowed", text("destination").into()),
        "route" => (
            Tone::Hunk,
            "route",
            format!("{}: {}", text("request"), text("outcome")),
        ),
        "denied" => (
            Tone::Caution,
            "denied",
            format!("{}: {}", text("destination"), text("why")),
        ),
        "refused" => (
            Tone::Caution,
            "refused",
            format!("{}: {}", text("request"), text("why")),
        ),
        "provider_error" => (Tone::Caution, "error", text("cause").into()),
        "full" => (
            Tone::Caution,
            "full",
            format!("no more entries of the type {} were kept", text("of")),
        ),
        other => (Tone::Plain, other, entry.to_string()),
    };
    vec![Line {
        indent: 10,
        ..Line::new(
            tone,
            format!(
                "{}  {kind:<9} {what}",
                text("at").get(11..19).unwrap_or_default()
            ),
        )
    }]
}
