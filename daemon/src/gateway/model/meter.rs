//! Reads token counts and tool calls out of a provider's reply, streamed or not.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Wire;
use crate::domain::policy::spend::Usage;

/// A low figure, so that a guess errs toward more tokens.
const BYTES_PER_TOKEN: usize = 3;

/// An encoded image costs about as much as this many bytes of text, however large it is.
const IMAGE_BYTES: usize = 6000;
/// What is charged for output of which nothing was seen.
const UNSEEN_TOKENS: u32 = 4096;

pub struct Meter {
    wire: Wire,
    usage: Usage,
    /// Whether `usage` has the provider's count of the input, and its final count of the output.
    input_known: bool,
    output_known: bool,
    request_bytes: usize,
    generated_bytes: usize,
    /// Names and arguments, by their place in the reply.
    pub tool_calls: BTreeMap<(u64, u64), (String, String)>,
    /// The stream has had its last event.
    pub complete: bool,
    /// An error that the provider reported inside a reply that began well.
    pub error: Option<String>,
}

impl Meter {
    pub fn new(wire: Wire, request_bytes: usize) -> Self {
        Self {
            wire,
            usage: Usage::default(),
            input_known: false,
            output_known: false,
            request_bytes,
            generated_bytes: 0,
            tool_calls: BTreeMap::new(),
            complete: false,
            error: None,
        }
    }

    /// The usage so far, and whether any of it is a guess.
    pub fn usage(&self) -> (Usage, bool) {
        let guess =
            |bytes: usize| u32::try_from(bytes.div_ceil(BYTES_PER_TOKEN)).unwrap_or(u32::MAX);
        let input = if self.input_known {
            self.usage.input
        } else {
            guess(self.request_bytes)
        };
        let output = match (self.output_known, self.generated_bytes) {
            (true, _) => self.usage.output,
            (false, 0) if !self.complete && self.error.is_none() => UNSEEN_TOKENS,
            (false, bytes) => guess(bytes).max(self.usage.output),
        };
        (
            Usage {
                input,
                output,
                ..self.usage
            },
            !self.input_known || !self.output_known,
        )
    }

    pub fn read_whole(&mut self, body: &[u8]) {
        self.generated_bytes = body.len();
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        self.read_usage(&reply["usage"], true);
        self.read_error(&reply["error"]);
        for (item, index) in items(&reply["content"])
            .chain(items(&reply["output"]))
            .zip(0..)
        {
            self.read_item(item, index);
        }
        self.read_choices(&reply, "message");
    }

