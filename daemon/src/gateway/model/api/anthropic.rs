//! Anthropic's Messages API.

use http::{Response, StatusCode, request::Parts};

use super::{
    common::{build_call, common_error},
    filter,
    interface::{Api, Call, Endpoint, Meter},
    meter::{CommonMeter, ReplyFormat},
    tokens::{CacheCounts, UsageFields},
};
use crate::gateway::response::Body;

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
            "/v1/messages" => Some(Endpoint::INFERENCE),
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

    fn meter(&self, call: &Call) -> Box<dyn Meter> {
        Box::new(CommonMeter::new(MESSAGES_REPLY, call.text_bytes))
    }

    fn error(&self, status: StatusCode, message: &str) -> Response<Body> {
        common_error(status, message)
    }
}
