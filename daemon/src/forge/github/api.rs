//! Requests for one account. Nothing here repeats a write.

use std::{
    ops::Deref,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use octocrab::{AuthState, Octocrab, OctocrabBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{
    Semaphore, {self},
};
use url::Url;

use super::{
    app::Installation,
    limits::{Limits, Pace},
    pages::Cache,
};
use crate::{
    config::{Dialect, GitHubApi, Identity, Secret},
    domain::text::shorten::shorten,
    forge::{Error, Result},
    os::outbound,
};

const VERSION: &str = "2022-11-28";
const REQUEST_TIME: Duration = Duration::from_secs(30);
const MAX_REPLY: usize = 32 << 20;
const MAX_REDIRECTS: usize = 3;
/// GitHub asks for one request at a time, but then one stalled repository would stop the others.
const AT_ONCE: usize = 4;

/// An account, and the credential that its requests carry.
#[derive(Clone)]
pub struct Api {
    account: Arc<Account>,
    credential: Credential,
}

/// What all of an account's requests share.
pub struct Account {
    client: Octocrab,
    base: Url,
    pub dialect: Dialect,
    turns: Semaphore,
    limits: Mutex<Limits>,
    pace: sync::Mutex<Pace>,
    pub(super) cache: Mutex<Cache>,
}

#[derive(Clone)]
pub enum Credential {
    /// For an App, until `with` gives it one of the others.
    Absent,
    Personal(Secret),
    /// Whichever token the installation has for reading.
    Reader(Arc<Installation>),
    /// A token that an App has signed with this key.
    Signed(SecretString, Secret),
    Fixed(SecretString),
}

impl Deref for Api {
    type Target = Account;
    fn deref(&self) -> &Account {
        &self.account
    }
}

#[derive(Clone)]
pub struct Reply {
    pub from: Dialect,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub method: &'a Method,
    pub body: Option<&'a Value>,
    pub etag: Option<&'a HeaderValue>,
}

impl Call<'_> {
    pub const GET: Call<'static> = Call {
        method: &Method::GET,
        body: None,
        etag: None,
    };
}

impl Api {
    pub fn new(settings: &GitHubApi) -> anyhow::Result<Self> {
        let account = Account {
            client: OctocrabBuilder::new_empty()
                .with_service(outbound::client())
                .with_auth(AuthState::None)
                .build()?,
            base: settings.url.clone(),
            dialect: settings.dialect(),

            turns: Semaphore::new(AT_ONCE),
            limits: Mutex::default(),
            pace: sync::Mutex::new(Pace::for_host(settings.url.host_str().unwrap_or_default())),
            cache: Mutex::default(),
        };
        Ok(Self {
            account: Arc::new(account),
            credential: Credential::Absent,
        }
        .signed_in(&settings.identity))
    }

    pub fn signed_in(&self, identity: &Identity) -> Self {
        self.with(match identity {
            Identity::Token(token) => Credential::Personal(token.clone()),
            Identity::App { .. } => Credential::Absent,
        })
    }

    pub fn with(&self, credential: Credential) -> Self {
        Self {
            account: self.account.clone(),
            credential,
        }
    }

