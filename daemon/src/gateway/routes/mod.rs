//! Credential routes: a request for a named service gets its secret here, and the reply loses it.

mod approvals;
mod mask;

use std::{io, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use futures_util::stream;
use http::{HeaderValue, Request, Response, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use mask::Mask;
use secrecy::ExposeSecret;
use tokio::{sync::OwnedSemaphorePermit, time::timeout};
use url::Url;

use super::{Body, Gateway, IDLE, busy, evidence::Entry, text};
use crate::{
    config::{Auth, CredentialRoute},
    domain::{
        policy::route::{ROUTES_PATH, is_a_write},
        text::shorten::shorten,
    },
    os::outbound,
};

const MAX_BODY: usize = 1 << 20;
const BODY_TIME: Duration = Duration::from_secs(60);
/// With a range or an encoding, an echo of the secret would come back in a form that the mask misses.
const PASSED_ON: [&str; 5] = [
    "accept",
    "content-type",
    "if-modified-since",
    "if-none-match",
    "user-agent",
];
const PASSED_BACK: [&str; 6] = [
    "cache-control",
    "content-length",
    "content-type",
    "etag",
    "last-modified",
    "retry-after",
];

/// Those of one run.
pub struct Routes {
    services: Vec<Arc<Service>>,
    holds: approvals::WriteApprovals,
}

impl Routes {
    pub fn new(services: Vec<Arc<Service>>, may_write: bool) -> Self {
        Self {
            services,
            holds: approvals::WriteApprovals::new(may_write),
        }
    }
}

pub struct Service {
    pub route: CredentialRoute,
    client: outbound::Client<Full<Bytes>>,
}

pub async fn answer(gateway: &Gateway, request: Request<Incoming>) -> Response<Body> {
    let (head, body) = request.into_parts();
    let line = shorten(
        &format!(
            "{} {}",
            head.method,
            head.uri.path_and_query().map_or("", |path| path.as_str())
        ),
        1000,
    );
    let refuse = |status, why: String| {
        gateway.evidence.add(Entry::Refused {
            request: line.clone(),
            why: why.clone(),
        });
        text(status, why)
    };
    let rest = &head.uri.path()[ROUTES_PATH.len()..];
    let (name, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let Some(service) = gateway
        .routes
        .services
        .iter()
        .find(|service| service.route.name == name)
    else {
        return refuse(StatusCode::NOT_FOUND, "this run has no such route".into());
    };
    if let Err(why) = service.route.scope.check(
        head.method.as_str(),
        path,
        head.uri.query().unwrap_or_default(),
    ) {
        return refuse(StatusCode::FORBIDDEN, why);
    }
    let Some(place) = gateway.place() else {
        return busy();
    };
    let limit = if is_a_write(head.method.as_str()) {
        MAX_BODY
    } else {
        0
    };
    let Ok(Ok(body)) = timeout(BODY_TIME, Limited::new(body, limit).collect()).await else {
        return refuse(
            StatusCode::PAYLOAD_TOO_LARGE,
            "only a write has a body, of at most 1 MiB and within a minute".into(),
        );
    };
    let query = head
        .uri
        .query()
        .map(|query| format!("?{query}"))
        .unwrap_or_default();
    let url = format!("{}{path}{query}", service.base());
    let body = body.to_bytes();
    if is_a_write(head.method.as_str())
        && let Err(why) = gateway
            .routes
            .holds
            .approval(gateway, &service.route, &head, &url, &body)
            .await
    {
        return refuse(StatusCode::FORBIDDEN, why.into());
    }
    let mut record = Record {
        gateway,
        route: name,
        request: &line,
        outcome: "no answer".into(),
    };
    let answered = service.send(&head, &url, body, place).await;
    record.outcome = answered.as_ref().map_or_else(
        |error| format!("{error:#}"),
        |response| response.status().to_string(),
    );
    answered.unwrap_or_else(|error| {
        text(
            StatusCode::BAD_GATEWAY,
            format!("cannot reach {name}: {error:#}"),
        )
    })
}

/// Dropping it adds the entry, so a worker cannot keep a request out of the evidence by hanging up.
struct Record<'a> {
    gateway: &'a Gateway,
    route: &'a str,
    request: &'a str,
    outcome: String,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let outcome = std::mem::take(&mut self.outcome);
        self.gateway.evidence.add(Entry::Route {
            route: self.route.into(),
            request: self.request.into(),
            outcome,
        });
    }
}

impl Service {
    pub fn new(route: CredentialRoute) -> Arc<Self> {
        Arc::new(Self {
            route,
            client: outbound::client(),
        })
    }

    fn base(&self) -> &str {
        self.route.url.as_str().trim_end_matches('/')
    }

    async fn send(
        &self,
        asked: &Parts,
        url: &str,
        body: Bytes,
        place: OwnedSemaphorePermit,
    ) -> Result<Response<Body>> {
        let secret = self.route.secret.get().await.context("its secret")?;
        let secret = secret.expose_secret();
        let mut credential = HeaderValue::try_from(match self.route.auth {
            Auth::Bearer => format!("Bearer {secret}"),
            Auth::Token => format!("Token {secret}"),
            Auth::Basic => format!("Basic {}", BASE64_STANDARD.encode(secret)),
            Auth::Plain => secret.into(),
        })?;
        credential.set_sensitive(true);
        let mut request = Request::builder()
            .method(&asked.method)
            .uri(url)
            .body(Full::new(body))?;
        for name in PASSED_ON {
            asked
                .headers
                .get(name)
                .map(|value| request.headers_mut().insert(name, value.clone()));
        }
        request.headers_mut().insert(
            header::ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        );
        request.headers_mut().insert(&self.route.header, credential);

        let (reply, body) = timeout(IDLE, self.client.request(request))
            .await
            .context("it did not answer")??
            .into_parts();
        if reply.status == StatusCode::UNAUTHORIZED {
            self.route.secret.forget().await;
        }
        let encoding = reply.headers.get(header::CONTENT_ENCODING);
        ensure!(
            encoding.is_none_or(|encoding| encoding == "identity"),
            "its reply is compressed, so it cannot be checked for the secret"
        );
        let mask = Mask::of(secret);
        let mut response = Response::builder().status(reply.status);
        for (name, value) in reply
            .headers
            .iter()
            .filter(|(name, _)| PASSED_BACK.contains(&name.as_str()))
        {
            response = response.header(name, mask.whole(value.as_bytes()));
        }
        if let Some(location) = reply
            .headers
            .get(header::LOCATION)
            .and_then(|value| self.relocate(url, value))
        {
            response = response.header(header::LOCATION, mask.whole(location.as_bytes()));
        }
        let relay = async |state: Option<(Incoming, Mask, OwnedSemaphorePermit)>| {
            let (mut body, mut mask, place) = state?;
            Some(match timeout(IDLE, body.frame()).await {
                Ok(Some(Ok(frame))) => (
                    Ok(Frame::data(
                        mask.push(&frame.into_data().unwrap_or_default()),
                    )),
                    Some((body, mask, place)),
                ),
                Ok(None) => (Ok(Frame::data(mask.rest())), None),
                Ok(Some(Err(_))) | Err(_) => (Err(io::ErrorKind::UnexpectedEof.into()), None),
            })
        };
        Ok(response.body(
            StreamBody::new(stream::unfold(Some((body, mask, place)), relay)).boxed_unsync(),
        )?)
    }

    /// A redirect is the worker's to follow. Within the service it comes back here, and is checked again.
    fn relocate(&self, asked: &str, location: &HeaderValue) -> Option<String> {
        let target = Url::parse(asked)
            .ok()?
            .join(location.to_str().ok()?)
            .ok()?
            .to_string();
        Some(
            match target
                .strip_prefix(self.base())
                .filter(|rest| rest.starts_with('/'))
            {
                Some(rest) => format!("{ROUTES_PATH}{}{rest}", self.route.name),
                None => target,
            },
        )
    }
}
