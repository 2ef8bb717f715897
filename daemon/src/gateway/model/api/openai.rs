//! OpenAI's Responses and Chat Completions APIs.

use http::{Response, StatusCode, request::Parts};
use serde_json::{Value, json};

use super::{
    common::{build_call, common_error, own_call},
    filter,
    interface::{Api, Call, Endpoint, Meter},
    meter::{CommonMeter, ReplyFormat},
    tokens::{CacheCounts, UsageFields},
};
use crate::gateway::response::Body;

/// The path of Chat Completions.
pub const CHAT_PATH: &str = "/v1/chat/completions";
/// The path of Responses.
pub const RESPONSES_PATH: &str = "/v1/responses";

const RESPONSES_REPLY: ReplyFormat = ReplyFormat {
    usage: UsageFields {
        input: "input_tokens",
        output: "output_tokens",
        cache: CacheCounts::WithinInput {
            details: "input_tokens_details",
        },
    },
    end_marker: None,
};

const CHAT_REPLY: ReplyFormat = ReplyFormat {
    usage: UsageFields {
        input: "prompt_tokens",
        output: "completion_tokens",
        cache: CacheCounts::WithinInput {
            details: "prompt_tokens_details",
        },
    },
    end_marker: Some(b"[DONE]"),
};

/// The API that `api = "openai"` selects.
pub struct OpenAi;

impl Api for OpenAi {
    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        match path {
            RESPONSES_PATH | CHAT_PATH => Some(Endpoint::INFERENCE),
            "/v1/responses/compact" => Some(Endpoint {
                is_billed: true,
                is_optional: true,
            }),
            _ => None,
        }
    }

    fn check(
        &self,
        endpoint: Endpoint,
        head: &Parts,
        body: &[u8],
        models: &[String],
    ) -> Result<Call, String> {
        let mut request = filter::check(body, models)?;

        // A Chat stream reports its usage only if the request asks for it.
        let is_streamed = request.fields.get("stream") == Some(&Value::Bool(true));
        if is_streamed && head.uri.path() == CHAT_PATH {
            let options = json!({ "include_usage": true });
            request.fields.insert("stream_options".into(), options);
        }

        Ok(build_call(endpoint, head, request))
    }

    fn tiny_call(&self, path: &str, model: &str, max_output: u32) -> Call {
        let messages = json!([{ "role": "user", "content": "Hi" }]);
        if path == CHAT_PATH {
            let body = json!({
                "model": model,
                "messages": messages,
                "max_completion_tokens": max_output,
            });
            return own_call(CHAT_PATH, Vec::new(), &body);
        }

        let body = json!({
            "model": model,
            "input": messages,
            "max_output_tokens": max_output,
            "store": false,
        });
        own_call(RESPONSES_PATH, Vec::new(), &body)
    }

    fn meter(&self, call: &Call) -> Box<dyn Meter> {
        let format = if call.path == CHAT_PATH {
            CHAT_REPLY
        } else {
            RESPONSES_REPLY
        };
        Box::new(CommonMeter::new(format, call.text_bytes))
    }

    fn error(&self, status: StatusCode, message: &str) -> Response<Body> {
        common_error(status, message)
    }
}
