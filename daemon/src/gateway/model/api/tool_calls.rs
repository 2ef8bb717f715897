//! Puts a reply's tool calls together from the parts in which they arrive.

use std::{collections::BTreeMap, mem};

use serde_json::Value;

use super::interface::ToolCall;

/// The fields in which the various kinds of tool call keep their arguments.
const ARGUMENT_FIELDS: [&str; 4] = ["arguments", "input", "action", "operation"];

/// The tool calls of one reply.
#[derive(Default)]
pub struct ToolCalls {
    calls: BTreeMap<Position, ToolCall>,
}

/// Where a tool call is in a reply.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// Only Chat has more than one choice.
    choice: u64,
    index: u64,
}

impl ToolCalls {
    /// Returns how many calls have begun.
    pub fn count(&self) -> u64 {
        self.calls.len() as u64
    }

    /// Reads a block of Messages or an item of Responses, and keeps it if it is a tool call.
    pub fn read_item(&mut self, index: u64, item: &Value) {
        let kind = item["type"].as_str().unwrap_or_default();
        let is_tool_call = kind.ends_with("tool_use") || kind.ends_with("_call");
        if !is_tool_call {
            return;
        }

        let arguments = ARGUMENT_FIELDS
            .into_iter()
            .find_map(|field| item.get(field));
        let call = ToolCall {
            name: item["name"].as_str().unwrap_or(kind).into(),
            arguments: arguments.map(as_text).unwrap_or_default(),
        };
        self.calls.insert(Position { choice: 0, index }, call);
    }

    /// Adds the next part of the arguments to a block of Messages.
    pub fn read_item_delta(&mut self, index: u64, delta: &Value) {
        let Some(call) = self.calls.get_mut(&Position { choice: 0, index }) else {
            return;
        };
        let part = delta["partial_json"].as_str().unwrap_or_default();

        // The block starts with empty arguments, which its parts replace.
        if call.arguments == "{}" && !part.is_empty() {
            call.arguments.clear();
        }
        call.arguments.push_str(part);
    }

    /// Reads one of Chat's tool calls, or the next part of one.
    pub fn read_chat_part(&mut self, choice: u64, index: u64, part: &Value) {
        let call = self.calls.entry(Position { choice, index }).or_default();
        let tool = part.get("function").unwrap_or(&part["custom"]);

        if let Some(name) = tool["name"].as_str() {
            call.name.push_str(name);
        }

        let arguments = tool.get("arguments").unwrap_or(&tool["input"]);
        if !arguments.is_null() {
            call.arguments.push_str(&as_text(arguments));
        }
    }

    /// Removes all the calls, and returns them in the reply's order.
    pub fn take(&mut self) -> Vec<ToolCall> {
        mem::take(&mut self.calls).into_values().collect()
    }
}

/// Returns a string without its quotes, and any other value as JSON.
fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
