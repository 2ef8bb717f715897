//! Creates, starts, waits for and kills one container, whether it holds a worker or a service.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bollard::{
    errors::Error,
    models::{ContainerCreateBody, ContainerInspectResponse},
    query_parameters::CreateContainerOptions,
};
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};

use super::{
    container::Container,
    engine::{CONFLICT, Engine, NOT_FOUND},
    engine_info::{EngineInfo, GVISOR_ARGUMENTS},
    inspection::missing_controls,
    podman,
};
use crate::sandbox::ending::Exit;

/// A helper that has started calls within milliseconds, if it can call at all.
const CALL_TIME: Duration = Duration::from_secs(15);

impl Engine {
    /// Creates and starts a container, and returns its id. Its helper then waits for the daemon.
    ///
    /// `image_environment` has the variables that the image sets.
    pub(in crate::sandbox) async fn run(
        &self,
        container: &Container<'_>,
        info: &EngineInfo,
        image_environment: &[String],
    ) -> Result<String> {
        container.write_files().await?;
        let slot = container.slot;
        let created = self
            .create(&slot.name, container.body(), info, image_environment)
            .await?;

        match self.launch(container, &created).await {
            Ok(()) => created.id.context("the engine gave the container no id"),
            Err(error) if info.uses_gvisor(container.sandbox) => {
                Err(anyhow!("{error}. {GVISOR_ARGUMENTS}"))
            }
            Err(error) => Err(error),
        }
    }

    /// Waits until a container is dead, and says how it exited.
    pub(in crate::sandbox) async fn wait(&self, name: &str) -> Result<Exit> {
        let docker = self.client().await?;
        loop {
            // The reply only says when to look. An exit status other than 0 arrives as an error.
            let waited = docker.wait_container(name, None).next().await;
            if let Some(exit) = exit_of(self.inspect(name).await?) {
                return Ok(exit);
            }

            // A reply that came early must not be asked for again in a tight loop.
            if !matches!(waited, Some(Err(Error::RequestTimeoutError))) {
                sleep(Duration::from_millis(100)).await;
            }
        }
    }

    /// Kills a container, and returns when it is dead.
    pub(in crate::sandbox) async fn kill(&self, name: &str) -> Result<()> {
        let killed = self.client().await?.kill_container(name, None).await;

        // Podman has no status of its own for a container that is dead already.
        if let Err(error) = self.allowing(&[NOT_FOUND, CONFLICT], killed) {
            let container = self.inspect(name).await?;
            if container.as_ref().is_some_and(is_running) {
                return Err(error);
            }
        }

        self.wait(name).await?;
        Ok(())
    }

    /// Creates the container, and refuses it unless it has every control that was asked for.
    async fn create(
        &self,
        name: &str,
        mut wanted: ContainerCreateBody,
        info: &EngineInfo,
        image_environment: &[String],
    ) -> Result<ContainerInspectResponse> {
        if info.is_podman() {
            podman::translate_request(&mut wanted, info.is_rootless());
        }
        let options = CreateContainerOptions {
            name: Some(name.into()),
            ..Default::default()
        };
        let docker = self.client().await?;
        let reply = docker.create_container(Some(options), wanted.clone()).await;

        // Engines differ in how they say that an earlier call made the container. So what counts
        // is that the container is there.
        let Some(mut created) = self.inspect(name).await? else {
            self.allowing(&[], reply)?;
            bail!("the engine lost the container");
        };
        if info.is_podman() {
            podman::translate_reply(&mut created, &self.inspect_natively(name).await?);
            podman::check_environment(&wanted, image_environment, &created)?;
        }

        let missing = missing_controls(&wanted, &created);
        ensure!(
            missing.is_empty(),
            "the engine did not apply: {}. Use an engine that can, such as rootful Docker",
            missing.join(", ")
        );
        Ok(created)
    }

    /// Starts the container, and makes sure that its helper can reach the daemon.
    /// A helper that cannot would make the run hang.
    async fn launch(
        &self,
        container: &Container<'_>,
        created: &ContainerInspectResponse,
    ) -> Result<()> {
        let slot = container.slot;
        let sockets = slot.sockets();
        // A repeated start must not forget the key of a helper that is running.
        if !is_running(created) {
            sockets.expect_a_new_key()?;
        }

        let docker = self.client().await?;
        let started = docker.start_container(&slot.name, None).await;
        self.allowing(&[], started)?;

        // A helper that was running before may have been released, and then does not call.
        // In a jail, it is the guest that calls, and later.
        if always_reaches_sockets(created) || is_running(created) || container.jail.is_some() {
            return Ok(());
        }

        let exit = tokio::select! {
            called = timeout(CALL_TIME, sockets.await_a_call()) => {
                return Ok(called.context(
                    "the sandbox cannot connect to the daemon's socket. Let the runtime, and \
                     SELinux if it is on, pass Unix sockets in the state directory",
                )??);
            }
            ended = self.wait(&slot.name) => ended?,
        };
        match exit {
            Exit::Status(status) => bail!(
                "the sandbox ended with status {status} before its worker began. Check the \
                 runtime's log"
            ),
            Exit::OutOfMemory => {
                bail!("the sandbox ran out of memory before its worker began. Raise `memory`")
            }
            Exit::Vanished | Exit::Ended(_) => {
                bail!("the sandbox disappeared before its worker began")
            }
        }
    }
}

/// Returns how the container exited, or `None` while it runs.
fn exit_of(container: Option<ContainerInspectResponse>) -> Option<Exit> {
    let Some(state) = container.and_then(|container| container.state) else {
        return Some(Exit::Vanished);
    };
    if state.running != Some(false) {
        return None;
    }

    let status = state.exit_code? as i32;
    if status != 0 && state.oom_killed == Some(true) {
        Some(Exit::OutOfMemory)
    } else {
        Some(Exit::Status(status))
    }
}

fn is_running(container: &ContainerInspectResponse) -> bool {
    let state = container.state.as_ref();
    state.is_some_and(|state| state.running == Some(true))
}

/// Without SELinux, runc has no way to keep the helper from a socket in a bind mount.
fn always_reaches_sockets(container: &ContainerInspectResponse) -> bool {
    let host = container.host_config.as_ref();
    let uses_runc = host.is_some_and(|host| host.runtime.as_deref() == Some("runc"));
    let has_selinux = container
        .mount_label
        .as_ref()
        .is_some_and(|label| !label.is_empty());
    uses_runc && !has_selinux
}
