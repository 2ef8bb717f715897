//! Sends an account's requests with one credential, and follows redirects.
//!
//! A request is repeated only if a token that was just minted is refused.

use std::{sync::Arc, time::Duration};

use http::{StatusCode, header};
use secrecy::SecretString;
use serde::de::IgnoredAny;
use url::{Url, form_urlencoded};

use super::{
    account::{Account, Request},
    credential::Credential,
    reply::Reply,
};
use crate::forge::{
    error::{Error, Result},
    repository::Repository,
};

const MAX_REDIRECTS: usize = 3;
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
}

impl Client {
    /// Returns a client that shares the account's limits and cache with its other clients.
    pub fn new(account: &Arc<Account>, credential: Arc<dyn Credential>) -> Self {
        Self {
            account: account.clone(),
            credential,
        }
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
        let cached = self.account.cache().get(&url);
        let etag = cached
            .as_ref()
            .and_then(|cached| cached.headers.get(header::ETAG));

        let request = Request {
            etag,
            ..Request::GET
        };
        let reply = self.send_following_redirects(url.clone(), request).await?;

        if reply.status == StatusCode::NOT_MODIFIED
            && let Some(cached) = cached
        {
            return Ok(cached);
        }
        if is_worth_caching(&reply) {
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
            match reply.redirect_target(&url) {
                Some(next) => url = next,
                None => return Ok(reply),
            }
        }

        let forge = self.account.conventions.name;
        Err(Error::unavailable(format!("{forge} redirects without end")))
    }

    /// Sends a request to `path` within a repository.
    ///
    /// A redirect is followed only if the repository was renamed. Any other redirect leads out of
    /// the repository, and is returned as the reply.
    pub async fn send_within(
        &self,
        repo: &Repository,
        path: &str,
        request: Request<'_>,
    ) -> Result<Reply> {
        let url = self.repo_url(repo, path);
        let reply = self.send(&url, request).await?;

        let after_rename = format!("/repositories/{}/{path}", repo.id.unwrap_or_default());
        match reply.redirect_target(&url) {
            Some(target) if target.path().ends_with(&after_rename) => {
                self.send(&target, request).await
            }
            _ => Ok(reply),
        }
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
        let token = self.token().await?;
        let reply = self.send_with(url, request, &token).await?;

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
            let reply = self.account.send(url, request, token).await?;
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
