//! Builds the request that a provider expects for a call.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode, header};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value};
use tokio::task::block_in_place;
use url::Url;

use super::{
    aws,
    credential::{Credential, Proof},
};
use crate::{
    config::{Api, HeaderText, KeyHeader, ModelServer, Provider, is_protected_url},
    gateway::model::api::{CHAT_PATH, Call},
    os::{jwt, outbound},
};

const FIRST_VERSION: &str = "2023-06-01";
/// Vertex has a name of its own for that version of Anthropic's API, and not for later ones.
const FIRST_VERSION_AT_VERTEX: &str = "vertex-2023-10-16";

/// A call in the form that its provider takes, but still with no credential.
pub struct Addressed {
    api: Api,
    url: String,
    headers: HeaderMap,
    body: Bytes,
}

impl Addressed {
    /// Gives `call` its address at `server`.
    pub fn new(server: &ModelServer, api: Api, call: &Call) -> Result<Self> {
        let mut headers: HeaderMap = call.headers.iter().cloned().collect();
        let json = HeaderValue::from_static("application/json");
        headers.insert(header::CONTENT_TYPE, json);

        let (path, body) = if server.provider == Provider::Vertex && api == Api::Anthropic {
            let version = headers.remove("anthropic-version");
            // A large body keeps the thread busy.
            block_in_place(|| as_a_prediction(call, version))?
        } else {
            let path = call.path.trim_start_matches("/v1");
            let part = part_of_vertex(server, call);
            (format!("{part}{path}{}", call.query), call.body.clone())
        };
        Ok(Self {
            api,
            url: format!("{}{path}", server.root),
            headers,
            body,
        })
    }

    /// Adds the config's headers and the `credential`. Each secret of those goes into `secrets`.
    pub(super) async fn complete(
        &self,
        server: &ModelServer,
        credential: Option<&Credential>,
        secrets: &mut Vec<SecretString>,
    ) -> Result<Request<Bytes>> {
        let mut request = Request::post(&self.url).body(self.body.clone())?;
        let headers = request.headers_mut();
        headers.clone_from(&self.headers);

        for added in &server.headers {
            let value = match &added.text {
                HeaderText::Plain(value) => value.clone(),
                HeaderText::Secret(secret) => {
                    let secret = secret.get().await.context("model.headers")?;
                    // A reply could show the token of "Bearer TOKEN" alone.
                    secrets.extend(secret.expose_secret().split(' ').map(Into::into));
                    sensitive(secret.expose_secret())?
                }
            };
            headers.insert(&added.name, value);
        }

        let Some(credential) = credential else {
            return Ok(request);
        };
        secrets.extend_from_slice(&credential.secrets);
        match &credential.proof {
            Proof::Token(token) => add_key(headers, KeyHeader::Bearer, token)?,
            Proof::Key(key) => {
                let usual = || usual_header(server, self.api, key);
                add_key(headers, server.auth.unwrap_or_else(usual), key)?;
            }
            Proof::Signature(signer) => aws::sign(signer, &mut request)?,
        }
        Ok(request)
    }
}

/// Returns where within a location Vertex serves OpenAI's APIs, unless the config says that itself.
fn part_of_vertex(server: &ModelServer, call: &Call) -> &'static str {
    let ends_at_the_location = server.root.rsplit('/').nth(1) == Some("locations");
    if server.provider != Provider::Vertex || !ends_at_the_location {
        ""
    } else if call.path == CHAT_PATH {
        "/endpoints/openapi"
    } else {
        "/publishers/openai/v1"
    }
}

/// Returns the path and the body with which Vertex takes a call of Anthropic's API.
///
/// The API's `version` moves from its header into the body.
fn as_a_prediction(call: &Call, version: Option<HeaderValue>) -> Result<(String, Bytes)> {
    let version = match version.as_ref().map(HeaderValue::to_str).transpose()? {
        None | Some(FIRST_VERSION) => FIRST_VERSION_AT_VERTEX,
        Some(later) => later,
    };
    let mut body: Map<String, Value> = serde_json::from_slice(&call.body)?;
    body.insert("anthropic_version".into(), version.into());

    let target = if call.path.ends_with("/count_tokens") {
        "count-tokens:rawPredict".into()
    } else {
        body.remove("model");
        match body.get("stream") {
            Some(Value::Bool(true)) => format!("{}:streamRawPredict", call.model),
            _ => format!("{}:rawPredict", call.model),
        }
    };
    let path = format!("/publishers/anthropic/models/{target}");
    Ok((path, serde_json::to_vec(&body)?.into()))
}

fn usual_header(server: &ModelServer, api: Api, key: &SecretString) -> KeyHeader {
    // Azure's own command prints a token of Entra's, which is no API key.
    let is_a_token = || jwt::expiry(key.expose_secret()).is_some();
    match (server.provider, api) {
        (Provider::Vertex, _) => KeyHeader::Bearer,
        (Provider::Azure, _) if is_a_token() => KeyHeader::Bearer,
        (Provider::Azure, Api::OpenAi) => KeyHeader::ApiKey,
        (Provider::Bedrock, _) if server.is_mantle => KeyHeader::Bearer,
        (_, api) => own_header_of(api),
    }
}

/// Returns the header in which the API's maker expects a key.
fn own_header_of(api: Api) -> KeyHeader {
    match api {
        Api::Anthropic => KeyHeader::XApiKey,
        Api::OpenAi => KeyHeader::Bearer,
    }
}

fn add_key(headers: &mut HeaderMap, place: KeyHeader, key: &SecretString) -> Result<()> {
    let key = key.expose_secret();
    match place {
        KeyHeader::Bearer => {
            headers.insert(header::AUTHORIZATION, sensitive(&format!("Bearer {key}"))?)
        }
        named => headers.insert(HeaderName::try_from(named.to_string())?, sensitive(key)?),
    };
    Ok(())
}

fn sensitive(text: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_str(text)?;
    value.set_sensitive(true);
    Ok(value)
}

/// Asks the server at `root` for its list of models, which costs nothing.
pub async fn list_models(
    api: Api,
    root: &str,
    key: Option<&SecretString>,
) -> Result<(StatusCode, Bytes)> {
    ensure!(
        key.is_none() || is_protected_url(&Url::parse(root)?),
        "{root} would get the key in the clear. Use https"
    );

    let mut request = Request::get(format!("{root}/models?limit=1000"))
        .header("anthropic-version", FIRST_VERSION);
    if let Some((headers, key)) = request.headers_mut().zip(key) {
        add_key(headers, own_header_of(api), key)?;
    }
    outbound::fetch(request).await
}
