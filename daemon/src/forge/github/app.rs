//! A GitHub App's tokens for one repository. Each has the least permission that its work needs.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{Method, StatusCode};
use jiff::Timestamp;
use ring::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::api::{Api, Call, Credential};
use crate::{
    config::{Secret, Workflow},
    domain::{
        ids::{Digest, JobId},
        job::token::TokenEvent,
        plan::Action,
    },
    forge::{Error, Ledger, Result},
};

/// A token is replaced while it still has this long, so that no fetch outlasts it.
const MARGIN: Duration = Duration::from_secs(15 * 60);
const RECENT: usize = 16;
const CLOCK_SKEW: i64 = 60;
const JWT_SECONDS: i64 = 8 * 60;

pub type Permissions = BTreeMap<&'static str, &'static str>;

/// The most that any token for this repository is given.
pub fn needs(workflow: &Workflow) -> Permissions {
    let reads = ["checks", "statuses"]
        .into_iter()
        .filter(|_| workflow.revise.on_failed_check);
    let writes = ["contents", "issues", "pull_requests"]
        .into_iter()
        .chain(workflow.review.enabled.then_some("statuses"));
    reads
        .map(|name| (name, "read"))
        .chain(writes.map(|name| (name, "write")))
        .collect()
}

pub struct Installation {
    /// Its own credential is never used.
    api: Api,
    app: u64,
    private_key: Secret,
    repo: String,
    needs: Permissions,
    ledger: Arc<dyn Ledger>,
    state: Mutex<State>,
    /// The latest that were minted, revoked or not.
    recent: std::sync::Mutex<Vec<SecretString>>,
}

#[derive(Default)]
struct State {
    found: Option<Found>,
    /// The repository's id, which outlasts a rename.
    repo_id: Option<u64>,
    bot_id: Option<i64>,
    /// All that may still be valid, newest last.
    tokens: Vec<Token>,
}

#[derive(Clone, Deserialize)]
struct Found {
    id: u64,
    #[serde(default)]
    permissions: BTreeMap<String, String>,
}

struct Token {
    secret: SecretString,
    expires_at: Timestamp,
    /// The job that it publishes. Without one, it only reads.
    job: Option<JobId>,
}

impl Installation {
    pub fn new(
        api: Api,
        app: u64,
        private_key: Secret,
        repo: String,
        needs: Permissions,
        ledger: Arc<dyn Ledger>,
    ) -> Self {
        Self {
            api,
            app,
            private_key,
            repo,
            needs,
            ledger,
            state: Mutex::default(),
            recent: Default::default(),
        }
    }

