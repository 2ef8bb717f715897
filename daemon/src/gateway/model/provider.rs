//! The connection to a model's server. It follows no redirect.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header, request::Parts};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use rustls::{ClientConfig, RootCertStore};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Mutex;

use crate::config::{Api, Model};

const CONNECT_TIME: Duration = Duration::from_secs(30);
/// The worker's headers that are passed on. Any that names an account or a project is left out.
const PASSED_ON: [&str; 7] = [
    "accept",
    "user-agent",
    "anthropic-beta",
    "anthropic-version",
    "openai-beta",
    "x-codex-",
    "x-openai-internal-",
];

/// Trusts the host's certificate authorities, or those that `SSL_CERT_FILE` names.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but the provider that has needs cmake")]
static TLS: LazyLock<ClientConfig> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    ClientConfig::builder().with_root_certificates(roots).with_no_client_auth()
});

pub struct Provider {
    pub(in crate::gateway) model: Model,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    key: Mutex<Option<SecretString>>,
}

impl Provider {
    pub fn new(model: Model) -> Arc<Self> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIME));
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(TLS.clone())
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        Arc::new(Self {
            model,
            client: Client::builder(TokioExecutor::new()).build(connector),
            key: Mutex::default(),
        })
    }

    pub(super) async fn key(&self) -> anyhow::Result<Option<SecretString>> {
        let mut key = self.key.lock().await;
        if let (None, Some(source)) = (&*key, &self.model.key) {
            *key = Some(source.read().await?);
        }
        Ok(key.clone())
    }

    /// The key is read again for the next call, so a replaced one needs no restart.
    pub(super) async fn forget_key(&self) {
        *self.key.lock().await = None;
    }

    pub(super) async fn send(
        &self,
        asked: &Parts,
        body: Bytes,
        key: Option<&SecretString>,
    ) -> anyhow::Result<Response<Incoming>> {
        let query = if asked.uri.query() == Some("beta=true") { "?beta=true" } else { "" };
        let url = format!("{}{}{query}", self.model.url.as_str().trim_end_matches('/'), asked.uri.path());
        let mut request = Request::post(url).header(header::CONTENT_TYPE, "application/json");
        for (name, value) in &asked.headers {
            if PASSED_ON
                .iter()
                .any(|passed| name == passed || passed.ends_with('-') && name.as_str().starts_with(passed))
            {
                request = request.header(name, value);
            }
        }
        if let Some(key) = key {
            let (name, scheme) = if self.model.api == Api::Anthropic {
                ("x-api-key", "")
            } else {
                ("authorization", "Bearer ")
            };
            let mut value = HeaderValue::from_str(&format!("{scheme}{}", key.expose_secret()))?;
            value.set_sensitive(true);
            request = request.header(name, value);
        }
        Ok(self.client.request(request.body(Full::new(body))?).await?)
    }
}
