//! The connection to Docker or Podman, and its images.

use std::{
    error::Error as _,
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use bollard::{
    API_DEFAULT_VERSION, Docker,
    errors::Error,
    models::ImageConfig,
    query_parameters::{CreateImageOptions, RemoveImageOptions},
};
use futures_util::TryStreamExt;
use rustix::process::geteuid;
use tokio::sync::{Mutex, OnceCell};

use super::survey::Survey;
use crate::domain::sandbox::{PinnedImage, Sandbox};

const OLDEST_API: (usize, usize) = (1, 41);
/// For the start of a reply. A stream may go on for longer.
pub(super) const REPLY_TIME: Duration = Duration::from_secs(60);
const GONE: [&str; 2] = ["no such container", "container has already been removed"];

pub struct Engine {
    socket: PathBuf,
    client: OnceCell<Docker>,
    survey: Mutex<Option<Arc<Survey>>>,
}

impl Engine {
    pub fn at(socket: PathBuf) -> Self {
        Self {
            socket,
            client: OnceCell::new(),
            survey: Mutex::default(),
        }
    }

    pub async fn check(&self) -> Result<()> {
        self.client().await.map(drop)
    }

    /// Makes an image of a root file system's tar archive.
    pub async fn import(&self, archive: Vec<u8>) -> Result<PinnedImage> {
        let options = CreateImageOptions {
            from_src: Some("-".into()),
            ..Default::default()
        };
        let body = Some(bollard::body_full(archive.into()));
        let progress = self.client().await?.create_image(Some(options), body, None);
        let reports: Vec<_> = progress
            .try_collect()
            .await
            .map_err(|error| self.explain(error))?;
        let id = reports
            .into_iter()
            .rev()
            .find_map(|report| report.status?.try_into().ok());
        id.context("the engine did not name the image that it imported")
    }

    /// The id of an image that the engine has under this name.
    pub async fn pin(&self, name: &str) -> Result<Option<PinnedImage>> {
        // The name goes into the request's path as it is.
        if name.contains("..")
            || !name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
        {
            return Ok(None);
        }
        let found = self.allowing(&[400, 404], self.client().await?.inspect_image(name).await)?;
        Ok(found.and_then(|image| image.id?.try_into().ok()))
    }

    pub async fn remove_image(&self, image: &PinnedImage) -> Result<()> {
        let removed = self
            .client()
            .await?
            .remove_image(&image.to_string(), None::<RemoveImageOptions>, None)
            .await;
        self.allowing(&[404], removed).map(drop)
    }

    /// The engine is slow to describe itself, so it is asked again only while the answer is a refusal.
    pub(super) async fn admit(&self, container: &Sandbox) -> Result<Arc<Survey>> {
        let (mut known, as_root) = (self.survey.lock().await, geteuid().is_root());
        if let Some(survey) = known
            .as_ref()
            .filter(|survey| survey.admit(container, as_root).is_ok())
        {
            return Ok(survey.clone());
        }
        let survey = known.insert(Arc::new(self.info().await?));
        survey.admit(container, as_root).map(|()| survey.clone())
    }

    /// For when the engine may have been given another config.
    pub(super) async fn forget_survey(&self) {
        self.survey.lock().await.take();
    }

    /// What the image declares, such as volumes.
    pub(super) async fn config_of(&self, image: &PinnedImage) -> Result<ImageConfig> {
        let found = self.allowing(
            &[404],
            self.client().await?.inspect_image(&image.to_string()).await,
        )?;
        let found = found.with_context(|| {
            format!("the engine does not have the image {image}. Pull or build it, or correct `image` and run `cordon reload`")
        })?;
        Ok(found.config.unwrap_or_default())
    }

    pub(super) fn socket(&self) -> &Path {
        &self.socket
    }

    pub(super) async fn client(&self) -> Result<&Docker> {
        let connect = async {
            let socket = self.socket.to_string_lossy();
            let docker =
                Docker::connect_with_unix(&socket, REPLY_TIME.as_secs(), API_DEFAULT_VERSION);
            let docker = docker
                .map_err(|error| self.explain(error))?
                .negotiate_version()
                .await;
            let docker = docker.map_err(|error| self.explain(error))?;
            let api = docker.client_version();
            ensure!(
                (api.major_version, api.minor_version) >= OLDEST_API,
                "the engine at {socket} speaks API {api}, which is too old. Install Docker 20.10 or later"
            );
            Ok(docker)
        };
        self.client.get_or_try_init(|| connect).await
    }

    /// `None` for the statuses that mean that there was nothing to do.
    pub(super) fn allowing<T>(
        &self,
        statuses: &[u16],
        result: Result<T, Error>,
    ) -> Result<Option<T>> {
        match result {
            Err(Error::DockerResponseServerError { status_code, .. })
                if statuses.contains(&status_code) =>
            {
                Ok(None)
            }
            // Podman calls it an error of its own when the container goes during the request.
            Err(Error::DockerResponseServerError { message, .. })
                if statuses.contains(&404) && GONE.iter().any(|cause| message.ends_with(cause)) =>
            {
                Ok(None)
            }
            other => other.map(Some).map_err(|error| self.explain(error)),
        }
    }

    pub(super) fn explain(&self, error: Error) -> anyhow::Error {
        if let Error::DockerResponseServerError { message, .. } = error {
            return anyhow!("the engine refused: {message}. Check the config's [sandbox]");
        }
        let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
        self.unreachable(cause.unwrap_or(&error))
    }

    pub(super) fn unreachable(&self, cause: impl Display) -> anyhow::Error {
        anyhow!(
            "cannot reach a container engine at {}: {cause}. Start Docker or Podman's service, and let the daemon's user use its socket",
            self.socket.display()
        )
    }
}