    pub fn recent(&self) -> std::sync::MutexGuard<'_, Vec<SecretString>> {
        self.recent.lock().expect("no holder panics")
    }

    pub async fn read_token(&self) -> Result<SecretString> {
        let mut state = self.state.lock().await;
        match state
            .tokens
            .iter()
            .rfind(|token| token.job.is_none() && token.expires_at > Timestamp::now() + MARGIN)
        {
            Some(token) => Ok(token.secret.clone()),
            None => {
                self.mint(
                    &mut state,
                    None,
                    self.needs.keys().map(|name| (*name, "read")).collect(),
                )
                .await
            }
        }
    }

    pub async fn write_token(
        &self,
        job: JobId,
        actions: &[Action],
        on_a_pull: bool,
    ) -> Result<SecretString> {
        let needs = |action: &Action| match action {
            Action::Push { .. } => "contents",
            Action::SetStatus { .. } => "statuses",
            Action::Comment { .. } | Action::CloseIssue { .. } | Action::ReopenIssue { .. }
                if !on_a_pull =>
            {
                "issues"
            }
            _ => "pull_requests",
        };
        self.mint(
            &mut *self.state.lock().await,
            Some(job),
            actions
                .iter()
                .map(|action| (needs(action), "write"))
                .collect(),
        )
        .await
    }

    /// No job has the id 0, and a token of no job at all would be taken for the one that reads.
    pub async fn label_token(&self) -> Result<SecretString> {
        self.mint(
            &mut *self.state.lock().await,
            Some(0),
            [("issues", "write")].into(),
        )
        .await
    }

    /// Whether the installation lacks a permission that publishing would need.
    pub async fn lacks_permissions(&self) -> Result<bool> {
        let mut state = self.state.lock().await;
        let found = self.find(&mut state).await?;
        let lacks = self.needs.iter().any(|(name, level)| {
            found
                .permissions
                .get(*name)
                .is_none_or(|granted| granted != "write" && granted != level)
        });
        // It is asked again next time, so that granting them needs no restart.
        state.found.take_if(|_| lacks);
        Ok(lacks)
    }

    /// For a token that GitHub has rejected.
    pub async fn forget(&self, rejected: &SecretString) {
        self.state
            .lock()
            .await
            .tokens
            .retain(|token| token.secret.expose_secret() != rejected.expose_secret());
    }

    /// Revokes one job's tokens, or all. One that cannot be revoked is kept for the next try.
    pub async fn revoke(&self, job: Option<JobId>) -> Result<()> {
        let mut state = self.state.lock().await;
        state
            .tokens
            .retain(|token| token.expires_at > Timestamp::now());
        let mut outcome = Ok(());
        for index in (0..state.tokens.len()).rev() {
            let token = &state.tokens[index];
            if job.is_some() && token.job != job {
                continue;
            }
            if let Err(error) = self
                .api
                .with(Credential::Fixed(token.secret.clone()))
                .revoke_own_token()
                .await
            {
                outcome = Err(error);
                continue;
            }
            let token = state.tokens.remove(index);
            let event = TokenEvent::TokenRevoked {
                repo: self.repo.clone(),
                token: name_of(&token.secret),
            };
            outcome = outcome.and(self.ledger.note(token.job, event).await);
        }
        outcome
    }

    /// An installation's token cannot ask who it is.
    pub async fn bot_id(&self, reader: &Api) -> Result<i64> {
        if let Some(id) = self.state.lock().await.bot_id {
            return Ok(id);
        }
        let app: Value = self
            .as_the_app()
            .await?
            .follow(self.api.url("app"), Call::GET)
            .await?
            .json()?;
        let login = format!(
            "users/{}%5Bbot%5D",
            app["slug"].as_str().unwrap_or_default()
        );
        let id = reader.get(self.api.url(&login)).await?.json::<Value>()?["id"].as_i64();
        let id = id.ok_or_else(|| Error::unavailable("GitHub does not say who the App is"))?;
        Ok(*self.state.lock().await.bot_id.insert(id))
    }

    async fn find(&self, state: &mut State) -> Result<Found> {
        if let Some(found) = &state.found {
            return Ok(found.clone());
        }
        let url = self.api.url(&format!("repos/{}/installation", self.repo));
        let reply = self.as_the_app().await?.follow(url, Call::GET).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Err(Error::Unusable(format!(
                "the App is not installed on {}. Install it there, or correct the name",
                self.repo
            )));
        }
        Ok(state.found.insert(reply.json()?).clone())
    }

    async fn mint(
        &self,
        state: &mut State,
        job: Option<JobId>,
        mut permissions: Permissions,
    ) -> Result<SecretString> {
        #[derive(Deserialize)]
        struct Minted {
            token: String,
            expires_at: Timestamp,
            #[serde(default)]
            repositories: Value,
        }
        if !self.ledger.may_mint() {
            return Err(Error::unavailable(
                "no token is minted after `cordon stop-all`, until `cordon resume`",
            ));
        }
        permissions.insert("metadata", "read");
        let mut fields = json!({ "permissions": permissions });
        match state.repo_id {
            Some(id) => fields["repository_ids"] = json!([id]),
            None => fields["repositories"] = json!([self.repo.rsplit('/').next()]),
        }
        let url = self.api.url(&format!(
            "app/installations/{}/access_tokens",
            self.find(state).await?.id
        ));
        let reply = self
            .as_the_app()
            .await?
            .follow(
                url,
                Call {
                    method: &Method::POST,
                    body: Some(&fields),
                    etag: None,
                },
            )
            .await?;
        if !reply.status.is_success() {
            state.found = None;
            return Err(Error::Unusable(format!(
                "{}. The App needs {} on {}",
                reply.complaint(),
                json!(permissions),
                self.repo
            )));
        }
        let Minted {
            token,
            expires_at,
            repositories,
        } = reply.json()?;
        let secret = SecretString::from(token);
        {
            let mut recent = self.recent();
            recent.insert(0, secret.clone());
            recent.truncate(RECENT);
        }
        state.repo_id = state.repo_id.or(repositories[0]["id"].as_u64());
        state
            .tokens
            .retain(|token| token.expires_at > Timestamp::now());
        state.tokens.push(Token {
            secret: secret.clone(),
            expires_at,
            job,
        });
        let permissions = permissions
            .into_iter()
            .map(|(name, level)| format!("{name}:{level}"))
            .collect();
        self.ledger
            .note(
                job,
                TokenEvent::TokenMinted {
                    repo: self.repo.clone(),
                    token: name_of(&secret),
                    permissions,
                    expires_at,
                },
            )
            .await?;
        Ok(secret)
    }

    async fn as_the_app(&self) -> Result<Api> {
        let unusable = |cause: String| Error::Unusable(format!("github.app.private_key: {cause}"));
        let pem = self
            .private_key
            .get()
            .await
            .map_err(|fault| unusable(fault.to_string()))?;
        let jwt = sign(self.app, pem.expose_secret()).ok_or_else(|| {
            unusable("it is not an RSA key. Use the .pem file that GitHub gave you".into())
        })?;
        Ok(self
            .api
            .with(Credential::Signed(jwt, self.private_key.clone())))
    }
}

/// Tells tokens apart in the audit log, and opens nothing.
fn name_of(token: &SecretString) -> String {
    format!("{:.12}", Digest::of(token.expose_secret()))
}

fn sign(app: u64, pem: &str) -> Option<SecretString> {
    let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
        other => RsaKeyPair::from_pkcs8(other.secret_der()),
    }
    .ok()?;
    let now = Timestamp::now().as_second();
    let claims =
        json!({ "iat": now - CLOCK_SKEW, "exp": now + JWT_SECONDS, "iss": app.to_string() });
    let text = [json!({ "alg": "RS256", "typ": "JWT" }), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(
        &RSA_PKCS1_SHA256,
        &SystemRandom::new(),
        text.as_bytes(),
        &mut signature,
    )
    .ok()?;
    Some(format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)).into())
}
