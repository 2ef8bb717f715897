//! Sends a request to a credential route's service with the secret, and masks the reply.

use std::{io, sync::Arc};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures_util::stream;
use http::{HeaderValue, Request, Response, StatusCode, header, request, response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use secrecy::ExposeSecret;
use tokio::time::timeout;
use url::Url;

use super::mask::Mask;
use crate::{
    config::{Auth, CredentialRoute},
    domain::policy::route::ROUTES_PATH,
    gateway::{
        response::Body,
        shared::{IDLE_TIMEOUT, TransferSlot},
    },
    os::outbound,
};

/// The worker's headers that the service gets. A range or an encoding is not among them, since an
/// echo of the secret would then come back in a form that the mask misses.
pub const REQUEST_HEADERS: [&str; 5] = [
    "accept",
    "content-type",
    "if-modified-since",
    "if-none-match",
    "user-agent",
];
/// The service's headers that the worker gets, apart from `location`.
const REPLY_HEADERS: [&str; 6] = [
    "cache-control",
    "content-length",
    "content-type",
    "etag",
    "last-modified",
    "retry-after",
];

/// The daemon's client for one credential route. All the runs of a repository share it, and so
/// share its connections.
pub struct RouteClient {
    /// The route as it is configured.
    pub route: CredentialRoute,
    http: outbound::Client<Full<Bytes>>,
}

impl RouteClient {
    /// Makes a client. It reads no secret and opens no connection before the first request.
    pub fn new(route: CredentialRoute) -> Arc<Self> {
        Arc::new(Self {
            route,
            http: outbound::client(),
        })
    }

    /// Returns the service's URL for a path within the route.
    pub(super) fn url_for(&self, path: &str, query: Option<&str>) -> String {
        match query {
            Some(query) => format!("{}{path}?{query}", self.base_url()),
            None => format!("{}{path}", self.base_url()),
        }
    }

    /// Sends a request that the caller has checked, and returns once the reply's headers have
    /// come. The reply's body keeps `slot` until it ends.
    pub(super) async fn send(
        &self,
        head: &request::Parts,
        url: &str,
        body: Bytes,
        slot: TransferSlot,
    ) -> Result<Response<Body>> {
        let secret = self.route.secret.get().await.context("its secret")?;
        let secret = secret.expose_secret();
        let request = self.build_request(head, url, body, secret)?;

        let reply = timeout(IDLE_TIMEOUT, self.http.request(request))
            .await
            .context("it did not answer")??;
        let (reply, body) = reply.into_parts();

        if reply.status == StatusCode::UNAUTHORIZED {
            self.route.secret.forget().await;
        }

        let encoding = reply.headers.get(header::CONTENT_ENCODING);
        ensure!(
            encoding.is_none_or(|encoding| encoding == "identity"),
            "its reply is compressed, so it cannot be checked for the secret"
        );

        let mask = Mask::of(secret);
        let response = self.response_head(&reply, url, &mask);
        let body = MaskedBody {
            body,
            mask,
            _slot: slot,
        };
        Ok(response.body(body.into_stream())?)
    }

    fn base_url(&self) -> &str {
        self.route.url.as_str().trim_end_matches('/')
    }

    fn build_request(
        &self,
        head: &request::Parts,
        url: &str,
        body: Bytes,
        secret: &str,
    ) -> Result<Request<Full<Bytes>>> {
        let credential = match self.route.auth {
            Auth::Bearer => format!("Bearer {secret}"),
            Auth::Token => format!("Token {secret}"),
            Auth::Basic => format!("Basic {}", BASE64_STANDARD.encode(secret)),
            Auth::Plain => secret.into(),
        };
        let mut credential = HeaderValue::try_from(credential)?;
        credential.set_sensitive(true);

        let mut request = Request::builder()
            .method(&head.method)
            .uri(url)
            .body(Full::new(body))?;

        let headers = request.headers_mut();
        for name in REQUEST_HEADERS {
            if let Some(value) = head.headers.get(name) {
                headers.insert(name, value.clone());
            }
        }
        headers.insert(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        );
        headers.insert(&self.route.header, credential);

        Ok(request)
    }

    /// Starts the worker's response, with the service's status and a few of its headers.
    fn response_head(&self, reply: &response::Parts, url: &str, mask: &Mask) -> response::Builder {
        let mut response = Response::builder().status(reply.status);

        for (name, value) in &reply.headers {
            if REPLY_HEADERS.contains(&name.as_str()) {
                response = response.header(name, mask.apply(value.as_bytes()));
            }
        }

        if let Some(location) = reply.headers.get(header::LOCATION)
            && let Some(target) = self.redirect_target(url, location)
        {
            response = response.header(header::LOCATION, mask.apply(target.as_bytes()));
        }
        response
    }

    /// Returns where a redirect sends the worker, who must follow it. A redirect within the service
    /// leads back to this route, and is checked again.
    fn redirect_target(&self, url: &str, location: &HeaderValue) -> Option<String> {
        let location = location.to_str().ok()?;
        let target = Url::parse(url).ok()?.join(location).ok()?.to_string();

        match target.strip_prefix(self.base_url()) {
            Some(path) if path.starts_with('/') => {
                Some(format!("{ROUTES_PATH}{}{path}", self.route.name))
            }
            _ => Some(target),
        }
    }
}

/// The rest of a service's reply, on its way to the worker.
struct MaskedBody {
    body: Incoming,
    mask: Mask,
    _slot: TransferSlot,
}

impl MaskedBody {
    fn into_stream(self) -> Body {
        let frames = stream::unfold(Some(self), async |rest| Some(rest?.next_frame().await));
        StreamBody::new(frames).boxed_unsync()
    }

    /// Returns the next frame, and what is left of the reply if it has not ended.
    async fn next_frame(mut self) -> (io::Result<Frame<Bytes>>, Option<Self>) {
        match timeout(IDLE_TIMEOUT, self.body.frame()).await {
            Ok(Some(Ok(frame))) => {
                let masked = self.mask.push(&frame.into_data().unwrap_or_default());
                (Ok(Frame::data(masked)), Some(self))
            }
            Ok(None) => (Ok(Frame::data(self.mask.finish())), None),
            Ok(Some(Err(_))) | Err(_) => (Err(io::ErrorKind::UnexpectedEof.into()), None),
        }
    }
}
