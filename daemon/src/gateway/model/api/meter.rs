//! Follows a Messages, Responses or Chat reply, streamed or not.

use serde_json::Value;

use super::{
    interface::{Meter, Reading, ReplyError, ToolCall},
    tokens::{ReportedTokens, UsageFields, guess_tokens, text_bytes},
    tool_calls::ToolCalls,
};
use crate::domain::policy::spend::Usage;

/// What is charged for output of which nothing was seen.
const UNSEEN_OUTPUT_TOKENS: u32 = 4096;
/// Providers refuse a request that is much larger, and charge nothing for it.
const MOST_GUESSED_INPUT: u32 = 1_000_000;
/// Codes that put the fault on the request. Servers differ on which field of an error holds them.
const REQUEST_ERROR_CODES: [&str; 2] = ["invalid_request", "context_length"];

/// The parts of a reply that cannot be told from the reply itself.
pub struct ReplyFormat {
    /// Where the reply has its token counts.
    pub usage: UsageFields,
    /// The data of the line that ends a stream, if no typed event ends it.
    pub end_marker: Option<&'static [u8]>,
}

/// The meter for Anthropic's API and OpenAI's.
pub struct CommonMeter {
    end_marker: Option<&'static [u8]>,
    reported: ReportedTokens,
    request_bytes: usize,
    generated_bytes: usize,
    tool_calls: ToolCalls,
    is_complete: bool,
    error: Option<ReplyError>,
}

impl CommonMeter {
    /// Makes a meter. `request_bytes` is the request's text, from which the input is guessed.
    pub fn new(format: ReplyFormat, request_bytes: usize) -> Self {
        Self {
            end_marker: format.end_marker,
            reported: ReportedTokens::new(format.usage),
            request_bytes,
            generated_bytes: 0,
            tool_calls: ToolCalls::default(),
            is_complete: false,
            error: None,
        }
    }

    fn read_event(&mut self, event: &Value) {
        self.generated_bytes += text_bytes(&event["delta"]);
        self.read_error(&event["error"]);

        let index = event["index"]
            .as_u64()
            .or(event["output_index"].as_u64())
            .unwrap_or(self.tool_calls.count());

        match event["type"].as_str().unwrap_or_default() {
            // These are the events of Messages.
            "message_start" => self.reported.read_early(&event["message"]["usage"]),
            "content_block_start" => self.tool_calls.read_item(index, &event["content_block"]),
            "content_block_delta" => self.tool_calls.read_item_delta(index, &event["delta"]),
            "message_stop" => self.is_complete = true,

            // These are the events of Responses.
            "response.output_item.done" => self.tool_calls.read_item(index, &event["item"]),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.reported.read_final(&event["response"]["usage"]);
                self.read_error(&event["response"]["error"]);
                if event["type"] == "response.failed" && self.error.is_none() {
                    self.read_error(&event["type"]);
                }
                self.is_complete = true;
            }

            "error" if self.error.is_none() => self.read_error(event),

            // Chat's events have no type. The `message_delta` of Messages has its usage here too.
            _ => {
                self.reported.read_final(&event["usage"]);
                self.read_choices(event, "delta");
            }
        }
    }

    /// Reads Chat's choices. `field` is the field of a choice that holds its message.
    fn read_choices(&mut self, reply: &Value, field: &str) {
        for (choice, position) in items(&reply["choices"]).zip(0..) {
            self.generated_bytes += text_bytes(&choice["delta"]);

            let choice_index = choice["index"].as_u64().unwrap_or(position);
            for (call, position) in items(&choice[field]["tool_calls"]).zip(0..) {
                let index = call["index"].as_u64().unwrap_or(position);
                self.tool_calls.read_chat_part(choice_index, index, call);
            }
        }
    }

    fn read_error(&mut self, error: &Value) {
        if error.is_null() {
            return;
        }

        let text = error.to_string();
        let blames_request = REQUEST_ERROR_CODES.iter().any(|code| text.contains(code));
        self.error = Some(ReplyError {
            text,
            blames_request,
        });
    }

    fn guess_output(&self) -> u32 {
        let has_ended = self.is_complete || self.error.is_some();

        if self.generated_bytes == 0 && !has_ended {
            UNSEEN_OUTPUT_TOKENS
        } else {
            guess_tokens(self.generated_bytes).max(self.reported.usage.output)
        }
    }
}

impl Meter for CommonMeter {
    fn read_line(&mut self, line: &[u8]) {
        let Some(data) = line.strip_prefix(b"data:") else {
            return;
        };
        let data = data.trim_ascii();

        if self.end_marker == Some(data) {
            self.is_complete = true;
        }

        let event: Value = serde_json::from_slice(data).unwrap_or_default();
        self.read_event(&event);
    }

    fn read_whole(&mut self, body: &[u8]) {
        self.generated_bytes = body.len();

        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        self.reported.read_final(&reply["usage"]);
        self.read_error(&reply["error"]);

        let output = items(&reply["content"]).chain(items(&reply["output"]));
        for (item, index) in output.zip(0..) {
            self.tool_calls.read_item(index, item);
        }
        self.read_choices(&reply, "message");
    }

    fn reading(&self) -> Reading {
        let reported = &self.reported;

        let input = if reported.has_input {
            reported.usage.input
        } else {
            guess_tokens(self.request_bytes).min(MOST_GUESSED_INPUT)
        };
        let output = if reported.has_final_output {
            reported.usage.output
        } else {
            self.guess_output()
        };

        Reading {
            usage: Usage {
                input,
                output,
                ..reported.usage
            },
            is_estimated: !reported.has_input || !reported.has_final_output,
        }
    }

    fn is_complete(&self) -> bool {
        self.is_complete
    }

    fn error(&self) -> Option<&ReplyError> {
        self.error.as_ref()
    }

    fn take_tool_calls(&mut self) -> Vec<ToolCall> {
        self.tool_calls.take()
    }
}

/// Returns the items of a JSON array, and none for any other value.
fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
