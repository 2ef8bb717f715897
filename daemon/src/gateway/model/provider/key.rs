//! Gets the credential from the config's `key`.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use async_trait::async_trait;
use secrecy::ExposeSecret;

use super::credential::{Credential, Proof, Source};
use crate::{config::Secret, os::jwt};

/// A key in a variable or a file, or one that a command prints.
pub struct Key {
    secret: Secret,
    has_been_fetched: AtomicBool,
}

impl Key {
    /// Makes the source. Nothing is read yet.
    pub fn new(secret: Secret) -> Self {
        Self {
            secret,
            has_been_fetched: AtomicBool::new(false),
        }
    }
}

#[async_trait]
impl Source for Key {
    async fn fetch(&self) -> Result<Credential> {
        // The value that was read when the config was checked does for the first call.
        if self.has_been_fetched.swap(true, Ordering::Relaxed) {
            self.secret.forget().await;
        }

        let key = self.secret.get().await.context("model.key")?;
        Ok(Credential {
            expires: jwt::expiry(key.expose_secret()),
            secrets: vec![key.clone()],
            proof: Proof::Key(key),
        })
    }
}
