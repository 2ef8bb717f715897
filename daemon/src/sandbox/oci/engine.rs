//! The connection to Docker or Podman, and the messages for its errors.

use std::{
    error::Error as _,
    fmt::Display,
    iter::successors,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use bollard::{
    API_DEFAULT_VERSION, Docker, errors::Error, query_parameters::RemoveContainerOptions,
};
use tokio::sync::OnceCell;

/// How long the engine may take to start a reply. A stream may go on for longer.
pub(super) const REPLY_TIME: Duration = Duration::from_secs(60);
/// The HTTP status for a name that is not valid.
pub(super) const BAD_REQUEST: u16 = 400;
/// The HTTP status for a container, network or image that does not exist.
pub(super) const NOT_FOUND: u16 = 404;
/// The HTTP status for a container that is not running, or an image that is in use.
pub(super) const CONFLICT: u16 = 409;

const OLDEST_API: (usize, usize) = (1, 41);
/// How Podman's message ends when a container goes during a request. Its status is then 500.
const GONE: [&str; 2] = ["no such container", "container has already been removed"];

/// A container engine that speaks the Docker API on a Unix socket.
pub struct Engine {
    socket: PathBuf,
    client: OnceCell<Docker>,
}

impl Engine {
    /// Names the engine at `socket`. It is not contacted until it is first used.
    pub fn at(socket: PathBuf) -> Self {
        Self {
            socket,
            client: OnceCell::new(),
        }
    }

    /// Returns an error if the engine cannot be reached, or is too old.
    pub async fn check(&self) -> Result<()> {
        self.client().await?;
        Ok(())
    }

    /// Returns the path of the socket, for the requests that bollard cannot make.
    pub(super) fn socket(&self) -> &Path {
        &self.socket
    }

    /// Returns the client. The first call that succeeds agrees on a version of the API.
    pub(super) async fn client(&self) -> Result<&Docker> {
        self.client.get_or_try_init(|| self.connect()).await
    }

    async fn connect(&self) -> Result<Docker> {
        let socket = self.socket.to_string_lossy();
        let docker = Docker::connect_with_unix(&socket, REPLY_TIME.as_secs(), API_DEFAULT_VERSION)
            .map_err(|error| self.explain(error))?
            .negotiate_version()
            .await
            .map_err(|error| self.explain(error))?;

        let api = docker.client_version();
        ensure!(
            (api.major_version, api.minor_version) >= OLDEST_API,
            "the engine at {socket} speaks API {api}, which is too old. Install Docker 20.10 or \
             later"
        );
        Ok(docker)
    }

    /// Removes a container and its volumes, even if it runs. Returns false if there was none.
    pub(in crate::sandbox) async fn remove_container(&self, name: &str) -> Result<bool> {
        let options = RemoveContainerOptions {
            force: true,
            v: true,
            link: false,
        };
        let docker = self.client().await?;
        let removed = docker.remove_container(name, Some(options)).await;
        Ok(self.allowing(&[NOT_FOUND], removed)?.is_some())
    }

    /// Returns the engine's reply, or `None` if the engine refused with one of `statuses`.
    ///
    /// Any other error gets a message for the operator.
    pub(super) fn allowing<T>(
        &self,
        statuses: &[u16],
        reply: Result<T, Error>,
    ) -> Result<Option<T>> {
        if let Err(Error::DockerResponseServerError {
            status_code,
            message,
        }) = &reply
        {
            let is_gone = GONE.iter().any(|cause| message.ends_with(cause));
            if statuses.contains(status_code) || (is_gone && statuses.contains(&NOT_FOUND)) {
                return Ok(None);
            }
        }
        reply.map(Some).map_err(|error| self.explain(error))
    }

    /// Turns an error of the client into a message for the operator.
    pub(super) fn explain(&self, error: Error) -> anyhow::Error {
        if let Error::DockerResponseServerError { message, .. } = error {
            return anyhow!("the engine refused: {message}. Check the config's [sandbox]");
        }
        let root_cause = successors(error.source(), |cause| (*cause).source()).last();
        self.unreachable(root_cause.unwrap_or(&error))
    }

    /// Returns the error for an engine that does not answer.
    pub(super) fn unreachable(&self, cause: impl Display) -> anyhow::Error {
        anyhow!(
            "cannot reach a container engine at {}: {cause}. Start Docker or Podman's service, \
             and let the daemon's user use its socket",
            self.socket.display()
        )
    }
}
