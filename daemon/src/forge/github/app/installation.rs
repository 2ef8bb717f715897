//! Mints and revokes a GitHub App's tokens for one repository.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use http::{Method, StatusCode};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex as AsyncMutex;
use url::Url;

use super::{
    credentials::{App, MintedToken},
    permissions::{Grant, Permissions, is_dispensable},
};
use crate::{
    domain::{
        ids::{Digest, JobId, NO_JOB},
        job::token::TokenEvent,
    },
    forge::{
        error::{Error, Result},
        ledger::Ledger,
        rest::{
            account::{Account, Request},
            client::Client,
            credential::Credential,
            people,
            reply::Reply,
        },
    },
};

/// A token is replaced while it still has this long, so that no fetch outlasts it.
const RENEWAL_MARGIN: Duration = Duration::from_secs(15 * 60);
const MAX_RECENT_TOKENS: usize = 16;

/// An App's installation on one repository. As a [`Credential`], it gives a token that only reads.
pub struct Installation {
    account: Arc<Account>,
    app: App,
    /// The repository's name, as the config has it.
    repo: String,
    /// The permissions that the installation must grant.
    needs: Permissions,
    ledger: Arc<dyn Ledger>,
    /// This lock is held while a token is minted or revoked.
    state: AsyncMutex<State>,
    /// The latest tokens, revoked or not, newest first.
    recent_tokens: Mutex<Vec<MintedToken>>,
}

#[derive(Default)]
struct State {
    grant: Option<Grant>,
    /// The repository's id, which outlasts a rename.
    repo_id: Option<u64>,
    bot_id: Option<i64>,
    /// The tokens that may still be valid, newest last.
    tokens: Vec<Token>,
}

/// GitHub's description of the App itself.
#[derive(Deserialize)]
struct FoundApp {
    slug: String,
}

struct Token {
    secret: SecretString,
    permissions: Permissions,
    expires_at: Timestamp,
    /// The job that the token publishes. A token without a job only reads.
    job: Option<JobId>,
}

/// GitHub's reply to a request for a token.
#[derive(Deserialize)]
struct Minted {
    token: String,
    expires_at: Timestamp,
    #[serde(default)]
    repositories: Value,
}

impl Installation {
    /// Returns the App's installation on `repo`. GitHub is not asked about it until it is used.
    pub fn new(
        account: &Arc<Account>,
        app: App,
        repo: &str,
        needs: Permissions,
        ledger: &Arc<dyn Ledger>,
    ) -> Self {
        Self {
            account: account.clone(),
            app,
            repo: repo.into(),
            needs,
            ledger: ledger.clone(),
            state: AsyncMutex::default(),
            recent_tokens: Mutex::default(),
        }
    }

    /// Mints a token for a job's writes. The token is valid until it is revoked or expires.
    pub async fn write_token(&self, job: JobId, permissions: Permissions) -> Result<SecretString> {
        let mut state = self.state.lock().await;
        self.mint(&mut state, Some(job), permissions).await
    }

    /// Mints a token that can create labels.
    pub async fn label_token(&self) -> Result<SecretString> {
        let permissions = Permissions::from([("issues", "write")]);
        self.write_token(NO_JOB, permissions).await
    }

    /// Revokes one job's tokens, or all. A token that cannot be revoked is kept for the next try.
    pub async fn revoke(&self, job: Option<JobId>) -> Result<()> {
        let mut state = self.state.lock().await;
        state.drop_expired_tokens();

        // A token stays in the list until it is revoked, in case this call is cancelled.
        let mut outcome = Ok(());
        for index in (0..state.tokens.len()).rev() {
            let token = &state.tokens[index];
            if job.is_some() && token.job != job {
                continue;
            }
            if let Err(error) = self.request_revocation(&token.secret).await {
                outcome = Err(error);
                continue;
            }

            let token = state.tokens.remove(index);
            let event = TokenEvent::TokenRevoked {
                repo: self.repo.clone(),
                token: fingerprint(&token.secret),
            };
            let recorded = self.ledger.note(token.job, event).await;
            if outcome.is_ok() {
                outcome = recorded;
            }
        }
        outcome
    }

