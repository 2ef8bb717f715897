//! Gets keys from AWS's chain of credentials, and signs requests with them.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Error, Result, anyhow};
use async_trait::async_trait;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::{
    http_request::{self, SignableBody, SignableRequest, SigningSettings},
    sign::v4::SigningParams,
};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use bytes::Bytes;
use http::Request;
use tokio::time::timeout;

use super::credential::{AwsSigner, Credential, Proof, Source};
use crate::os::outbound;

/// AWS's chain: variables, the profile, a web identity, the container, and then the instance.
pub struct Aws {
    /// The config's region. Without it, the chain's own is used.
    pub region: Option<String>,
    pub is_mantle: bool,
}

#[async_trait]
impl Source for Aws {
    async fn fetch(&self) -> Result<Credential> {
        let client = http_client_fn(|settings, _| {
            let limits = settings.connect_timeout().zip(settings.read_timeout());
            let time_limit = limits.map_or(Duration::MAX, |(connect, read)| connect + read);
            SharedHttpConnector::new(Connector { time_limit })
        });
        let mut loader = aws_config::defaults(BehaviorVersion::latest()).http_client(client);
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        let settings = loader.load().await;

        let region = settings.region();
        let region = region.context("no region of AWS is known. Set `model.region`")?;
        let chain = settings.credentials_provider();
        let chain = chain.context("AWS's library has no chain of credentials")?;
        let keys = chain.provide_credentials().await.map_err(|error| {
            // What a `credential_process` prints about its failure could hold a secret.
            let why = format!("{:#}", Error::from(error));
            let why = why.split("Stderr:").next().unwrap_or_default().trim_end();
            anyhow!(
                "AWS's chain gave none ({why}). Give the daemon a role, a profile or `model.key`"
            )
        })?;

        let secrets = [Some(keys.secret_access_key()), keys.session_token()];
        Ok(Credential {
            secrets: secrets.into_iter().flatten().map(Into::into).collect(),
            expires: keys.expiry().and_then(|time| time.try_into().ok()),
            proof: Proof::Signature(AwsSigner {
                keys,
                region: region.to_string(),
                service: if self.is_mantle {
                    "bedrock-mantle"
                } else {
                    "bedrock"
                },
            }),
        })
    }
}

/// Adds a SigV4 signature. It covers the whole request, so nothing may change afterwards.
pub fn sign(signer: &AwsSigner, request: &mut Request<Bytes>) -> Result<()> {
    let identity = signer.keys.clone().into();
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(&signer.region)
        .name(signer.service)
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()?;

    let headers = request.headers().iter();
    let signable = SignableRequest::new(
        request.method().as_str(),
        request.uri().to_string(),
        headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?))),
        SignableBody::Bytes(request.body()),
    )?;
    let (signature, _) = http_request::sign(signable, &parameters.into())?.into_parts();
    signature.apply_to_request_http1x(request);
    Ok(())
}

/// Lets AWS's library use the daemon's own client, and so the host's proxy and authorities.
#[derive(Debug)]
struct Connector {
    time_limit: Duration,
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let exchange = async move {
            let request = request.try_into_http1x()?;
            let request = request.map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or(b"")));
            let response = outbound::exchange(request).await?;
            anyhow::Ok(HttpResponse::try_from(response.map(Into::into))?)
        };

        let time_limit = self.time_limit;
        HttpConnectorFuture::new(async move {
            match timeout(time_limit, exchange).await {
                Ok(outcome) => outcome.map_err(|error| ConnectorError::io(error.into())),
                Err(elapsed) => Err(ConnectorError::timeout(elapsed.into())),
            }
        })
    }
}
