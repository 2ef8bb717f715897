//! Gets tokens for Azure from Microsoft Entra.

use std::{env, sync::Arc};

use anyhow::{Context, Result};
use async_trait::async_trait;
use azure_core::{
    credentials::TokenCredential,
    error::ErrorKind,
    http::{
        AsyncRawResponse, ClientOptions, HttpClient, Request, RetryOptions, Transport,
        headers::Headers, request::Body,
    },
};
use azure_identity::{
    ClientAssertionCredentialOptions, ClientSecretCredential, ClientSecretCredentialOptions,
    ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId,
    WorkloadIdentityCredential, WorkloadIdentityCredentialOptions,
};
use bytes::Bytes;
use jiff::Timestamp;

use super::credential::{Credential, Source};
use crate::os::outbound;

const SCOPE: &str = "https://ai.azure.com/.default";
const CLIENT_ID: &str = "AZURE_CLIENT_ID";
const CLIENT_SECRET: &str = "AZURE_CLIENT_SECRET";

/// The application that the `AZURE_` variables name, or the host's managed identity.
pub struct Entra {
    pub managed_identity: bool,
}

#[async_trait]
impl Source for Entra {
    async fn fetch(&self) -> Result<Credential> {
        // The library keeps a token even after a server has refused it, so each fetch starts anew.
        let identity = self.identity()?;
        let token = identity.get_token(&[SCOPE], None).await;
        let token = token.context("Entra gave no token")?;

        let expires = Timestamp::from_second(token.expires_on.unix_timestamp())?;
        let client_secret = env::var(CLIENT_SECRET).into_iter().map(Into::into);
        let token = token.token.secret().into();
        Ok(Credential::token(token, expires, client_secret.collect()))
    }
}

impl Entra {
    fn identity(&self) -> Result<Arc<dyn TokenCredential>> {
        let client_options = ClientOptions {
            transport: Some(Transport::new(Arc::new(Client))),
            retry: RetryOptions::none(),
            ..ClientOptions::default()
        };

        if self.managed_identity {
            let options = ManagedIdentityCredentialOptions {
                user_assigned_id: env::var(CLIENT_ID).ok().map(UserAssignedId::ClientId),
                client_options,
            };
            return Ok(ManagedIdentityCredential::new(Some(options))?);
        }
        if env::var_os("AZURE_FEDERATED_TOKEN_FILE").is_some() {
            let options = WorkloadIdentityCredentialOptions {
                credential_options: ClientAssertionCredentialOptions { client_options },
                ..WorkloadIdentityCredentialOptions::default()
            };
            return Ok(WorkloadIdentityCredential::new(Some(options))?);
        }

        let variable = |name: &str| {
            env::var(name).ok().with_context(|| {
                format!(
                    "{name} is not set. Set it for the daemon, or else set `model.key` or \
                     `model.managed_identity`"
                )
            })
        };
        Ok(ClientSecretCredential::new(
            &variable("AZURE_TENANT_ID")?,
            variable(CLIENT_ID)?,
            variable(CLIENT_SECRET)?.into(),
            Some(ClientSecretCredentialOptions { client_options }),
        )?)
    }
}

/// Lets Microsoft's library use the daemon's own client, and so the host's proxy and authorities.
#[derive(Debug)]
struct Client;

#[async_trait]
impl HttpClient for Client {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let sent = send(request).await;
        sent.map_err(|error| azure_core::Error::with_message(ErrorKind::Io, format!("{error:#}")))
    }
}

async fn send(request: &Request) -> Result<AsyncRawResponse> {
    let mut outgoing = http::Request::builder()
        .method(request.method().as_str())
        .uri(request.url().as_str());
    for (name, value) in request.headers().iter() {
        outgoing = outgoing.header(name.as_str(), value.as_str());
    }
    let body = match request.body() {
        Body::Bytes(bytes) => bytes.clone(),
        Body::SeekableStream(_) => Bytes::new(),
    };

    let (head, body) = outbound::exchange(outgoing.body(body)?).await?.into_parts();
    let status = head.status.as_u16().into();
    Ok(AsyncRawResponse::from_bytes(status, Headers::new(), body))
}