    /// Returns the latest tokens that were minted, including revoked ones.
    pub fn recent_tokens(&self) -> Vec<SecretString> {
        let recent = self.recent_tokens.lock().expect("no holder panics");
        recent.iter().map(|token| token.secret.clone()).collect()
    }

    /// Returns the credential that carries one of this installation's tokens.
    pub fn credential(&self, secret: &SecretString) -> MintedToken {
        let recent = self.recent_tokens.lock().expect("no holder panics");
        let known = recent
            .iter()
            .find(|token| token.secret.expose_secret() == secret.expose_secret());

        MintedToken {
            secret: secret.clone(),
            minted_at: known.and_then(|token| token.minted_at),
        }
    }

    /// Replaces the token that reads, if the installation now grants a permission that it lacks.
    pub async fn use_new_grants(&self) -> Result<()> {
        let mut state = self.state.lock().await;
        let granted = self.grantable(&mut state, self.reads()).await?;

        let latest = state.tokens.iter().rfind(|token| token.job.is_none());
        let is_up_to_date = latest.is_none_or(|token| {
            granted
                .keys()
                .all(|name| token.permissions.contains_key(name))
        });
        if !is_up_to_date {
            self.mint(&mut state, None, granted).await?;
        }
        Ok(())
    }

    /// Returns whether the installation lacks a permission that the workflow needs.
    pub async fn lacks_permissions(&self) -> Result<bool> {
        let mut state = self.state.lock().await;
        let grant = self.grant(&mut state).await?;

        let has_all = self.needs.iter().all(|(name, level)| {
            let is_an_optional_read = is_dispensable(name) && *level == "read";
            is_an_optional_read || grant.allows(name, level)
        });
        if !has_all {
            // GitHub is asked again next time, so that granting a permission needs no restart.
            state.grant = None;
        }
        Ok(!has_all)
    }

    /// Returns the id of the App's bot user, who is the author of the App's comments.
    ///
    /// An installation's token cannot ask whose it is, so `reader` looks the bot up by name.
    pub async fn bot_id(&self, reader: &Client) -> Result<i64> {
        let known = self.state.lock().await.bot_id;
        if let Some(id) = known {
            return Ok(id);
        }

        let url = self.account.url("app");
        let app: FoundApp = self.send_as_the_app(url, Request::GET).await?.json()?;
        let id = people::id_at(reader, &format!("users/{}%5Bbot%5D", app.slug)).await?;

        self.state.lock().await.bot_id = Some(id);
        Ok(id)
    }

    /// Mints a token, remembers it, and records it in the ledger.
    async fn mint(
        &self,
        state: &mut State,
        job: Option<JobId>,
        permissions: Permissions,
    ) -> Result<SecretString> {
        if !self.ledger.may_mint() {
            return Err(Error::unavailable(
                "no token is minted after `cordon stop-all`, until `cordon resume`",
            ));
        }

        let mut permissions = self.grantable(state, permissions).await?;
        permissions.insert("metadata", "read");
        let minted = self.request_token(state, &permissions).await?;
        let secret = SecretString::from(minted.token);

        self.add_recent_token(&secret);
        state.repo_id = state.repo_id.or(minted.repositories[0]["id"].as_u64());
        state.drop_expired_tokens();
        state.tokens.push(Token {
            secret: secret.clone(),
            permissions: permissions.clone(),
            expires_at: minted.expires_at,
            job,
        });

        let event = TokenEvent::TokenMinted {
            repo: self.repo.clone(),
            token: fingerprint(&secret),
            permissions: permissions
                .iter()
                .map(|(name, level)| format!("{name}:{level}"))
                .collect(),
            expires_at: minted.expires_at,
        };
        self.ledger.note(job, event).await?;
        Ok(secret)
    }

    /// Returns `wanted`, without the dispensable permissions that the installation does not grant.
    async fn grantable(&self, state: &mut State, mut wanted: Permissions) -> Result<Permissions> {
        // What was lacking may have been granted since GitHub was last asked.
        state
            .grant
            .take_if(|grant| !wanted.iter().all(|(name, level)| grant.allows(name, level)));
        let grant = self.grant(state).await?;

        wanted.retain(|name, level| !is_dispensable(name) || grant.allows(name, level));
        Ok(wanted)
    }

