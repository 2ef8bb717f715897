//! Builds calls and errors in the way that Anthropic's API and OpenAI's have in common.

use std::slice;

use http::{HeaderName, HeaderValue, Response, StatusCode, header, request::Parts};
use serde_json::{Value, json};

use super::{
    filter::CheckedRequest,
    interface::{Call, Endpoint},
    tokens::text_bytes,
};
use crate::gateway::{
    evidence::Entry,
    response::{Body, forbid_retry, full_body},
};

/// The worker's headers that are passed on. Any that names an account or a project is left out.
const REQUEST_HEADERS: [&str; 5] = [
    "accept",
    "user-agent",
    "anthropic-beta",
    "anthropic-version",
    "openai-beta",
];
/// Headers that start with one of these are passed on too.
const REQUEST_HEADER_PREFIXES: [&str; 2] = ["x-codex-", "x-openai-internal-"];

/// Turns a checked request into a call. Unknown headers and queries are left out.
pub fn build_call(endpoint: Endpoint, head: &Parts, request: CheckedRequest) -> Call {
    let query = match head.uri.query() {
        Some("beta=true") => "?beta=true",
        _ => "",
    };
    let headers = head
        .headers
        .iter()
        .filter(|(name, _)| is_passed_on(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    let body = Value::Object(request.fields);

    Call {
        endpoint,
        path: head.uri.path().to_owned(),
        query,
        headers,
        body: body.to_string().into(),
        model: request.model,
        text_bytes: text_bytes(&body),
        max_output: max_output(&body),
        is_streamed: body["stream"] == true,
        context: Entry::Context {
            system: system_prompt(&body),
            tools: body["tools"].clone(),
        },
    }
}

/// Makes a call of the daemon's own, which needs no check.
pub fn own_call(path: &str, headers: Vec<(HeaderName, HeaderValue)>, body: &Value) -> Call {
    Call {
        endpoint: Endpoint::INFERENCE,
        path: path.into(),
        query: "",
        headers,
        body: body.to_string().into(),
        model: body["model"].as_str().unwrap_or_default().into(),
        text_bytes: text_bytes(body),
        max_output: max_output(body),
        is_streamed: false,
        context: Entry::Context {
            system: String::new(),
            tools: Value::Null,
        },
    }
}

/// Returns an error in a form that clients of Messages, Responses and Chat all read.
pub fn common_error(status: StatusCode, message: &str) -> Response<Body> {
    let error = json!({
        "type": "error",
        "error": { "type": "cordon_gateway", "message": format!("Cordon: {message}") },
    });

    let mut response = Response::new(full_body(error.to_string().into()));
    *response.status_mut() = status;
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );

    if status.is_client_error() {
        forbid_retry(&mut response);
    }
    response
}

fn max_output(request: &Value) -> Option<u32> {
    let fields = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
    let each = fields.iter().filter_map(|it| request[it].as_u64()).max()?;
    let replies = request["n"].as_u64().unwrap_or(1).max(1);
    Some(each.saturating_mul(replies).try_into().unwrap_or(u32::MAX))
}

fn is_passed_on(name: &HeaderName) -> bool {
    let name = name.as_str();
    let has_known_prefix = REQUEST_HEADER_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix));

    REQUEST_HEADERS.contains(&name) || has_known_prefix
}

/// Joins the text from every place where a request can instruct the model.
fn system_prompt(request: &Value) -> String {
    let mut contents = vec![&request["system"], &request["instructions"]];
    for list in ["messages", "input"] {
        for turn in request[list].as_array().into_iter().flatten() {
            if turn["role"] == "system" || turn["role"] == "developer" {
                contents.push(&turn["content"]);
            }
        }
    }

    let texts: Vec<&str> = contents
        .into_iter()
        .flat_map(|content| match content {
            Value::Array(parts) => parts.as_slice(),
            single => slice::from_ref(single),
        })
        .filter_map(|part| part.as_str().or(part["text"].as_str()))
        .collect();
    texts.join("\n\n")
}
