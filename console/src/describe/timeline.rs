//! Tells a job's history in plain words.

use cordon_proto::v1::Entry;
use serde_json::Value;

use super::{audit::by_actor, blocks::in_words, line::Line, units::time};

/// The audit events that a timeline is clearer without.
const BOOKKEEPING: [&str; 8] = [
    "step_begun",
    "changes_read",
    "gateway_closed",
    "scheduled",
    "step_stored",
    "log_closed",
    "write_begun",
    "write_absent",
];
/// How many conflicting files one line names.
const MAX_CONFLICTS: usize = 5;

/// Makes a line for each entry that matters to a reader: when, what, and by whom.
pub(super) fn timeline(entries: &[Entry]) -> Vec<Line> {
    let matters = |entry: &&Entry| !BOOKKEEPING.contains(&entry.event.as_str());
    entries.iter().filter(matters).map(entry_line).collect()
}

fn entry_line(entry: &Entry) -> Line {
    let json: Value = serde_json::from_str(&entry.json).unwrap_or_default();
    let failure = json["verification"]["failure"].as_str();
    let change = json["change"]["what"].as_str().map(String::from);

    let (what, more) = match (entry.event.as_str(), failure) {
        ("verified", None) => ("checks passed".into(), None),
        ("verified", Some(failure)) => ("checks failed".into(), Some(failure.into())),
        ("recheck_begun", _) => ("sent to the checks again".into(), change),
        ("rebased", None) => ("given a new plan".into(), change),
        ("rebased", Some(_)) => ("given a new plan that fails its checks".into(), change),
        ("edited", _) => ("edited".into(), listed(&json["what"], usize::MAX)),
        ("resolution_asked", _) => {
            let files = listed(&json["conflicts"], MAX_CONFLICTS);
            let task = files.map(|files| format!("it must resolve the conflicts in {files}"));
            ("handed back to the agent".into(), task)
        }
        ("merge_conflicted", _) => {
            let files = listed(&json["conflicts"], MAX_CONFLICTS);
            ("the base was merged, with conflicts".into(), files)
        }
        ("pull_request_compared", _) if json["conflicts"] == true => {
            ("its pull request has come to conflict".into(), None)
        }
        ("pull_request_compared", _) => ("its pull request no longer conflicts".into(), None),
        ("answered" | "answers_offered", _) => {
            (in_words(&entry.event), listed(&json["by"], usize::MAX))
        }
        (event, _) => (in_words(event), None),
    };

    let actor = by_actor(entry).unwrap_or_default();
    let more = more.map(|more| format!(": {more}")).unwrap_or_default();
    Line::plain(format!("  {}  {what}{actor}{more}", time(entry.at))).with_indent(4)
}

/// Joins the first few texts of a JSON array. Returns `None` if it has none.
fn listed(json: &Value, most: usize) -> Option<String> {
    let texts: Vec<_> = json.as_array()?.iter().filter_map(Value::as_str).collect();
    let (named, rest) = texts.split_at(texts.len().min(most));
    match (named, rest.len()) {
        ([], _) => None,
        (_, 0) => Some(named.join(", ")),
        (_, more) => Some(format!("{} and {more} more", named.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_event_says_what_happened() {
        let failed = json!({ "failure": "`verify` exited with status 1" });
        let change = json!({ "what": "An operator changed `a`." });
        for (event, json, words) in [
            ("verified", json!({}), "checks passed by ana"),
            (
                "verified",
                json!({ "verification": failed }),
                "checks failed by ana: `verify` exited with status 1",
            ),
            (
                "recheck_begun",
                json!({ "change": change }),
                "sent to the checks again by ana: An operator changed `a`.",
            ),
            (
                "rebased",
                json!({ "change": change, "verification": null }),
                "given a new plan by ana: An operator changed `a`.",
            ),
            (
                "rebased",
                json!({ "change": {}, "verification": failed }),
                "given a new plan that fails its checks by ana",
            ),
            (
                "edited",
                json!({ "what": ["reworded the title", "dropped finding 2"] }),
                "edited by ana: reworded the title, dropped finding 2",
            ),
            ("edited", json!({}), "edited by ana"),
            (
                "resolution_asked",
                json!({ "conflicts": ["a\x1b", "b", "c", "d", "e", "f"] }),
                "handed back to the agent by ana: \
                 it must resolve the conflicts in a^[, b, c, d, e and 1 more",
            ),
        ] {
            let entry = Entry {
                actor: "ana".into(),
                event: event.into(),
                json: json.to_string(),
                ..Entry::default()
            };
            let expected = format!("  1970-01-01 00:00:00 UTC  {words}");
            assert_eq!(entry_line(&entry).text(), expected);
        }
    }
}