    /// One line of a stream of server-sent events.
    pub fn read_line(&mut self, line: &[u8]) {
        let Some(data) = line.strip_prefix(b"data:").map(<[u8]>::trim_ascii) else {
            return;
        };
        self.complete |= self.wire == Wire::Chat && data == b"[DONE]";
        let event: Value = serde_json::from_slice(data).unwrap_or_default();
        self.generated_bytes += text_bytes(&event["delta"]);
        self.read_error(&event["error"]);
        let index = event["index"]
            .as_u64()
            .or(event["output_index"].as_u64())
            .unwrap_or(self.tool_calls.len() as u64);
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.read_usage(&event["message"]["usage"], false),
            "content_block_start" => self.read_item(&event["content_block"], index),
            "content_block_delta" => {
                if let (Some((_, arguments)), Some(part)) = (
                    self.tool_calls.get_mut(&(0, index)),
                    event["delta"]["partial_json"].as_str(),
                ) {
                    // The block starts with empty arguments, which its parts replace.
                    if arguments == "{}" && !part.is_empty() {
                        arguments.clear();
                    }
                    arguments.push_str(part);
                }
            }
            "message_stop" => self.complete = true,
            "response.output_item.done" => self.read_item(&event["item"], index),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.read_usage(&event["response"]["usage"], true);
                self.read_error(&event["response"]["error"]);
                self.complete = true;
            }
            "error" if self.error.is_none() => self.read_error(&event),
            _ => {
                self.read_usage(&event["usage"], true);
                self.read_choices(&event, "delta");
            }
        }
    }

    /// Messages counts cached tokens apart from the input. The other two count them as part of it.
    fn read_usage(&mut self, usage: &Value, is_final: bool) {
        let number = |value: &Value| {
            value
                .as_u64()
                .map(|number| u32::try_from(number).unwrap_or(u32::MAX))
        };
        let (input, output) = if self.wire == Wire::Chat {
            ("prompt_tokens", "completion_tokens")
        } else {
            ("input_tokens", "output_tokens")
        };
        // A reply that compacted its context lists each pass, and its other figures leave that one out.
        if let Some(passes) = usage["iterations"]
            .as_array()
            .filter(|passes| !passes.is_empty())
        {
            let sum = |field: &str| {
                passes
                    .iter()
                    .filter_map(|pass| pass[field].as_u64())
                    .fold(0, u64::saturating_add)
            };
            let fields = [
                input,
                output,
                "cache_read_input_tokens",
                "cache_creation_input_tokens",
            ];
            let sums = fields
                .into_iter()
                .map(|field| (field, sum(field).max(usage[field].as_u64().unwrap_or(0))));
            return self.read_usage(&sums.collect(), is_final);
        }
        if let Some(tokens) = number(&usage[input]) {
            let apart =
                number(&usage["cache_read_input_tokens"]).filter(|_| self.wire == Wire::Messages);
            let within = number(&usage[format!("{input}_details")]["cached_tokens"])
                .filter(|_| self.wire != Wire::Messages);
            let written = number(&usage["cache_creation_input_tokens"])
                .filter(|_| self.wire == Wire::Messages);
            // A later event may repeat only some of the counts, and they never go down.
            let fresh = tokens
                .saturating_sub(within.unwrap_or(0))
                .saturating_add(written.unwrap_or(0));
            self.usage.input = self.usage.input.max(fresh);
            self.usage.cache_read = self.usage.cache_read.max(apart.or(within).unwrap_or(0));
            self.input_known = true;
        }
        if let Some(tokens) = number(&usage[output]) {
            (self.usage.output, self.output_known) = (tokens, is_final);
        }
    }

    fn read_item(&mut self, item: &Value, index: u64) {
        let kind = item["type"].as_str().unwrap_or_default();
        if kind.ends_with("tool_use") || kind.ends_with("_call") {
            let arguments = ["arguments", "input", "action", "operation"]
                .into_iter()
                .find_map(|field| item.get(field));
            self.tool_calls.insert(
                (0, index),
                (
                    item["name"].as_str().unwrap_or(kind).into(),
                    arguments.map(text).unwrap_or_default(),
                ),
            );
        }
    }

    fn read_choices(&mut self, reply: &Value, part: &str) {
        for (choice, place) in items(&reply["choices"]).zip(0..) {
            self.generated_bytes += text_bytes(&choice["delta"]);
            for (call, position) in items(&choice[part]["tool_calls"]).zip(0..) {
                let key = (
                    choice["index"].as_u64().unwrap_or(place),
                    call["index"].as_u64().unwrap_or(position),
                );
                let (name, arguments) = self.tool_calls.entry(key).or_default();
                let tool = call.get("function").unwrap_or(&call["custom"]);
                name.extend(tool["name"].as_str());
                arguments.extend(
                    tool.get("arguments")
                        .or(tool.get("input"))
                        .filter(|part| !part.is_null())
                        .map(text),
                );
            }
        }
    }

    fn read_error(&mut self, error: &Value) {
        if !error.is_null() {
            self.error = Some(error.to_string());
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) if text.len() > IMAGE_BYTES && !text.contains(char::is_whitespace) => {
            IMAGE_BYTES
        }
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| *name != "type")
            .map(|(_, value)| text_bytes(value))
            .sum(),
        _ => 0,
    }
}
