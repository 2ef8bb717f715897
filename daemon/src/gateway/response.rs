//! Builds the responses that the gateway gives to a worker.

use std::io;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};

/// The body of a response to a worker. An error in it breaks the connection off.
pub type Body = UnsyncBoxBody<Bytes, io::Error>;

/// Returns a body whose bytes are all at hand.
pub fn full_body(bytes: Bytes) -> Body {
    Full::new(bytes)
        .map_err(|never| match never {})
        .boxed_unsync()
}

/// Returns an error as a line of plain text, which says that Cordon wrote it and not the server.
pub fn text_error(status: StatusCode, message: &str) -> Response<Body> {
    let mut response = Response::new(full_body(format!("Cordon: {message}\n").into()));
    *response.status_mut() = status;
    response
}

/// Returns the error for a host or a credential route that gave no usable reply.
pub fn cannot_reach(name: &str, error: &anyhow::Error) -> Response<Body> {
    text_error(
        StatusCode::BAD_GATEWAY,
        &format!("cannot reach {name}: {error:#}"),
    )
}

/// Adds the header that tells a model's client not to send the request again.
pub fn forbid_retry(response: &mut Response<Body>) {
    response
        .headers_mut()
        .insert("x-should-retry", HeaderValue::from_static("false"));
}
