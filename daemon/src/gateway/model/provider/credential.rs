//! What a request proves its sender with, and where that comes from.

use anyhow::Result;
use async_trait::async_trait;
use jiff::Timestamp;
use secrecy::SecretString;

/// The variables in which the clouds' own tools keep secrets.
pub const SECRET_VARIABLES: [&str; 5] = [
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AZURE_CLIENT_SECRET",
    "IDENTITY_HEADER",
];

/// A place from which credentials come.
#[async_trait]
pub trait Source: Send + Sync {
    /// Gets a new credential, and never one from a cache. An error must hold no secret.
    async fn fetch(&self) -> Result<Credential>;
}

/// One credential, as its source gave it.
pub struct Credential {
    pub proof: Proof,
    /// When it stops working, if the source said so.
    pub expires: Option<Timestamp>,
    /// Its own secrets, and those that were used to get it. None may reach a worker.
    pub secrets: Vec<SecretString>,
}

/// What is added to a request.
pub enum Proof {
    /// An API key, which goes into the header that the config or the provider asks for.
    Key(SecretString),
    /// An OAuth token, which goes into `Authorization`.
    Token(SecretString),
    Signature(AwsSigner),
}

/// All that is needed to sign a request to Bedrock.
pub struct AwsSigner {
    pub keys: aws_credential_types::Credentials,
    pub region: String,
    pub service: &'static str,
}

impl Credential {
    /// Makes the credential for a token that was obtained with the help of `other_secrets`.
    pub fn token(
        token: SecretString,
        expires: Timestamp,
        other_secrets: Vec<SecretString>,
    ) -> Self {
        Self {
            secrets: [vec![token.clone()], other_secrets].concat(),
            proof: Proof::Token(token),
            expires: Some(expires),
        }
    }
}
