//! Turns a harness's stream of JSON events into a log that a person can read.

use serde_json::Value;

use crate::domain::{request::shorten, sandbox::Harness};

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
        (harness != Harness::Custom).then_some(Self { harness, pending: Vec::new() })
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
        let told = serde_json::from_slice(&line).ok().and_then(|event: Value| match self.harness {
            Harness::ClaudeCode => claude_code(&event),
            Harness::Codex => codex(&event),
            Harness::Custom => None,
        });
        told.map_or(line, String::into_bytes)
    }
}

fn claude_code(event: &Value) -> Option<String> {
    let block = |block: &Value| match block["type"].as_str()? {
        "text" => Some(said(&block["text"])),
        "thinking" => Some(said(&block["thinking"])),
        "tool_use" => {
            Some(called(block["name"].as_str()?, block["input"].get("command").unwrap_or(&block["input"])))
        }
        "tool_result" => Some(returned(&block["content"])),
        _ => None,
    };
    match (event["type"].as_str()?, event["subtype"].as_str()) {
        ("assistant" | "user", _) => event["message"]["content"].as_array()?.iter().map(block).collect(),
        ("system", Some("init")) => {
            Some(format!("[Claude Code {} started]\n", text(&event["claude_code_version"])))
        }
        // Its subtype says "success" even then.
        ("result", _) if event["is_error"] == true => Some(format!("[failed: {}]\n", text(&event["result"]))),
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

fn said(words: &Value) -> String {
    format!("{}\n", text(words).trim_end())
}

fn called(tool: &str, arguments: &Value) -> String {
    format!("→ {tool}: {}\n", shorten(&text(arguments), MAX_RESULT))
}

fn returned(result: &Value) -> String {
    shorten(&text(result), MAX_RESULT).lines().map(|line| format!("    {line}\n")).collect()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn story(harness: Harness, lines: &[&str]) -> String {
        let mut narrator = Narrator::of(harness).unwrap();
        let mut story: Vec<u8> =
            lines.join("\n").as_bytes().chunks(5).flat_map(|chunk| narrator.push(chunk)).collect();
        story.extend(narrator.rest());
        String::from_utf8(story).unwrap()
    }

    #[test]
    fn events_become_text_and_the_unknown_passes_through() {
        let claude_code = [
            r#"{"type":"assistant","message":{"content":[{"type":"text","text":"Looking."},{"type":"tool_use","name":"Bash","input":{"command":"ls"}}]}}"#,
            r#"{"type":"user","message":{"content":[{"type":"tool_result","content":"a\nb"}]}}"#,
            r#"{"type":"result","subtype":"success","is_error":true,"result":"401"}"#,
            r#"{"type":"new"}"#,
            "plain",
        ];
        assert_eq!(
            story(Harness::ClaudeCode, &claude_code),
            "Looking.\n→ Bash: ls\n    a\n    b\n[failed: 401]\n{\"type\":\"new\"}\nplain"
        );
        let codex = [
            r#"{"type":"item.started","item":{"type":"command_execution","command":"ls"}}"#,
            r#"{"type":"item.completed","item":{"type":"command_execution","aggregated_output":"a\n"}}"#,
            r#"{"type":"turn.failed","error":{"message":"401"}}"#,
        ];
        assert_eq!(story(Harness::Codex, &codex), "→ shell: ls\n    a\n[failed: 401]\n");
    }
}
