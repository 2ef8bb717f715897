//! Where a request's token comes from.

use async_trait::async_trait;
use secrecy::SecretString;

use crate::{
    config::Secret,
    forge::error::{Error, Result},
};

/// A source of the token that requests carry.
#[async_trait]
pub trait Credential: Send + Sync {
    /// Returns the token for the next request. This may send requests of its own.
    async fn token(&self) -> Result<SecretString>;

    /// Returns whether `token` is so new that some of the forge's servers may not know it yet.
    fn is_new(&self, _token: &SecretString) -> bool {
        false
    }

    /// Handles the forge's rejection of `token`, and returns the error for the request.
    async fn rejected(&self, token: &SecretString, complaint: String) -> Error;
}

/// A long-lived token that the operator's config names.
pub struct PersonalToken(pub Secret);

#[async_trait]
impl Credential for PersonalToken {
    async fn token(&self) -> Result<SecretString> {
        let token = self.0.get().await;
        token.map_err(|fault| Error::Unusable(format!("github.token: {fault}")))
    }

    async fn rejected(&self, _token: &SecretString, complaint: String) -> Error {
        // The next request reads the secret again, so a new token needs no restart.
        self.0.forget().await;

        Error::Unusable(format!(
            "{complaint}. The token is wrong or has expired: replace it"
        ))
    }
}
