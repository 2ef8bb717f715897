//! Sends an account's requests with one credential, and follows redirects.
//!
//! A request is repeated only if a token that was just minted is refused.

use std::{sync::Arc, time::Duration};

use http::{StatusCode, header};
use jiff::Timestamp;
use secrecy::SecretString;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::sync::Semaphore;
use url::{Url, form_urlencoded};

use super::{
    account::{Account, Request},
    credential::Credential,
    reply::Reply,
};
use crate::{
    forge::{
        error::{Error, Result},
        repository::Repository,
    },
    os::silence::Silence,
};

const MAX_REDIRECTS: usize = 3;
/// A repository whose requests hang must leave the others most of the account's slots.
const MAX_CONCURRENT_REQUESTS: usize = 9;
/// A repository that has answered no request for this long is reported.
const PATIENCE: Duration = Duration::from_secs(5);
/// The wait before a new token is tried again. It doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// An account, and the credential that its requests carry.
///
/// A failure that does not depend on what was asked is an error: an outage, the rate limit or a
/// rejected token. The caller gets every other status as a reply.
#[derive(Clone)]
pub struct Client {
    pub account: Arc<Account>,
    credential: Arc<dyn Credential>,
    traffic: Arc<Traffic>,
    /// If this is set, a redirect is followed only to an address whose path ends with it.
    after_a_rename: Option<String>,
}

/// The requests of one repository that are under way.
struct Traffic {
    slots: Semaphore,
    silence: Silence,
}

impl Client {
    /// Returns one repository's client. It shares the account's limits and cache with the others.
    pub fn new(account: &Arc<Account>, credential: Arc<dyn Credential>) -> Self {
        Self {
            account: account.clone(),
            credential,
            traffic: Arc::new(Traffic {
                slots: Semaphore::new(MAX_CONCURRENT_REQUESTS),
                silence: Silence::new(PATIENCE),
            }),
            after_a_rename: None,
        }
    }

    /// Returns this client, for requests to `path` within `repo`.
    ///
    /// A redirect is followed only if the repository was renamed. Any other is the reply.
    pub fn within(&self, repo: &Repository, path: &str) -> Self {
        let id = repo.id.unwrap_or_default();
        Self {
            after_a_rename: Some(format!("/repositories/{id}/{path}")),
            ..self.clone()
        }
    }

    /// Returns a client for the same repository, whose requests carry another credential.
    pub fn with_credential(&self, credential: Arc<dyn Credential>) -> Self {
        Self {
            credential,
            ..self.clone()
        }
    }

    /// Returns since when the forge has left this repository's requests unanswered, if it has.
    pub fn silent_since(&self) -> Option<Timestamp> {
        self.traffic.silence.since()
    }

    /// Returns the token that the next request would carry.
    pub async fn token(&self) -> Result<SecretString> {
        self.credential.token().await
    }

    /// Returns the address of `path` within a repository.
    pub fn repo_url(&self, repo: &Repository, path: &str) -> Url {
        self.account.url(&format!("repos/{}/{path}", repo.name))
    }

    /// Reads an address. Returns the cached reply if the forge says that nothing has changed.
    pub async fn get(&self, url: Url) -> Result<Reply> {
        self.get_part(url, None).await
    }

    /// Does what [`Self::get`] does, and keeps only the part of the JSON that `cut` leaves.
    ///
    /// This is for the large replies that every poll reads, which would otherwise fill the cache.
    pub async fn get_cut_down(&self, url: Url, cut: fn(&mut Value)) -> Result<Reply> {
        self.get_part(url, Some(cut)).await
    }

    async fn get_part(&self, url: Url, cut: Option<fn(&mut Value)>) -> Result<Reply> {
        let cached = self.account.cache().get(&url);
        let etag = cached
            .as_ref()
            .and_then(|cached| cached.headers.get(header::ETAG));

        let request = Request {
            etag,
            ..Request::GET
        };
        let mut reply = self.send_following_redirects(url.clone(), request).await?;

        if reply.status == StatusCode::NOT_MODIFIED
            && let Some(cached) = cached
        {
            return Ok(cached);
        }
        if is_worth_caching(&reply) {
            if let Some(cut) = cut {
                let mut json = reply.json()?;
                cut(&mut json);
                reply.body = json.to_string().into();
            }
            self.account.cache().keep(url, &reply);
        }
        Ok(reply)
    }

    /// Sends a request, and repeats it with the same method and body at each redirect.
    pub async fn send_following_redirects(
        &self,
        mut url: Url,
        request: Request<'_>,
    ) -> Result<Reply> {
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.send(&url, request).await?;
            match reply
                .redirect_target(&url)
                .filter(|next| self.may_follow(next))
            {
                Some(next) => url = next,
                None => return Ok(reply),
            }
        }

        let forge = self.account.conventions.name;
        Err(Error::unavailable(format!("{forge} redirects without end")))
    }

    /// Sends a request to `path` within a repository, and follows no redirect out of it.
    pub async fn send_within(
        &self,
        repo: &Repository,
        path: &str,
        request: Request<'_>,
    ) -> Result<Reply> {
        let url = self.repo_url(repo, path);
        self.within(repo, path)
            .send_following_redirects(url, request)
            .await
    }

    fn may_follow(&self, target: &Url) -> bool {
        let allowed = self.after_a_rename.as_ref();
        allowed.is_none_or(|allowed| target.path().ends_with(allowed))
    }

    /// Sends one request. The address may come from a reply, so its origin is checked first.
    async fn send(&self, url: &Url, request: Request<'_>) -> Result<Reply> {
        if url.origin() != self.account.base.origin() {
            let forge = self.account.conventions.name;
            let origin = url.origin().ascii_serialization();
            return Err(Error::Unusable(format!(
                "{forge} points to {origin}, where the token must not go. Check `api_url`"
            )));
        }

        // Minting a token is a request too, so it comes before this request takes a slot.
        let sending = async {
            let token = self.token().await?;
            Result::Ok((self.send_with(url, request, &token).await?, token))
        };
        let (reply, token) = self.traffic.silence.watch(sending).await?;

        if reply.status == StatusCode::UNAUTHORIZED {
            return Err(self.credential.rejected(&token, reply.complaint()).await);
        }
        if reply.status.is_server_error() {
            return Err(Error::unavailable(reply.complaint()));
        }
        Ok(reply)
    }

    /// Sends a request until its token is accepted, or is no longer new.
    ///
    /// A request that is refused for its token has changed nothing, so a write may be repeated too.
    async fn send_with(
        &self,
        url: &Url,
        request: Request<'_>,
        token: &SecretString,
    ) -> Result<Reply> {
        let mut pause = FIRST_PAUSE;
        loop {
            let slot = self.traffic.slots.acquire().await;
            let reply = self.account.send(url, request, token).await?;
            drop(slot);

            let is_refused = matches!(
                reply.status,
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN
            );
            if !is_refused || !self.credential.is_new(token) {
                return Ok(reply);
            }

            tokio::time::sleep(pause).await;
            pause *= 2;
        }
    }
}

/// Escapes a name, such as a login or a branch, so that it is one segment of an address's path.
pub fn path_segment(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

fn is_worth_caching(reply: &Reply) -> bool {
    let has_etag = reply.headers.contains_key(header::ETAG);

    // A reply that was cut short would otherwise be believed for as long as its ETag holds.
    reply.status == StatusCode::OK && has_etag && reply.json::<IgnoredAny>().is_ok()
}
