//! Turns a harness's stream of JSON events into a log that a person can read.
//!
//! Each harness has a function that returns the text for one event. Empty text hides the event.
//! `None` means that the event is not known, and the log then shows its line as it is.

use serde_json::Value;

use crate::domain::{sandbox::Harness, text::shorten::shorten};

/// The most bytes that are held back while a line is incomplete. A longer line passes through.
const MAX_LINE: usize = 4 << 20;
/// The most bytes that the log shows of a tool's arguments, or of its output.
const MAX_TOOL_TEXT: usize = 2000;
const FINISHED: &str = "[finished]\n";

/// Rewrites one worker's output as it arrives, a line at a time.
pub struct Narrator {
    harness: Harness,
    /// The start of a line whose end has not arrived yet.
    pending: Vec<u8>,
}

impl Narrator {
    /// Returns a narrator, or `None` for the custom harness, whose output is not events.
    pub fn of(harness: Harness) -> Option<Self> {
        if harness == Harness::Custom {
            return None;
        }
        Some(Self {
            harness,
            pending: Vec::new(),
        })
    }

    /// Takes more of the output, and returns the log's text for each line that is now complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut log = Vec::new();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.pending.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.pending.len() > MAX_LINE {
                log.extend(self.flush());
            }
        }
        log
    }

    /// Returns the log's text for the bytes that are held back. Call it when the output ends.
    pub fn flush(&mut self) -> Vec<u8> {
        let line = std::mem::take(&mut self.pending);
        match self.describe(&line) {
            Some(text) => text.into_bytes(),
            None => line,
        }
    }

    fn describe(&self, line: &[u8]) -> Option<String> {
        let event: Value = serde_json::from_slice(line).ok()?;
        match self.harness {
            Harness::ClaudeCode => claude_code(&event),
            Harness::Codex => codex(&event),
            Harness::Opencode => opencode(&event),
            Harness::Pi => pi(&event),
            Harness::Custom => None,
        }
    }
}

fn claude_code(event: &Value) -> Option<String> {
    match (event["type"].as_str()?, event["subtype"].as_str()) {
        ("assistant" | "user", _) => {
            let blocks = event["message"]["content"].as_array()?;
            blocks.iter().map(claude_code_block).collect()
        }
        ("system", Some("init")) => {
            let version = text(&event["claude_code_version"]);
            Some(format!("[Claude Code {version} started]\n"))
        }
        ("system", Some("api_retry")) => {
            let error = text(&event["error"]);
            Some(format!("[the model failed ({error}). Trying again]\n"))
        }
        ("system", Some("task_started")) => Some(task("started", &event["description"])),
        ("system", Some("task_notification")) => {
            let status = event["status"].as_str().unwrap_or("ended");
            Some(task(status, &event["summary"]))
        }
        ("system", Some("compact_boundary")) => Some("[the conversation was compacted]\n".into()),
        // These events repeat what the others say, or only say that the agent is still at work.
        (
            "system",
            Some(
                "task_progress"
                | "task_updated"
                | "background_tasks_changed"
                | "status"
                | "thinking_tokens",
            ),
        )
        | ("tool_progress" | "tool_use_summary", _) => Some(String::new()),
        // The subtype says "success" even for a failure.
        ("result", _) if event["is_error"] == true => Some(failure(&event["result"])),
        ("result", _) => Some(FINISHED.into()),
        _ => None,
    }
}

fn claude_code_block(block: &Value) -> Option<String> {
    match block["type"].as_str()? {
        "text" => Some(prose(&block["text"])),
        "thinking" => Some(prose(&block["thinking"])),
        "tool_use" => Some(tool_call(block["name"].as_str()?, &block["input"])),
        "tool_result" => Some(tool_output(&block["content"])),
        _ => None,
    }
}

fn codex(event: &Value) -> Option<String> {
    let item = &event["item"];
    let shown = match (event["type"].as_str()?, item["type"].as_str()) {
        ("thread.started", _) => "[Codex started]\n".into(),
        ("turn.started", _) | ("item.completed", Some("file_change")) => String::new(),
        ("item.started", Some("command_execution")) => tool_call("shell", &item["command"]),
        ("item.started", Some("file_change")) => tool_call("edit", &item["changes"]),
        ("item.completed", Some("command_execution")) => tool_output(&item["aggregated_output"]),
        ("item.completed", Some("agent_message" | "reasoning")) => prose(&item["text"]),
        ("item.completed", Some("error")) => format!("[{}]\n", text(&item["message"])),
        ("error", _) => format!("[{}]\n", text(&event["message"])),
        ("turn.failed", _) => failure(&event["error"]["message"]),
        ("turn.completed", _) => FINISHED.into(),
        _ => return None,
    };
    Some(shown)
}

