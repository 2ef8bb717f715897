//! The credentials of a GitHub App: the JWT that it signs, and a token that it has minted.

use std::{
    fmt::Display,
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use crate::{
    config::Secret,
    forge::{
        error::{Error, Result},
        rest::{account::Account, client::Client, credential::Credential},
    },
    os::jwt,
};

/// How far a JWT is backdated, in case this host's clock is ahead of GitHub's.
const CLOCK_SKEW_SECONDS: i64 = 60;
const JWT_LIFETIME_SECONDS: i64 = 8 * 60;
/// How long a new token may take to reach all of GitHub's servers.
const SPREADING_TIME: Duration = Duration::from_secs(7);

/// A GitHub App, as the config names it.
pub struct App {
    pub id: u64,
    /// The App's RSA key, in PEM form.
    pub private_key: Secret,
}

impl App {
    /// Returns a client that acts as the App itself, for the next few minutes.
    pub async fn client(&self, account: &Arc<Account>) -> Result<Client> {
        let pem = self.private_key.get().await.map_err(unusable_key)?;
        let token = sign_jwt(self.id, pem.expose_secret()).ok_or_else(|| {
            unusable_key("it is not an RSA key. Use the .pem file that GitHub gave you")
        })?;

        let jwt = Jwt {
            token,
            private_key: self.private_key.clone(),
        };
        Ok(Client::new(account, Arc::new(jwt)))
    }
}

/// A token that the App has minted. As a [`Credential`], it is not replaced if GitHub rejects it.
#[derive(Clone)]
pub struct MintedToken {
    pub secret: SecretString,
    /// When the token was minted, if that is still known.
    pub minted_at: Option<Instant>,
}

#[async_trait]
impl Credential for MintedToken {
    async fn token(&self) -> Result<SecretString> {
        Ok(self.secret.clone())
    }

    fn is_new(&self, _token: &SecretString) -> bool {
        self.minted_at
            .is_some_and(|at| at.elapsed() < SPREADING_TIME)
    }

    async fn rejected(&self, _token: &SecretString, complaint: String) -> Error {
        Error::unavailable(complaint)
    }
}

/// A token that the App has signed, and the key that signed it.
struct Jwt {
    token: SecretString,
    private_key: Secret,
}

#[async_trait]
impl Credential for Jwt {
    async fn token(&self) -> Result<SecretString> {
        Ok(self.token.clone())
    }

    async fn rejected(&self, _token: &SecretString, complaint: String) -> Error {
        // The key is read again for the next JWT, so a new key needs no restart.
        self.private_key.forget().await;

        Error::Unusable(format!(
            "{complaint}. Check the App's `id` and `private_key`, and this host's clock"
        ))
    }
}

/// Returns a JWT for the App, or `None` if `pem` holds no RSA key.
fn sign_jwt(app_id: u64, pem: &str) -> Option<SecretString> {
    let now = Timestamp::now().as_second();
    let claims = json!({
        "iat": now - CLOCK_SKEW_SECONDS,
        "exp": now + JWT_LIFETIME_SECONDS,
        "iss": app_id.to_string(),
    });
    jwt::sign(pem, None, claims)
}

fn unusable_key(cause: impl Display) -> Error {
    Error::Unusable(format!("github.app.private_key: {cause}"))
}
