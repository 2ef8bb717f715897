//! The formats of model calls. Each has a file here, and an arm in [`for_config`].
//!
//! Many servers take parts of Anthropic's format and of OpenAI's at the same path. So the two APIs
//! share one filter and one meter, which know the fields of both.

mod anthropic;
mod common;
mod filter;
mod interface;
mod meter;
mod openai;
mod tokens;
mod tool_calls;

pub use anthropic::MESSAGES_PATH;
pub use common::common_error;
pub use filter::as_the_provider_knows_it;
pub use interface::{Api, Call, Endpoint, Meter, ToolCall};
pub use openai::{CHAT_PATH, RESPONSES_PATH};

use crate::config;

/// Returns the API that the config's `model.api` names.
pub fn for_config(api: config::Api) -> &'static dyn Api {
    match api {
        config::Api::Anthropic => &anthropic::Anthropic,
        config::Api::OpenAi => &openai::OpenAi,
    }
}

/// Gives `bytes` to each API as a request, as a stream and as a whole reply.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    let models = ["m".to_owned()];

    for (api, path) in [
        (config::Api::Anthropic, "/v1/messages"),
        (config::Api::OpenAi, "/v1/responses"),
        (config::Api::OpenAi, "/v1/chat/completions"),
    ] {
        let api = for_config(api);
        let endpoint = api.endpoint(path).expect("the API has this path");
        let request = http::Request::post(path).body(());
        let (head, ()) = request.expect("the path is valid").into_parts();

        let call = api
            .check(endpoint, &head, bytes, &models)
            .or_else(|_| api.check(endpoint, &head, br#"{"model":"m"}"#, &models))
            .expect("the smallest request passes");
        assert_eq!(call.model, "m");

        let mut meter = api.meter(&call);
        for line in bytes.split(|&byte| byte == b'\n') {
            meter.read_line(line);
        }
        meter.read_whole(bytes);
        meter.reading();
    }
}