    /// Returns the permissions that the token for reading should have.
    fn reads(&self) -> Permissions {
        self.needs.keys().map(|name| (*name, "read")).collect()
    }

    /// Asks GitHub for a token that has these permissions, in this repository alone.
    async fn request_token(&self, state: &mut State, permissions: &Permissions) -> Result<Minted> {
        let mut fields = json!({ "permissions": permissions });
        match state.repo_id {
            Some(id) => fields["repository_ids"] = json!([id]),
            None => fields["repositories"] = json!([self.repo.rsplit('/').next()]),
        }

        let grant = self.grant(state).await?;
        let path = format!("app/installations/{}/access_tokens", grant.id);
        let url = self.account.url(&path);
        let request = Request::json(&Method::POST, &fields);
        let reply = self.send_as_the_app(url, request).await?;

        if !reply.status.is_success() {
            state.grant = None;
            return Err(Error::Unusable(format!(
                "{}. The App needs {} on {}",
                reply.complaint(),
                json!(permissions),
                self.repo
            )));
        }
        reply.json()
    }

    /// Asks GitHub to revoke a token, even while a rate limit holds.
    async fn request_revocation(&self, token: &SecretString) -> Result<()> {
        let account = &self.account;
        let url = account.url("installation/token");
        let request = Request {
            method: &Method::DELETE,
            body: None,
            etag: None,
        };
        let reply = account.send_despite_limits(&url, request, token).await?;

        // A token that GitHub no longer knows is as good as revoked.
        if reply.status.is_success() || reply.status == StatusCode::UNAUTHORIZED {
            return Ok(());
        }
        Err(Error::unavailable(reply.complaint()))
    }

    /// Returns what the installation grants. GitHub is asked only if that is not known.
    async fn grant(&self, state: &mut State) -> Result<Grant> {
        if let Some(grant) = &state.grant {
            return Ok(grant.clone());
        }

        let repo = &self.repo;
        let url = self.account.url(&format!("repos/{repo}/installation"));
        let reply = self.send_as_the_app(url, Request::GET).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Err(Error::Unusable(format!(
                "the App is not installed on {repo}. Install it there, or correct the name"
            )));
        }

        let grant: Grant = reply.json()?;
        state.grant = Some(grant.clone());
        Ok(grant)
    }

    async fn send_as_the_app(&self, url: Url, request: Request<'_>) -> Result<Reply> {
        let client = self.app.client(&self.account).await?;
        client.send_following_redirects(url, request).await
    }

    fn add_recent_token(&self, secret: &SecretString) {
        let mut recent = self.recent_tokens.lock().expect("no holder panics");
        let token = MintedToken {
            secret: secret.clone(),
            minted_at: Some(Instant::now()),
        };
        recent.insert(0, token);
        recent.truncate(MAX_RECENT_TOKENS);
    }
}

#[async_trait]
impl Credential for Installation {
    /// Returns the token that reads, and mints another if that one is about to expire.
    async fn token(&self) -> Result<SecretString> {
        let mut state = self.state.lock().await;

        let needed_until = Timestamp::now() + RENEWAL_MARGIN;
        let is_usable = |token: &&Token| token.job.is_none() && token.expires_at > needed_until;
        if let Some(token) = state.tokens.iter().rfind(is_usable) {
            return Ok(token.secret.clone());
        }

        self.mint(&mut state, None, self.reads()).await
    }

    fn is_new(&self, token: &SecretString) -> bool {
        self.credential(token).is_new(token)
    }

    /// Forgets the token, so that the next request mints another.
    async fn rejected(&self, rejected: &SecretString, complaint: String) -> Error {
        let tokens = &mut self.state.lock().await.tokens;
        tokens.retain(|token| token.secret.expose_secret() != rejected.expose_secret());

        Error::unavailable(complaint)
    }
}

impl State {
    fn drop_expired_tokens(&mut self) {
        let now = Timestamp::now();
        self.tokens.retain(|token| token.expires_at > now);
    }
}

/// Returns a name that tells tokens apart in the audit log, and that gives no access.
fn fingerprint(token: &SecretString) -> String {
    format!("{:.12}", Digest::of(token.expose_secret()))
}
