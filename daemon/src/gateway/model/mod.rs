//! The model route: checks a request, swaps the run's token for the key, and counts the reply.

mod call;
mod filter;
mod meter;
mod provider;

use std::{sync::Arc, time::Duration};

use http::{HeaderMap, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
pub use provider::{Provider, list_models};
use serde_json::json;
use tokio::{sync::oneshot, time::timeout};

use super::{Body, Gateway, evidence::Entry, whole};
use crate::{
    config::Api,
    domain::{ids::Digest, text::shorten::shorten},
};

const MAX_REQUEST: usize = 32 << 20;
const REQUEST_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wire {
    Messages,
    /// Anthropic's count of a request's tokens, which is free.
    CountTokens,
    Responses,
    Chat,
}

/// Why a request does not go to the provider.
struct Refusal(StatusCode, String);

pub async fn answer(gateway: &Arc<Gateway>, request: Request<Incoming>) -> Response<Body> {
    let line = shorten(&format!("{} {}", request.method(), request.uri()), 300);
    forward(gateway, request)
        .await
        .unwrap_or_else(|Refusal(status, why)| {
            let response = failure(status, &why);
            gateway.evidence.add(Entry::Refused { request: line, why });
            response
        })
}

async fn forward(
    gateway: &Arc<Gateway>,
    request: Request<Incoming>,
) -> Result<Response<Body>, Refusal> {
    let (provider, token) = gateway
        .model
        .as_ref()
        .ok_or_else(|| Refusal(StatusCode::NOT_FOUND, "the config has no [model]".into()))?;
    let (head, body) = request.into_parts();
    let wire = match (provider.model.api, head.uri.path()) {
        _ if head.method != Method::POST => None,
        (Api::Anthropic, "/v1/messages") => Some(Wire::Messages),
        (Api::Anthropic, "/v1/messages/count_tokens") => Some(Wire::CountTokens),
        (Api::OpenAi, "/v1/responses" | "/v1/responses/compact") => Some(Wire::Responses),
        (Api::OpenAi, "/v1/chat/completions") => Some(Wire::Chat),
        _ => None,
    };
    let wire = wire.ok_or_else(|| {
        Refusal(
            StatusCode::NOT_FOUND,
            "only the configured API's inference paths are served".into(),
        )
    })?;
    if !bears(&head.headers, token) {
        return Err(Refusal(
            StatusCode::UNAUTHORIZED,
            "the key must be this run's CORDON_MODEL_TOKEN".into(),
        ));
    }

    // Taken before the body is read, so that it also bounds memory.
    let turn = gateway.model_calls.clone().acquire_owned().await;
    let body = timeout(REQUEST_TIME, Limited::new(body, MAX_REQUEST).collect())
        .await
        .ok()
        .and_then(Result::ok);
    let body = body.ok_or_else(|| {
        Refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            "a request must be under 32 MiB, and arrive within a minute".into(),
        )
    })?;
    let checked = tokio::task::block_in_place(|| {
        filter::check(wire, &body.to_bytes(), &provider.model.names)
    });
    let checked = checked.map_err(|why| Refusal(StatusCode::BAD_REQUEST, why))?;
    // Agents give up at once on this status.
    if gateway.exhausted.is_cancelled() {
        return Err(Refusal(
            StatusCode::PAYMENT_REQUIRED,
            "this run has spent its `max_tokens_per_run`".into(),
        ));
    }

    // The call outlives a worker that hangs up, so that the provider's own count still arrives.
    let (reply, response) = oneshot::channel();
    let call = call::make(
        gateway.clone(),
        provider.clone(),
        wire,
        head,
        checked,
        reply,
    );
    gateway.spawn(async move {
        call.await;
        drop(turn);
    });
    Ok(response
        .await
        .unwrap_or_else(|_| failure(StatusCode::SERVICE_UNAVAILABLE, "the run is over")))
}

fn bears(headers: &HeaderMap, token: &Digest) -> bool {
    let offered = ["authorization", "x-api-key"]
        .into_iter()
        .filter_map(|name| headers.get(name)?.to_str().ok());
    offered
        .map(|value| value.trim_start_matches("Bearer "))
        .any(|value| Digest::of(value) == *token)
}

/// An error in a form that clients of all three APIs read.
fn failure(status: StatusCode, message: &str) -> Response<Body> {
    let error = json!({ "type": "error", "error": { "type": "cordon_gateway", "message": format!("Cordon: {message}") } });
    let mut response = Response::new(whole(error.to_string().into()));
    *response.status_mut() = status;
    response.headers_mut().insert(
        header::CONTENT_TYPE,
        header::HeaderValue::from_static("application/json"),
    );
    if status.is_client_error() {
        response
            .headers_mut()
            .insert("x-should-retry", header::HeaderValue::from_static("false"));
    }
    response
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    let models = ["m".to_owned()];
    for wire in [Wire::Messages, Wire::Responses, Wire::Chat] {
        if let Ok(checked) = filter::check(wire, bytes, &models) {
            assert_eq!(checked.model, "m");
        }
        let mut meter = meter::Meter::new(wire, bytes.len());
        bytes
            .split(|&byte| byte == b'\n')
            .for_each(|line| meter.read_line(line));
        meter.read_whole(bytes);
        meter.usage();
    }
}
