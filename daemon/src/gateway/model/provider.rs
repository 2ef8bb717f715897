//! The connection to a model's server. It follows no redirect.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response, StatusCode, header,
    request::{Builder, Parts},
};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use secrecy::{ExposeSecret, SecretString};

use crate::{
    config::{Api, Model},
    outbound,
};

const MAX_LIST: usize = 16 << 20;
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

pub struct Provider {
    pub(in crate::gateway) model: Model,
    client: outbound::Client<Full<Bytes>>,
}

impl Provider {
    pub fn new(model: Model) -> Arc<Self> {
        Arc::new(Self { model, client: outbound::client() })
    }

    /// Asks for the list of models, which costs nothing. Returns the status, and the configured names that it lacks.
    pub async fn list(&self) -> anyhow::Result<(StatusCode, Vec<String>)> {
        let key = match &self.model.key {
            Some(key) => Some(key.get().await?),
            None => None,
        };
        let request =
            Request::get(format!("{}/v1/models?limit=1000", self.model.url.as_str().trim_end_matches('/')))
                .header("anthropic-version", "2023-06-01");
        let (head, body) = self
            .client
            .request(self.signed(request, key.as_ref())?.body(Full::default())?)
            .await?
            .into_parts();
        let body =
            Limited::new(body, MAX_LIST).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
        let text = String::from_utf8_lossy(&body);
        Ok((head.status, self.model.names.iter().filter(|name| !text.contains(*name)).cloned().collect()))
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
        Ok(self.client.request(self.signed(request, key)?.body(Full::new(body))?).await?)
    }

    fn signed(&self, mut request: Builder, key: Option<&SecretString>) -> anyhow::Result<Builder> {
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
        Ok(request)
    }
}
