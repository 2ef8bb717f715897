//! Turns a harness's stream of JSON events into a log that a person can read.

use serde_json::Value;

use crate::domain::{sandbox::Harness, text::shorten::shorten};

/// A longer line is passed through as it is.
const MAX_LINE: usize = 4 << 20;
const MAX_RESULT: usize = 2000;

pub struct Narrator {
    harness: Harness,
    pending: Vec<u8>,
}

impl Narrator {
    /// `None` for a harness whose output is not events.
    pub fn of(harness: Harness) -> Option<Self> {
        (harness != Harness::Custom).then_some(Self {
            harness,
            pending: Vec::new(),
        })
    }

    /// Tells of each line that `bytes` completes. What is not a known event passes through.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut story = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.pending.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.pending.len() > MAX_LINE {
                story.extend(self.rest());
            }
        }
        story
    }

    pub fn rest(&mut self) -> Vec<u8> {
        let line = std::mem::take(&mut self.pending);
        let told = serde_json::from_slice(&line)
            .ok()
            .and_then(|event: Value| match self.harness {
                Harness::ClaudeCode => claude_code(&event),
                Harness::Codex => codex(&event),
                Harness::Opencode => opencode(&event),
                Harness::Pi => pi(&event),
                Harness::Custom => None,
            });
        told.map_or(line, String::into_bytes)
    }
}

fn claude_code(event: &Value) -> Option<String> {
    let block = |block: &Value| match block["type"].as_str()? {
        "text" => Some(said(&block["text"])),
        "thinking" => Some(said(&block["thinking"])),
        "tool_use" => Some(called(block["name"].as_str()?, &block["input"])),
        "tool_result" => Some(returned(&block["content"])),
        _ => None,
    };
    match (event["type"].as_str()?, event["subtype"].as_str()) {
        ("assistant" | "user", _) => event["message"]["content"]
            .as_array()?
            .iter()
            .map(block)
            .collect(),
        ("system", Some("init")) => Some(format!(
            "[Claude Code {} started]\n",
            text(&event["claude_code_version"])
        )),
        ("system", Some("api_retry")) => Some(format!(
            "[the model failed ({}). Trying again]\n",
            text(&event["error"])
        )),
        // Its subtype says "success" even then.
        ("result", _) if event["is_error"] == true => {
            Some(format!("[failed: {}]\n", text(&event["result"])))
        }
        ("result", _) => Some("[finished]\n".into()),
        _ => None,
    }
}

fn codex(event: &Value) -> Option<String> {
    let item = &event["item"];
    Some(match (event["type"].as_str()?, item["type"].as_str()) {
        ("thread.started", _) => "[Codex started]\n".into(),
        ("turn.started", _) | ("item.completed", Some("file_change")) => String::new(),
        ("item.started", Some("command_execution")) => called("shell", &item["command"]),
        ("item.started", Some("file_change")) => called("edit", &item["changes"]),
        ("item.completed", Some("command_execution")) => returned(&item["aggregated_output"]),
        ("item.completed", Some("agent_message" | "reasoning")) => said(&item["text"]),
        ("item.completed", Some("error")) => format!("[{}]\n", text(&item["message"])),
        ("error", _) => format!("[{}]\n", text(&event["message"])),
        ("turn.failed", _) => format!("[failed: {}]\n", text(&event["error"]["message"])),
        ("turn.completed", _) => "[finished]\n".into(),
        _ => return None,
    })
}

fn opencode(event: &Value) -> Option<String> {
    let (part, state) = (&event["part"], &event["part"]["state"]);
    Some(match event["type"].as_str()? {
        "step_finish" if part["reason"] == "stop" => "[finished]\n".into(),
        "step_start" | "step_finish" => String::new(),
        "text" | "reasoning" => said(&part["text"]),
        // It tells of a call only when that has ended.
        "tool_use" => {
            called(part["tool"].as_str()?, &state["input"])
                + &returned(state.get("output").unwrap_or(&state["error"]))
        }
        "error" => {
            format!(
                "[failed: {}]\n",
                text(
                    event["error"]["data"]
                        .get("message")
                        .unwrap_or(&event["error"])
                )
            )
        }
        _ => return None,
    })
}

fn pi(event: &Value) -> Option<String> {
    let message = &event["message"];
    let texts = |content: &Value| {
        content
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|block| block.get("text").cloned())
            .collect::<Vec<_>>()
    };
    Some(match event["type"].as_str()? {
        "agent_start" => "[Pi started]\n".into(),
        "message_end" if message["stopReason"] == "error" => {
            format!("[failed: {}]\n", text(&message["errorMessage"]))
        }
        "message_end" if message["role"] == "assistant" => {
            let end = if message["stopReason"] == "stop" {
                "[finished]\n"
            } else {
                ""
            };
            texts(&message["content"])
                .iter()
                .map(said)
                .collect::<String>()
                + end
        }
        "tool_execution_start" => called(event["toolName"].as_str()?, &event["args"]),
        "tool_execution_end" => texts(&event["result"]["content"])
            .iter()
            .map(returned)
            .collect(),
        // These repeat what the others say.
        "session"
        | "turn_start"
        | "turn_end"
        | "message_start"
        | "message_update"
        | "message_end"
        | "tool_execution_update"
        | "agent_end"
        | "agent_settled" => String::new(),
        _ => return None,
    })
}

fn said(words: &Value) -> String {
    format!("{}\n", text(words).trim_end())
}

fn called(tool: &str, arguments: &Value) -> String {
    format!(
        "→ {tool}: {}\n",
        shorten(
            &text(arguments.get("command").unwrap_or(arguments)),
            MAX_RESULT
        )
    )
}

fn returned(result: &Value) -> String {
    shorten(&text(result), MAX_RESULT)
        .lines()
        .map(|line| format!("    {line}\n"))
        .collect()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn story(harness: Harness, lines: &[&str]) -> String {
        let mut narrator = Narrator::of(harness).unwrap();
        let mut story: Vec<u8> = lines
            .join("\n")
            .as_bytes()
            .chunks(5)
            .flat_map(|chunk| narrator.push(chunk))
            .collect();
        story.extend(narrator.rest());
        String::from_utf8(story).unwrap()
    }

    /// The streams were recorded from the real programs, against a scripted model.
    #[test]
    fn recorded_events_become_text_and_the_unknown_passes_through() {
        for (harness, fine, refused) in [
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
            let told = story(harness, &[fine.trim_end(), r#"{"type":"new"}"#, "plain"]);
            assert!(
                told.contains("Working on it.\n→ ") && told.contains("\n    hello\n    fixed\n"),
                "{told}"
            );
            assert!(
                told.ends_with("All done.\n[finished]\n{\"type\":\"new\"}\nplain"),
                "{told}"
            );
            assert_eq!(
                (
                    told.matches("\n→ ").count(),
                    told.matches("\"type\"").count()
                ),
                (2, 1),
                "{told}"
            );

            let told = story(harness, &[refused]);
            assert!(
                told.lines()
                    .next_back()
                    .is_some_and(|last| last.starts_with("[failed: ") && last.contains("401")),
                "{told}"
            );
        }
    }
}