    pub fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }

    pub fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!(
            "{}/{path}",
            self.base.path().trim_end_matches('/')
        ));
        url
    }

    /// Enterprise Server has it beside `/api/v3`, not below.
    pub fn graphql_url(&self) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!(
            "{}/graphql",
            self.base
                .path()
                .trim_end_matches('/')
                .trim_end_matches("/v3")
        ));
        url
    }

    pub fn limits(&self) -> MutexGuard<'_, Limits> {
        self.limits.lock().expect("no holder panics")
    }

    /// Boxed, since minting a token leads back here.
    pub fn token(&self) -> BoxFuture<'_, Result<SecretString>> {
        Box::pin(async move {
            match &self.credential {
                Credential::Absent => Err(Error::Unusable(
                    "Cordon has a bug here: a request has no credential".into(),
                )),
                Credential::Personal(token) => token
                    .get()
                    .await
                    .map_err(|fault| Error::Unusable(format!("github.token: {fault}"))),
                Credential::Reader(installation) => installation.read_token().await,
                Credential::Signed(token, _) | Credential::Fixed(token) => Ok(token.clone()),
            }
        })
    }

    /// It is sent even while a rate limit holds. A token that GitHub no longer knows is as good as revoked.
    pub async fn revoke_own_token(&self) -> Result<()> {
        let call = Call {
            method: &Method::DELETE,
            body: None,
            etag: None,
        };
        let reply = self
            .attempt(&self.url("installation/token"), call, &self.token().await?)
            .await?;
        if reply.status.is_success() || reply.status == StatusCode::UNAUTHORIZED {
            Ok(())
        } else {
            Err(Error::unavailable(reply.complaint()))
        }
    }

    /// Writes go one at a time, at least `interval` apart. A redirect is followed only if it ends in
    /// `renamed`, since any other leads out of the repository.
    pub async fn write(
        &self,
        call: Call<'_>,
        url: Url,
        renamed: &str,
        interval: Duration,
    ) -> Result<Reply> {
        let mut pace = self.pace.lock().await;
        tokio::time::sleep(pace.delay(interval)?).await;
        let reply = self.send_within(&url, call, renamed).await;
        pace.note_write();
        reply
    }

    /// Like `send`, but follows a redirect to an address that ends in `renamed`.
    pub async fn send_within(&self, url: &Url, call: Call<'_>, renamed: &str) -> Result<Reply> {
        let reply = self.send(url, call).await?;
        match reply
            .location(url)
            .filter(|location| location.path().ends_with(renamed))
        {
            Some(location) => self.send(&location, call).await,
            None => Ok(reply),
        }
    }

    /// Follows redirects with the same method and body.
    pub async fn follow(&self, mut url: Url, call: Call<'_>) -> Result<Reply> {
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.send(&url, call).await?;
            match reply.location(&url) {
                Some(next) => url = next,
                None => return Ok(reply),
            }
        }
        Err(Error::unavailable(format!(
            "{} redirects without end",
            self.dialect
        )))
    }

    /// One request. What is wrong whatever was asked is an error; other statuses are the caller's.
    async fn send(&self, url: &Url, call: Call<'_>) -> Result<Reply> {
        if url.origin() != self.base.origin() {
            let origin = url.origin().ascii_serialization();
            return Err(Error::Unusable(format!(
                "{} points to {origin}, where the token must not go. Check `api_url`",
                self.dialect
            )));
        }
        // Minting a token is a request too, so it comes before this one takes its turn.
        let token = self.token().await?;
        let _turn = self.turns.acquire().await;
        self.limits().check(Timestamp::now())?;
        let reply = self.attempt(url, call, &token).await?;
        self.limits().note(&reply, Timestamp::now())?;
        match reply.status {
            StatusCode::UNAUTHORIZED => Err(self.rejected(&token, reply.complaint()).await),
            status if status.is_server_error() => Err(Error::unavailable(reply.complaint())),
            _ => Ok(reply),
        }
    }

    async fn rejected(&self, token: &SecretString, complaint: String) -> Error {
        let (secret, advice) = match &self.credential {
            Credential::Personal(secret) => {
                (secret, "The token is wrong or has expired: replace it")
            }
            Credential::Signed(_, key) => (
                key,
                "Check the App's `id` and `private_key`, and this host's clock",
            ),
            Credential::Reader(installation) => {
                installation.forget(token).await;
                return Error::unavailable(complaint);
            }
            Credential::Absent | Credential::Fixed(_) => return Error::unavailable(complaint),
        };
        secret.forget().await;
        Error::Unusable(format!("{complaint}. {advice}"))
    }

    async fn attempt(&self, url: &Url, call: Call<'_>, token: &SecretString) -> Result<Reply> {
        let mut reply = match tokio::time::timeout(REQUEST_TIME, self.exchange(url, call, token))
            .await
        {
            Ok(Ok(reply)) => reply,
            Ok(Err(error)) => {
                let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
                let cause = cause.map_or(error.to_string(), ToString::to_string);
                return Err(Error::unavailable(format!(
                    "cannot reach {}: {cause}",
                    self.host()
                )));
            }
            Err(_) => {
                return Err(Error::unavailable(format!(
                    "{} did not answer in {REQUEST_TIME:?}",
                    self.host()
                )));
            }
        };
        if !reply.status.is_success() {
            reply.body = String::from_utf8_lossy(&reply.body)
                .replace(token.expose_secret(), "[secret]")
                .into();
        }
        Ok(reply)
    }

    async fn exchange(
        &self,
        url: &Url,
        call: Call<'_>,
        token: &SecretString,
    ) -> std::result::Result<Reply, Box<dyn std::error::Error + Send + Sync>> {
        let mut authorization =
            HeaderValue::from_str(&format!("Bearer {}", token.expose_secret()))?;
        authorization.set_sensitive(true);
        let mut request = http::Request::builder()
            .method(call.method)
            .uri(url.as_str())
            .header(header::AUTHORIZATION, authorization)
            .header(header::USER_AGENT, outbound::USER_AGENT)
            .header(header::ACCEPT, "application/vnd.github+json")
            .header("x-github-api-version", VERSION);
        if let Some(etag) = call.etag {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        let (head, body) = self
            .client
            .execute(self.client.build_request(request, call.body)?)
            .await?
            .into_parts();
        Ok(Reply {
            from: self.dialect,
            status: head.status,
            headers: head.headers,
            body: Limited::new(body, MAX_REPLY).collect().await?.to_bytes(),
        })
    }
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(Error::Unusable(self.complaint()));
        }
        serde_json::from_slice(&self.body).map_err(|error| {
            Error::unavailable(format!(
                "cannot read {}'s reply: {}. Check `api_url`",
                self.from,
                shorten(&error.to_string(), 200)
            ))
        })
    }

    /// Like `json`, for the reply to a write.
    pub fn accepted<T: DeserializeOwned>(&self) -> Result<T> {
        if self.status.is_success() {
            self.json()
        } else {
            Err(Error::Refused(self.complaint()))
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn location(&self, asked: &Url) -> Option<Url> {
        asked
            .join(
                self.header("location")
                    .filter(|_| self.status.is_redirection())?,
            )
            .ok()
    }

    /// The forge's own words. `errors` may be absent, a list of objects or a list of strings.
    pub fn complaint(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let details = body["errors"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|error| {
                error
                    .as_str()
                    .or(error["message"].as_str())
                    .map_or_else(|| error.to_string(), Into::into)
            });
        let needed = self
            .header("x-accepted-github-permissions")
            .filter(|_| self.status == StatusCode::FORBIDDEN);
        let mut parts = vec![format!("{} answered {}", self.from, self.status)];
        parts.extend(
            body["message"]
                .as_str()
                .map(Into::into)
                .into_iter()
                .chain(details),
        );
        parts.extend(needed.map(|needed| format!("the token needs {needed}")));
        shorten(&parts.join(": "), 500)
    }
}
