//! Reads from a preset's events whether its agent gave up.
//!
//! The exit status does not always say so. Pi exits with 0 after an error of the model's, and may
//! have written a result before that error.

use serde_json::Value;

use crate::domain::{sandbox::Harness, text::shorten::shorten};

const MAX_CAUSE: usize = 300;

/// What one event says about how the agent's work stands.
enum Standing<'a> {
    Sound,
    /// The agent failed, and this value says why.
    Failed(&'a Value),
}

/// Returns the agent's own words for the error that it ended on, or `None` if it ended well.
///
/// `output` is all that the agent printed. An error that the agent recovered from does not count.
/// `mask` hides secrets, which must happen before the words are cut short.
pub fn final_error(harness: Harness, output: &[u8], mask: impl Fn(&mut String)) -> Option<String> {
    for line in output.rsplit(|&byte| byte == b'\n') {
        let Ok(event) = serde_json::from_slice::<Value>(line) else {
            continue;
        };
        let mut cause = match standing(harness, &event) {
            None => continue,
            Some(Standing::Sound) => return None,
            Some(Standing::Failed(Value::String(cause))) => cause.clone(),
            Some(Standing::Failed(Value::Null)) => "it gave no reason".into(),
            Some(Standing::Failed(cause)) => cause.to_string(),
        };

        mask(&mut cause);
        let words: Vec<_> = cause.split_whitespace().collect();
        return Some(shorten(&words.join(" "), MAX_CAUSE));
    }
    None
}

/// Returns `None` for an event that says neither that the work goes well nor that it has failed.
fn standing(harness: Harness, event: &Value) -> Option<Standing<'_>> {
    let kind = event["type"].as_str()?;
    match harness {
        Harness::ClaudeCode => claude_code(kind, event),
        Harness::Codex => codex(kind, event),
        Harness::Opencode => opencode(kind, event),
        Harness::Pi => pi(kind, event),
        Harness::Custom => None,
    }
}

fn claude_code<'a>(kind: &str, event: &'a Value) -> Option<Standing<'a>> {
    match kind {
        "result" if event["is_error"] == true => {
            let cause = event.get("result").unwrap_or(&event["subtype"]);
            Some(Standing::Failed(cause))
        }
        "result" => Some(Standing::Sound),
        _ => None,
    }
}

/// Codex's events of the type `error` can be mere warnings, so only the end of a turn counts.
fn codex<'a>(kind: &str, event: &'a Value) -> Option<Standing<'a>> {
    match kind {
        "turn.failed" => Some(Standing::Failed(&event["error"]["message"])),
        "turn.completed" => Some(Standing::Sound),
        _ => None,
    }
}

fn opencode<'a>(kind: &str, event: &'a Value) -> Option<Standing<'a>> {
    let error = &event["error"];
    match kind {
        "error" => {
            let cause = error["data"].get("message").unwrap_or(error);
            Some(Standing::Failed(cause))
        }
        "step_finish" if event["part"]["reason"] == "error" => Some(Standing::Failed(error)),
        "step_finish" => Some(Standing::Sound),
        _ => None,
    }
}

fn pi<'a>(kind: &str, event: &'a Value) -> Option<Standing<'a>> {
    let message = &event["message"];
    if kind != "message_end" || message["role"] != "assistant" {
        return None;
    }
    match message["stopReason"].as_str() {
        Some("error" | "aborted") => Some(Standing::Failed(&message["errorMessage"])),
        _ => Some(Standing::Sound),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The streams were recorded from the real programs, against a scripted model.
    #[test]
    fn only_an_error_that_the_agent_did_not_recover_from_counts() {
        for (harness, good, bad) in [
            (
                Harness::ClaudeCode,
                include_str!("streams/claude-code.jsonl"),
                include_str!("streams/claude-code-401.jsonl"),
            ),
            (
                Harness::Codex,
                include_str!("streams/codex.jsonl"),
                include_str!("streams/codex-401.jsonl"),
            ),
            (
                Harness::Opencode,
                include_str!("streams/opencode.jsonl"),
                include_str!("streams/opencode-401.jsonl"),
            ),
            (
                Harness::Pi,
                include_str!("streams/pi.jsonl"),
                include_str!("streams/pi-401.jsonl"),
            ),
        ] {
            let error_in = |parts: &[&str]| final_error(harness, parts.concat().as_bytes(), |_| {});

            assert_eq!(error_in(&[good]), None, "{harness}");
            assert_eq!(error_in(&[bad, good]), None, "{harness}");
            assert_eq!(error_in(&["no events\n"]), None, "{harness}");

            let cause = error_in(&[good, bad, "a last warning"]).unwrap();
            assert!(cause.contains("mock 401"), "{harness}: {cause}");
        }
    }
}
