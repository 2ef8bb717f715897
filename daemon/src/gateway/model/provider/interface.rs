//! What the gateway needs from a model's provider.

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{Full, combinators::UnsyncBoxBody};
use hyper::body::Incoming;
use secrecy::SecretString;

use crate::gateway::model::api::Call;

/// A server that answers model calls: its address, its credential, and any way in which it departs
/// from the API. The gateway does the sending, masking and counting.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Builds the request for a call: first its address and body, and then its credential.
    ///
    /// An error is shown to the worker and the operator, so it must hold no secret. A call that
    /// fails here costs nothing.
    async fn request(&self, call: &Call) -> Result<Outgoing>;

    /// Turns the server's response into the one that the API describes. It must pass each part of
    /// a stream on as it comes.
    fn decode(&self, response: Response<Incoming>) -> Response<ReplyBody>;

    /// Returns whether this status means that the server did not accept the credential.
    fn rejects_credential(&self, status: StatusCode) -> bool;

    /// Forgets a rejected credential, so that the next request gets a fresh one.
    async fn forget_credential(&self);
}

/// A request that is ready to be sent.
pub struct Outgoing {
    /// The whole request, with its credential.
    pub request: Request<Full<Bytes>>,
    /// Every secret in the request, including any that was minted for it. The gateway masks these
    /// in the reply. They travel with the request because the credential may be replaced while the
    /// reply is still arriving.
    pub secrets: Vec<SecretString>,
}

/// The body of a decoded response.
pub type ReplyBody = UnsyncBoxBody<Bytes, anyhow::Error>;
