//! The provider for a server that speaks the API as it is, and takes a plain key or none.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header, request::Builder};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::interface::{Outgoing, Provider, ReplyBody};
use crate::{
    config::{Api, Model, Secret, is_protected_url},
    gateway::model::api::Call,
    os::outbound,
};

/// The server at the config's `model.url`. It gets each call at the path that the worker used.
pub struct Direct {
    api: Api,
    url: Url,
    key: Option<Secret>,
}

impl Direct {
    /// Makes the provider. The key is not read before the first request.
    pub fn new(model: &Model) -> Self {
        Self {
            api: model.api,
            url: model.url.clone(),
            key: model.key.clone(),
        }
    }

    fn build(&self, call: &Call, key: Option<&SecretString>) -> Result<Request<Full<Bytes>>> {
        let url = format!("{}{}{}", root(&self.url), call.path, call.query);

        let mut request = Request::post(url).header(header::CONTENT_TYPE, "application/json");
        for (name, value) in &call.headers {
            request = request.header(name, value);
        }

        let request = with_key(request, self.api, key)?;
        Ok(request.body(Full::new(call.body.clone()))?)
    }
}

#[async_trait]
impl Provider for Direct {
    async fn request(&self, call: &Call) -> Result<Outgoing> {
        let key = match &self.key {
            Some(key) => Some(key.get().await.context("model.key")?),
            None => None,
        };

        let request = self
            .build(call, key.as_ref())
            .context("it cannot be reached")?;
        Ok(Outgoing {
            request,
            secrets: key.into_iter().collect(),
        })
    }

    fn decode(&self, response: Response<Incoming>) -> Response<ReplyBody> {
        response.map(|body| body.map_err(anyhow::Error::from).boxed_unsync())
    }

    fn rejects_credential(&self, status: StatusCode) -> bool {
        status == StatusCode::UNAUTHORIZED
    }

    async fn forget_credential(&self) {
        if let Some(key) = &self.key {
            key.forget().await;
        }
    }
}

/// Asks a server for its list of models, which costs nothing. Returns the status and the reply.
pub async fn list_models(
    api: Api,
    url: &Url,
    key: Option<&SecretString>,
) -> Result<(StatusCode, Bytes)> {
    ensure!(
        key.is_none() || is_protected_url(url),
        "{url} would get the key in the clear. Use https"
    );

    let request = Request::get(format!("{}/v1/models?limit=1000", root(url)))
        .header("anthropic-version", "2023-06-01");
    outbound::fetch(with_key(request, api, key)?).await
}

fn root(url: &Url) -> &str {
    url.as_str().trim_end_matches('/')
}

/// Adds the key, if there is one, in the header where the API's own servers expect it.
fn with_key(request: Builder, api: Api, key: Option<&SecretString>) -> Result<Builder> {
    let Some(key) = key else {
        return Ok(request);
    };

    let (name, scheme) = match api {
        Api::Anthropic => ("x-api-key", ""),
        Api::OpenAi => ("authorization", "Bearer "),
    };
    let mut value = HeaderValue::from_str(&format!("{scheme}{}", key.expose_secret()))?;
    value.set_sensitive(true);

    Ok(request.header(name, value))
}