fn opencode(event: &Value) -> Option<String> {
    let part = &event["part"];
    let shown = match event["type"].as_str()? {
        "step_finish" if part["reason"] == "stop" => FINISHED.into(),
        "step_start" | "step_finish" => String::new(),
        "text" | "reasoning" => prose(&part["text"]),
        // OpenCode reports a call only when the call has ended, so one event has both halves.
        "tool_use" => {
            let state = &part["state"];
            let output = state.get("output").unwrap_or(&state["error"]);
            tool_call(part["tool"].as_str()?, &state["input"]) + &tool_output(output)
        }
        "error" => {
            let error = &event["error"];
            failure(error["data"].get("message").unwrap_or(error))
        }
        _ => return None,
    };
    Some(shown)
}

fn pi(event: &Value) -> Option<String> {
    let message = &event["message"];
    let shown = match event["type"].as_str()? {
        "agent_start" => "[Pi started]\n".into(),
        "message_end" if message["stopReason"] == "error" => failure(&message["errorMessage"]),
        "message_end" if message["role"] == "assistant" => {
            let mut shown: String = pi_texts(message).map(prose).collect();
            if message["stopReason"] == "stop" {
                shown += FINISHED;
            }
            shown
        }
        "tool_execution_start" => tool_call(event["toolName"].as_str()?, &event["args"]),
        "tool_execution_end" => pi_texts(&event["result"]).map(tool_output).collect(),
        // These events repeat what the others say.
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
    };
    Some(shown)
}

/// Returns the text of each block in one of Pi's messages or tool results.
fn pi_texts(message: &Value) -> impl Iterator<Item = &Value> {
    let blocks = message["content"].as_array().into_iter().flatten();
    blocks.filter_map(|block| block.get("text"))
}

/// Shows what the model said or thought.
fn prose(words: &Value) -> String {
    format!("{}\n", text(words).trim_end())
}

/// Shows a call of a tool. If the arguments have a command, only the command is shown.
fn tool_call(tool: &str, arguments: &Value) -> String {
    let arguments = text(arguments.get("command").unwrap_or(arguments));
    format!("→ {tool}: {}\n", shorten(&arguments, MAX_TOOL_TEXT))
}

/// Shows what a tool returned, indented below its call.
fn tool_output(output: &Value) -> String {
    shorten(&text(output), MAX_TOOL_TEXT)
        .lines()
        .map(|line| format!("    {line}\n"))
        .collect()
}

/// Shows the start or the end of a task, which is a subagent or a command in the background.
fn task(what_happened: &str, about: &Value) -> String {
    match about.as_str().filter(|about| !about.is_empty()) {
        Some(about) => format!(
            "[task {what_happened}: {}]\n",
            shorten(about, MAX_TOOL_TEXT)
        ),
        None => format!("[task {what_happened}]\n"),
    }
}

/// Shows why the agent gave up.
fn failure(cause: &Value) -> String {
    format!("[failed: {}]\n", text(cause))
}

/// Returns a string without its quotes, and any other value as JSON.
fn text(value: &Value) -> String {
    match value.as_str() {
        Some(text) => text.into(),
        None => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrate(harness: Harness, lines: &[&str]) -> String {
        let mut narrator = Narrator::of(harness).unwrap();
        let mut log: Vec<u8> = lines
            .join("\n")
            .as_bytes()
            .chunks(5)
            .flat_map(|chunk| narrator.push(chunk))
            .collect();
        log.extend(narrator.flush());
        String::from_utf8(log).unwrap()
    }

    #[test]
    fn the_events_of_claude_codes_tasks_are_not_shown_as_json() {
        let events = [
            r#"{"type":"system","subtype":"task_started","description":"Run the tests"}"#,
            r#"{"type":"system","subtype":"task_progress","description":"Still running"}"#,
            r#"{"type":"system","subtype":"task_updated","patch":{"status":"failed"}}"#,
            r#"{"type":"tool_progress","tool_name":"Bash"}"#,
            r#"{"type":"system","subtype":"task_notification","status":"failed","summary":""}"#,
        ];
        assert_eq!(
            narrate(Harness::ClaudeCode, &events),
            "[task started: Run the tests]\n[task failed]\n"
        );
    }

    /// The streams were recorded from the real programs, against a scripted model.
    #[test]
    fn recorded_events_become_text_and_the_unknown_passes_through() {
        for (harness, succeeded, refused) in [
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
            let shown = narrate(
                harness,
                &[succeeded.trim_end(), r#"{"type":"new"}"#, "plain"],
            );
            assert!(
                shown.contains("Working on it.\n→ ") && shown.contains("\n    hello\n    fixed\n"),
                "{shown}"
            );
            assert!(
                shown.ends_with("All done.\n[finished]\n{\"type\":\"new\"}\nplain"),
                "{shown}"
            );
            assert_eq!(shown.matches("\n→ ").count(), 2, "{shown}");
            assert_eq!(shown.matches("\"type\"").count(), 1, "{shown}");

            let shown = narrate(harness, &[refused]);
            assert!(
                shown
                    .lines()
                    .next_back()
                    .is_some_and(|last| last.starts_with("[failed: ") && last.contains("401")),
                "{shown}"
            );
        }
    }
}
