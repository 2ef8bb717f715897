//! The connection to a model's server. It follows no redirect.

use std::sync::Arc;

use bytes::Bytes;
use http::{
    HeaderValue, Request, Response, StatusCode, header,
    request::{Builder, Parts},
};
use http_body_util::Full;
use hyper::body::Incoming;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::{
    config::{Api, Model, is_protected_url},
    os::outbound,
};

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
        Arc::new(Self {
            model,
            client: outbound::client(),
        })
    }

    pub(super) async fn send(
        &self,
        asked: &Parts,
        body: Bytes,
        key: Option<&SecretString>,
    ) -> anyhow::Result<Response<Incoming>> {
        let query = if asked.uri.query() == Some("beta=true") {
            "?beta=true"
        } else {
            ""
        };
        let url = format!(
            "{}{}{query}",
            self.model.url.as_str().trim_end_matches('/'),
            asked.uri.path()
        );
        let mut request = Request::post(url).header(header::CONTENT_TYPE, "application/json");
        for (name, value) in &asked.headers {
            if PASSED_ON.iter().any(|passed| {
                name == passed || passed.ends_with('-') && name.as_str().starts_with(passed)
            }) {
                request = request.header(name, value);
            }
        }
        Ok(self
            .client
            .request(signed(self.model.api, request, key)?.body(Full::new(body))?)
            .await?)
    }
}

/// Asks a server for its list of models, which costs nothing. Returns the status and the reply.
pub async fn list_models(
    api: Api,
    url: &Url,
    key: Option<&SecretString>,
) -> anyhow::Result<(StatusCode, Bytes)> {
    anyhow::ensure!(
        key.is_none() || is_protected_url(url),
        "{url} would get the key in the clear. Use https"
    );
    let request = Request::get(format!(
        "{}/v1/models?limit=1000",
        url.as_str().trim_end_matches('/')
    ))
    .header("anthropic-version", "2023-06-01");
    outbound::fetch(signed(api, request, key)?).await
}

fn signed(api: Api, mut request: Builder, key: Option<&SecretString>) -> anyhow::Result<Builder> {
    if let Some(key) = key {
        let (name, scheme) = if api == Api::Anthropic {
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
