//! Anthropic's Messages API.

use http::{HeaderName, HeaderValue, Response, StatusCode, request::Parts};
use serde_json::json;

use super::{
    common::{build_call, common_error, own_call},
    filter,
    interface::{Api, Call, Endpoint, Meter},
    meter::{CommonMeter, ReplyFormat},
    tokens::{CacheCounts, UsageFields},
};
use crate::gateway::response::Body;

/// The path at which the model answers.
pub const MESSAGES_PATH: &str = "/v1/messages";

const MESSAGES_REPLY: ReplyFormat = ReplyFormat {
    usage: UsageFields {
        input: "input_tokens",
        output: "output_tokens",
        cache: CacheCounts::BesideInput,
    },
    end_marker: None,
};

/// The API that `api = "anthropic"` selects.
pub struct Anthropic;

impl Api for Anthropic {
    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        match path {
            MESSAGES_PATH => Some(Endpoint::INFERENCE),
            "/v1/messages/count_tokens" => Some(Endpoint {
                is_billed: false,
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
        let request = filter::check(body, models)?;
        Ok(build_call(endpoint, head, request))
    }

    fn tiny_call(&self, _: &str, model: &str, max_output: u32) -> Call {
        let version = (
            HeaderName::from_static("anthropic-version"),
            HeaderValue::from_static("2023-06-01"),
        );
        let messages = json!([{ "role": "user", "content": "Hi" }]);
        let body = json!({ "model": model, "max_tokens": max_output, "messages": messages });
        own_call(MESSAGES_PATH, vec![version], &body)
    }

    fn meter(&self, call: &Call) -> Box<dyn Meter> {
        Box::new(CommonMeter::new(MESSAGES_REPLY, call.text_bytes))
    }

    fn error(&self, status: StatusCode, message: &str) -> Response<Body> {
        common_error(status, message)
    }
}
