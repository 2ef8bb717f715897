//! Describes an entry of the audit log.

use cordon_proto::v1::Entry;
use serde_json::Value;

use super::{
    blocks::in_words,
    line::{Line, Tone},
    units::time,
};

/// The fields that every entry has. They are not listed among its facts.
const COMMON_FIELDS: [&str; 5] = ["seq", "at", "actor", "job", "event"];

/// One value that an audit entry records. Neither part is safe for a terminal yet.
pub(crate) struct Fact {
    /// Where the value is in the entry's JSON, such as `spec.confinement.image`.
    pub path: String,
    pub value: String,
}

/// Describes an audit entry: a heading, and then a line for each fact that it records.
pub fn audit(entry: &Entry) -> Vec<Line> {
    let heading = format!("{} (entry {})", event_line(entry), entry.cursor);
    let mut lines = vec![Line::new(Tone::Heading, heading)];
    for Fact { path, value } in audit_facts(entry) {
        lines.push(Line::plain(format!("    {path}: {value}")).with_indent(6));
    }
    lines
}

/// Says when an entry was written, what happened, and who did it.
fn event_line(entry: &Entry) -> String {
    let actor = by_actor(entry).unwrap_or_default();
    format!("{}  {}{actor}", time(entry.at), in_words(&entry.event))
}

/// Returns ` by NAME` to follow an event, or `None` if the daemon acted by itself.
pub(crate) fn by_actor(entry: &Entry) -> Option<String> {
    (entry.actor != "daemon").then(|| format!(" by {}", entry.actor))
}

/// Flattens an entry's JSON into a list of facts. Null and empty values are left out.
pub(crate) fn audit_facts(entry: &Entry) -> Vec<Fact> {
    let mut json =
        serde_json::from_str(&entry.json).unwrap_or_else(|_| Value::String(entry.json.clone()));
    if let Some(fields) = json.as_object_mut() {
        fields.retain(|name, _| !COMMON_FIELDS.contains(&name.as_str()));
    }

    let mut facts = Vec::new();
    collect_facts("", &json, &mut facts);
    facts
}

fn collect_facts(path: &str, json: &Value, facts: &mut Vec<Fact>) {
    let value = match json {
        Value::Null => return,
        // serde writes a duration as `secs` and `nanos`.
        Value::Object(fields) if fields.contains_key("nanos") => format!("{}s", json["secs"]),
        Value::Object(fields) => {
            let dot = if path.is_empty() { "" } else { "." };
            for (name, value) in fields {
                collect_facts(&format!("{path}{dot}{name}"), value, facts);
            }
            return;
        }
        Value::Array(items) => items.iter().map(unquoted).collect::<Vec<_>>().join(", "),
        scalar => unquoted(scalar),
    };

    if !value.is_empty() {
        let path = path.into();
        facts.push(Fact { path, value });
    }
}

fn unquoted(json: &Value) -> String {
    match json {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
