//! Sends requests to one model's server, with a credential that it accepts.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Error, Result, ensure};
use bytes::Bytes;
use http::{Request, Response, response::Parts};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::timeout;

use super::{
    aws::Aws,
    credential::{Credential, Source},
    entra::Entra,
    google::Google,
    key::Key,
    refusal::{Refusal, RefusalKind},
    renewal::Renewal,
    request::Addressed,
};
use crate::{
    config::{HeaderText, Login, ModelServer},
    gateway::model::mask::mask,
    os::outbound,
};

/// A healthy model may think this long before its next byte.
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MAX_REPLY_BYTES: usize = 64 << 20;

/// The daemon's connection to one server. All the repositories that use the server share it.
pub struct Provider {
    pub server: ModelServer,
    login: Option<Arc<Renewal>>,
    /// Follows no redirect, so a credential goes only to the address in the config.
    http: outbound::Client<Full<Bytes>>,
}

/// What a server has answered.
pub enum Reply {
    /// The status is good, and the body is still to be read.
    Good(Response<Incoming>),
    /// The body has been read, and its secrets are masked.
    Refused(Parts, Bytes, Refusal),
}

/// Why a request has no reply.
pub enum Unanswered {
    /// There is no credential to send it with.
    NoCredential(Error),
    /// It did not reach the server.
    NotSent(Error),
    /// The model may have worked on it.
    Lost(Error),
}

impl Provider {
    /// Makes the provider. It reads no key and opens no connection before the first call.
    pub fn new(server: ModelServer) -> Arc<Self> {
        let source = source_of(&server);
        Arc::new(Self {
            login: source.map(|source| Renewal::new(source, server.key_refresh)),
            http: outbound::client(),
            server,
        })
    }

    /// Returns the secrets of the credentials that have been fetched for this server.
    pub fn minted(&self) -> Vec<SecretString> {
        self.login.iter().flat_map(|it| it.secrets()).collect()
    }

    /// Sends a request. If its credential is refused, it is sent once more with a new one.
    ///
    /// Each secret that goes out is added to `secrets`. Nothing that comes back may show them.
    pub async fn send(
        &self,
        request: &Addressed,
        secrets: &mut Vec<SecretString>,
    ) -> Result<Reply, Unanswered> {
        let credential = self.credential().await?;
        let (first, old) = self.complete(request, credential.as_deref()).await?;
        secrets.extend_from_slice(&old);
        let reply = self.send_once(first, secrets).await?;
        if !matches!(&reply, Reply::Refused(.., it) if it.kind == RefusalKind::BadCredential) {
            return Ok(reply);
        }

        let credential = self.renew(credential).await?;
        let (second, new) = self.complete(request, credential.as_deref()).await?;
        let [sent, next] = [&old, &new].map(|it| it.iter().map(ExposeSecret::expose_secret));
        if sent.eq(next) {
            return Ok(reply);
        }
        secrets.extend(new);
        self.send_once(second, secrets).await
    }

    async fn credential(&self) -> Result<Option<Arc<Credential>>, Unanswered> {
        let Some(login) = &self.login else {
            return Ok(None);
        };
        let credential = login.get().await;
        credential.map(Some).map_err(Unanswered::NoCredential)
    }

    /// Has the secret headers read again, and returns what replaces the `refused` credential.
    async fn renew(
        &self,
        refused: Option<Arc<Credential>>,
    ) -> Result<Option<Arc<Credential>>, Unanswered> {
        for header in &self.server.headers {
            if let HeaderText::Secret(secret) = &header.text {
                secret.forget().await;
            }
        }

        let Some((login, refused)) = self.login.as_ref().zip(refused) else {
            return Ok(None);
        };
        let credential = login.replace(&refused).await;
        credential.map(Some).map_err(Unanswered::NoCredential)
    }

    /// Returns the whole request, and the secrets in it.
    async fn complete(
        &self,
        request: &Addressed,
        credential: Option<&Credential>,
    ) -> Result<(Request<Bytes>, Vec<SecretString>), Unanswered> {
        let mut secrets = Vec::new();
        let request = request.complete(&self.server, credential, &mut secrets);
        let request = request.await.map_err(Unanswered::NoCredential)?;
        Ok((request, secrets))
    }

    async fn send_once(
        &self,
        request: Request<Bytes>,
        secrets: &[SecretString],
    ) -> Result<Reply, Unanswered> {
        let request = request.map(Full::new);
        let sent = timeout(PROVIDER_TIMEOUT, self.http.request(request)).await;
        let sent = sent
            .context("it did not answer")
            .map_err(Unanswered::Lost)?;
        let response = sent.map_err(|error| {
            let kind = if error.is_connect() {
                Unanswered::NotSent
            } else {
                Unanswered::Lost
            };
            kind(Error::from(error).context("it cannot be reached"))
        })?;
        if response.status().is_success() {
            return Ok(Reply::Good(response));
        }

        let (head, body) = response.into_parts();
        let body = mask(secrets, &read_whole(body).await.map_err(Unanswered::Lost)?);
        let refusal = Refusal::of(head.status, &head.headers, &body);
        Ok(Reply::Refused(head, body, refusal))
    }
}

fn source_of(server: &ModelServer) -> Option<Box<dyn Source>> {
    Some(match server.login.clone() {
        Login::Anonymous => return None,
        Login::Key(secret) => Box::new(Key::new(secret)),
        Login::Aws { region } => Box::new(Aws {
            region,
            is_mantle: server.is_mantle,
        }),
        Login::Google(key_file) => Box::new(Google(key_file)),
        Login::Entra { managed_identity } => Box::new(Entra { managed_identity }),
    })
}

/// Reads a reply to its end.
pub async fn read_whole(mut body: Incoming) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(&mut body, bytes.len()).await? {
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Returns the next part of a reply, or `None` at its end. `received` is its length so far.
pub async fn next_chunk(body: &mut Incoming, received: usize) -> Result<Option<Bytes>> {
    ensure!(received <= MAX_REPLY_BYTES, "its reply is too long");

    let frame = timeout(PROVIDER_TIMEOUT, body.frame())
        .await
        .context("it fell silent")?
        .transpose()
        .context("its reply was cut off")?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}
