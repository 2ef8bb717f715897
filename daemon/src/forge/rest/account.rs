//! One account at a forge: its connections, its limits, and the sending of a single request.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use bytesize::ByteSize;
use http::{HeaderValue, Method, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use jiff::Timestamp;
use octocrab::{AuthState, Octocrab, OctocrabBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::{sync::Semaphore, time::timeout};
use url::Url;

use super::{
    cache::Cache,
    conventions::Conventions,
    pace::{Budgets, Pace},
    rate_limit::RateLimit,
    reply::Reply,
};
use crate::{
    domain::ids::ForgeId,
    forge::error::{Error, Result},
    os::outbound,
};

/// These pin the form of the replies. A server that does not know them ignores them.
const MEDIA_TYPE: &str = "application/vnd.github+json";
const API_VERSION: &str = "2022-11-28";

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY: ByteSize = ByteSize::mib(32);
/// GitHub allows an account 100 requests at once.
const MAX_CONCURRENT_REQUESTS: usize = 96;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What all of an account's requests share, whichever repository and token they are for.
pub struct Account {
    /// How this forge's API differs from others.
    pub conventions: &'static Conventions,
    /// The address that the API's paths start from.
    pub base: Url,
    /// The pace of writes and of polls.
    pub pace: Pace,
    http: Octocrab,
    request_slots: Semaphore,
    rate_limit: Mutex<RateLimit>,
    cache: Mutex<Cache>,
}

/// A request, apart from its address and its token.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub method: &'a Method,
    pub body: Option<&'a Value>,
    /// The ETag of a cached reply, which makes the request conditional.
    pub etag: Option<&'a HeaderValue>,
}

impl<'a> Request<'a> {
    /// An unconditional read.
    pub const GET: Self = Self {
        method: &Method::GET,
        body: None,
        etag: None,
    };

    /// Returns a request that sends `body` as JSON.
    pub fn json(method: &'a Method, body: &'a Value) -> Self {
        Self {
            method,
            body: Some(body),
            etag: None,
        }
    }
}

impl Account {
    /// Returns an account at the API that starts at `base`. No request is sent yet.
    pub fn new(
        base: &Url,
        conventions: &'static Conventions,
        budgets: &'static Budgets,
    ) -> anyhow::Result<Self> {
        let http = OctocrabBuilder::new_empty()
            .with_service(outbound::client())
            .with_auth(AuthState::None)
            .build()?;

        Ok(Self {
            conventions,
            base: base.clone(),
            pace: Pace::new(conventions.name, budgets),
            http,
            request_slots: Semaphore::new(MAX_CONCURRENT_REQUESTS),
            rate_limit: Mutex::default(),
            cache: Mutex::default(),
        })
    }

    /// Returns the id of the server that the account is on.
    pub fn forge_id(&self) -> ForgeId {
        ForgeId::of_server(self.conventions.name, self.host(), self.base.port())
    }

    /// Returns the identity of the repository that has this number on the server.
    ///
    /// Identities are stored, so this form cannot change. It has no port.
    pub fn repository_identity(&self, number: u64) -> String {
        let software = self.conventions.name.to_lowercase();
        format!("{software}:{}/{number}", self.host())
    }

    /// Returns the API's host name, without the port.
    pub fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }

    /// Returns the address of `path` below the API's base.
    pub fn url(&self, path: &str) -> Url {
        let prefix = self.base.path().trim_end_matches('/');

        let mut url = self.base.clone();
        url.set_path(&format!("{prefix}/{path}"));
        url
    }

    /// Returns how many requests the rate limit still allows, if the forge says.
    pub fn rate_limit_remaining(&self) -> Option<u64> {
        self.rate_limit().remaining
    }

    /// Sends one request when a slot is free. Fails without sending while the rate limit holds.
    pub(super) async fn send(
        &self,
        url: &Url,
        request: Request<'_>,
        token: &SecretString,
    ) -> Result<Reply> {
        let _slot = self.request_slots.acquire().await;

        self.rate_limit()
            .check(self.conventions.name, Timestamp::now())?;
        let reply = self.send_despite_limits(url, request, token).await?;
        self.rate_limit().note(&reply, Timestamp::now())?;

        Ok(reply)
    }

    /// Sends one request at once, even while the rate limit holds.
    ///
    /// The address is not checked, so it must come from [`Self::url`]. Any status is a reply.
    pub async fn send_despite_limits(
        &self,
        url: &Url,
        request: Request<'_>,
        token: &SecretString,
    ) -> Result<Reply> {
        let host = self.host();
        let mut reply = match timeout(REQUEST_TIMEOUT, self.exchange(url, request, token)).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                let cause = format!("a reply from {host} is larger than {MAX_REPLY}");
                return Err(Error::unavailable(cause));
            }
            Ok(Err(error)) => {
                let cause = root_cause(&*error);
                return Err(Error::unavailable(format!("cannot reach {host}: {cause}")));
            }
            Err(_) => {
                let cause = format!("{host} did not answer in {REQUEST_TIMEOUT:?}");
                return Err(Error::unavailable(cause));
            }
        };

        // The body of a failure ends up in messages, and a server may have echoed the token in it.
        if !reply.status.is_success() {
            let body = String::from_utf8_lossy(&reply.body);
            reply.body = body.replace(token.expose_secret(), "[secret]").into();
        }
        Ok(reply)
    }

    /// Locks the cache of replies.
    pub(super) fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().expect("no holder panics")
    }

    fn rate_limit(&self) -> MutexGuard<'_, RateLimit> {
        self.rate_limit.lock().expect("no holder panics")
    }

    async fn exchange(
        &self,
        url: &Url,
        request: Request<'_>,
        token: &SecretString,
    ) -> std::result::Result<Reply, BoxError> {
        let bearer = format!("Bearer {}", token.expose_secret());
        let mut authorization = HeaderValue::from_str(&bearer)?;
        authorization.set_sensitive(true);

        let mut builder = http::Request::builder()
            .method(request.method)
            .uri(url.as_str())
            .header(header::AUTHORIZATION, authorization)
            .header(header::USER_AGENT, outbound::USER_AGENT)
            .header(header::ACCEPT, MEDIA_TYPE)
            .header("x-github-api-version", API_VERSION);
        if let Some(etag) = request.etag {
            builder = builder.header(header::IF_NONE_MATCH, etag);
        }

        let built = self.http.build_request(builder, request.body)?;
        let (head, body) = self.http.execute(built).await?.into_parts();
        let body = Limited::new(body, MAX_REPLY.as_u64() as usize)
            .collect()
            .await?;

        Ok(Reply {
            forge: self.conventions,
            asked: format!("{} {}", request.method, url.path()),
            status: head.status,
            headers: head.headers,
            body: body.to_bytes(),
        })
    }
}

fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
