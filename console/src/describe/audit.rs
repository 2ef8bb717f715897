//! An entry of the audit log, in words.

use cordon_proto::v1::Entry;
use serde_json::Value;

use super::{Line, Tone, time};

/// Every entry has these, and they are shown apart.
const COMMON: [&str; 5] = ["seq", "at", "actor", "job", "event"];

/// The entry's heading, and then each of its facts.
pub fn audit(entry: &Entry) -> Vec<Line> {
    let heading = format!("{} (entry {})", happening(entry), entry.cursor);
    let facts = facts(entry).into_iter().map(|(name, value)| Line {
        indent: 6,
        ..Line::new(Tone::Plain, format!("    {name}: {value}"))
    });
    [Line::new(Tone::Heading, heading)]
        .into_iter()
        .chain(facts)
        .collect()
}

/// When, what, and by whom.
pub(super) fn happening(entry: &Entry) -> String {
    let by = if entry.actor == "daemon" {
        String::new()
    } else {
        format!(" by {}", entry.actor)
    };
    format!("{}  {}{by}", time(entry.at), entry.event.replace('_', " "))
}

/// By path, such as `spec.confinement.image`. What is null or empty is left out.
pub fn facts(entry: &Entry) -> Vec<(String, String)> {
    let mut said: Value =
        serde_json::from_str(&entry.json).unwrap_or_else(|_| entry.json.as_str().into());
    said.as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|name, _| !COMMON.contains(&name.as_str())));
    let mut facts = Vec::new();
    flatten("", &said, &mut facts);
    facts
}

fn flatten(path: &str, value: &Value, facts: &mut Vec<(String, String)>) {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let shown = match value {
        Value::Null => return,
        Value::Object(fields) if fields.contains_key("nanos") => format!("{}s", value["secs"]),
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            return fields
                .iter()
                .for_each(|(name, value)| flatten(&format!("{path}{dot}{name}"), value, facts));
        }
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        other => text(other),
    };
    facts.extend((!shown.is_empty()).then(|| (path.into(), shown)));
}
