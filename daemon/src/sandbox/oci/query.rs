//! The requests whose replies bollard cannot read.
//!
//! Its types lack Podman's states, and it does not know Podman's own API.

use std::collections::HashMap;

use anyhow::{Context, Result};
use bollard::{errors::Error, models::ContainerInspectResponse};
use bytes::Bytes;
use http::{
    Method, Request, StatusCode,
    header::{CONTENT_TYPE, HOST},
};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{net::UnixStream, time::timeout};

use super::{
    engine::{Engine, REPLY_TIME},
    engine_info::EngineInfo,
    podman::Native,
};

/// A container, as the engine lists it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Listed {
    pub id: String,
    names: Option<Vec<String>>,
    pub labels: Option<HashMap<String, String>>,
}

impl Listed {
    /// Returns true if the container has this name.
    pub fn is_named(&self, name: &str) -> bool {
        let mut names = self.names.iter().flatten();
        names.any(|own| own.trim_start_matches('/') == name)
    }
}

impl Engine {
    /// Asks the engine about itself. The engine can take a second to answer.
    pub(super) async fn info(&self) -> Result<EngineInfo> {
        self.get("/info")
            .await?
            .context("the engine does not describe itself")
    }

    /// Returns the description of a container, or `None` if the container does not exist.
    pub(super) async fn inspect(&self, name: &str) -> Result<Option<ContainerInspectResponse>> {
        let Some(mut found) = self
            .get::<Value>(&format!("/containers/{name}/json"))
            .await?
        else {
            return Ok(None);
        };

        if let Some(state) = found.get_mut("State").and_then(Value::as_object_mut) {
            // Podman says that a container is not running once it has begun to stop it.
            let status = state.remove("Status");
            if status.is_some_and(|status| status == "stopping") {
                state.insert("Running".into(), true.into());
            }
        }
        serde_json::from_value(found).context("cannot read the engine's description of a container")
    }

    /// Returns what only Podman's own API tells about a container.
    pub(super) async fn inspect_natively(&self, name: &str) -> Result<Native> {
        self.get(&format!("/v4.0.0/libpod/containers/{name}/json"))
            .await?
            .context("Podman lost the container")
    }

    /// Creates a container through Podman's own API.
    pub(super) async fn create_natively(&self, request: &Value) -> Result<()> {
        let path = "/v4.0.0/libpod/containers/create";
        let created = self.request::<Value>(Method::POST, path, request.to_string());
        created.await?.context("Podman does not have the image")?;
        Ok(())
    }

    /// Returns each container that has all these labels, whether it runs or not.
    pub(super) async fn containers_with(&self, labels: &[String]) -> Result<Vec<Listed>> {
        let filters = json!({ "label": labels }).to_string();
        let filters: String = url::form_urlencoded::byte_serialize(filters.as_bytes()).collect();

        let listed = self
            .get::<Vec<Listed>>(&format!("/containers/json?all=true&filters={filters}"))
            .await?;
        listed.context("the engine does not list its containers")
    }

    /// Returns the JSON at `path`, or `None` if the engine has no such thing.
    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        self.request(Method::GET, path, String::new()).await
    }

    async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<Option<T>> {
        let reply = timeout(REPLY_TIME, self.exchange(method, path, body))
            .await
            .unwrap_or_else(|late| Err(late.into()));
        match reply.map_err(|error| self.unreachable(error.root_cause()))? {
            (StatusCode::OK | StatusCode::CREATED, body) => {
                serde_json::from_slice(&body).context("cannot read the engine's reply")
            }
            (status, body) => {
                let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
                let message = reply["message"]
                    .as_str()
                    .map_or(status.to_string(), Into::into);
                let refusal = Error::DockerResponseServerError {
                    status_code: status.as_u16(),
                    message,
                };
                self.allowing(&[StatusCode::NOT_FOUND.as_u16()], Err(refusal))
            }
        }
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> Result<(StatusCode, Bytes)> {
        let stream = TokioIo::new(UnixStream::connect(self.socket()).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);

        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(HOST, "engine")
            .header(CONTENT_TYPE, "application/json")
            .body(Full::<Bytes>::from(body))?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status, body.collect().await?.to_bytes()))
    }
}
