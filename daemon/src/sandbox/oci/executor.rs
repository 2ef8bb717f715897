//! The executor for containers.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use bollard::{
    errors::Error,
    models::{ContainerCreateBody, ContainerInspectResponse, NetworkCreateRequest},
    query_parameters::{CreateContainerOptions, ListNetworksOptions},
};
use futures_util::StreamExt;
use rustix::process::{getegid, geteuid};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::{
    confined_host::HostFacts,
    container::{ContainerRequest, volumes_to_cover},
    engine::{CONFLICT, Engine, NOT_FOUND},
    engine_info::{EngineInfo, GVISOR_ARGUMENTS},
    inspection::missing_controls,
    podman,
};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Confinement, Network, PinnedImage, Sandbox, StepSpec},
    },
    os::files::{Owner, blocking, remove_tree},
    sandbox::{
        accounts::Accounts,
        ending::Exit,
        executor::{Capabilities, Dead, Executor, Resource},
        helper_socket::HelperSockets,
        installation::Installation,
        link::Link,
        volume::Volume,
    },
};

const NAME: &str = "oci";
const INSTALLATION_LABEL: &str = "cordon.installation";
const STEP_LABEL: &str = "cordon.step";
/// The worker's user under a daemon that is root. No distribution gives this id to anybody.
const NON_ROOT: Owner = Owner {
    uid: 65532,
    gid: 65532,
};
/// A helper that has started calls within milliseconds, if it can call at all.
const CALL_TIME: Duration = Duration::from_secs(15);

/// Runs each step in a container of its own, on one engine. A volume is a set of bind mounts.
pub struct Oci {
    installation: Installation,
    engine: Engine,
    /// What the engine last said about itself. The engine is slow to say it.
    info: Mutex<Option<Arc<EngineInfo>>>,
    /// The accounts of each image that has been used, by its digest. They never change.
    accounts: Mutex<HashMap<String, Arc<Accounts>>>,
}

impl Oci {
    /// Makes the executor for the engine at `socket`. The engine need not be running yet.
    pub fn new(installation: Installation, socket: PathBuf) -> Self {
        Self {
            installation,
            engine: Engine::at(socket),
            info: Mutex::default(),
            accounts: Mutex::default(),
        }
    }

    /// Returns the name of the step's container, which is also the name of its network.
    fn name(&self, step: StepId) -> String {
        format!("cordon-{}-{step}", self.installation.id)
    }

    /// Returns the name of the container from which a step reads the accounts of its image.
    fn reader_name(&self, step: StepId) -> String {
        format!("{}-accounts", self.name(step))
    }

    fn labels(&self, step: StepId) -> HashMap<String, String> {
        HashMap::from([
            (INSTALLATION_LABEL.into(), self.installation.id.clone()),
            (STEP_LABEL.into(), step.to_string()),
        ])
    }

    /// The container sees only the directory of the sockets, and not the file of the key.
    fn sockets(&self, step: StepId) -> HelperSockets {
        let directory = self.installation.step_dir(NAME, step);
        HelperSockets {
            directory: directory.join("link"),
            key_file: directory.join("key"),
        }
    }

    /// Returns the accounts of an image. Only the first step that uses the image reads them.
    async fn accounts_of(&self, image: &PinnedImage, step: StepId) -> Result<Arc<Accounts>> {
        let mut known = self.accounts.lock().await;
        if let Some(accounts) = known.get(&image.to_string()) {
            return Ok(accounts.clone());
        }

        let name = self.reader_name(step);
        let reading = self.engine.accounts_of(image, &name, self.labels(step));
        let accounts = Arc::new(reading.await?);
        known.insert(image.to_string(), accounts.clone());
        Ok(accounts)
    }

    /// Returns the engine's description of itself, if the engine can run such a sandbox.
    async fn info_if_suitable(&self, sandbox: &Sandbox) -> Result<Arc<EngineInfo>> {
        let host = HostFacts::gather(self.installation.directory());
        let mut known = self.info.lock().await;
        if let Some(info) = &*known
            && info.check(sandbox, &host).is_ok()
        {
            return Ok(info.clone());
        }

        // The operator may have changed the engine since it was last asked.
        let info = known.insert(Arc::new(self.engine.info().await?));
        info.check(sandbox, &host)?;
        Ok(info.clone())
    }

    /// Writes the executor's own files that the container mounts.
    async fn write_step_files(request: &ContainerRequest<'_>) -> io::Result<()> {
        let sockets = request.sockets.clone();
        let files = request.system_files();
        blocking(move || {
            fs::create_dir_all(&sockets)?;
            fs::set_permissions(&sockets, Permissions::from_mode(0o755))?;

            for file in files {
                fs::write(&file.source, file.content)?;
                fs::set_permissions(&file.source, Permissions::from_mode(0o644))?;
            }
            Ok(())
        })
        .await
    }

    async fn create_bridge(&self, step: StepId) -> Result<()> {
        let docker = self.engine.client().await?;
        let name = self.name(step);
        let found = docker.inspect_network(&name, None).await;
        if self.engine.allowing(&[NOT_FOUND], found)?.is_some() {
            return Ok(());
        }

        let request = NetworkCreateRequest {
            name,
            driver: Some("bridge".into()),
            labels: Some(self.labels(step)),
            ..Default::default()
        };
        self.engine
            .allowing(&[], docker.create_network(request).await)?;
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
        let docker = self.engine.client().await?;
        let reply = docker.create_container(Some(options), wanted.clone()).await;

        // Engines differ in how they say that an earlier call made the container. So what counts
        // is that the container is there.
        let Some(mut created) = self.engine.inspect(name).await? else {
            self.engine.allowing(&[], reply)?;
            bail!("the engine lost the container");
        };
        if info.is_podman() {
            podman::translate_reply(&mut created, &self.engine.inspect_natively(name).await?);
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
    async fn launch(&self, step: StepId, created: &ContainerInspectResponse) -> Result<()> {
        let sockets = self.sockets(step);
        // A repeated start must not forget the key of a helper that is running.
        if !is_running(created) {
            sockets.expect_a_new_key()?;
        }

        let docker = self.engine.client().await?;
        let started = docker.start_container(&self.name(step), None).await;
        self.engine.allowing(&[], started)?;

        // A helper that was running before may have been released, and then does not call.
        if always_reaches_sockets(created) || is_running(created) {
            return Ok(());
        }

        let (exit, _) = tokio::select! {
            called = timeout(CALL_TIME, sockets.await_a_call()) => {
                return Ok(called.context(
                    "the sandbox cannot connect to the daemon's socket. Let the runtime, and \
                     SELinux if it is on, pass Unix sockets in the state directory",
                )??);
            }
            ended = self.wait(step) => ended?,
        };
        match exit {
            Exit::Status(status) => bail!(
                "the sandbox ended with status {status} before its worker began. Check the \
                 runtime's log"
            ),
            Exit::OutOfMemory => {
                bail!("the sandbox ran out of memory before its worker began. Raise `memory`")
            }
            Exit::Vanished => bail!("the sandbox disappeared before its worker began"),
        }
    }
}

#[async_trait]
impl Executor for Oci {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            // An ordinary user could not remove what another user wrote. So the workers of such a
            // daemon run as the daemon's own user.
            file_owner: geteuid().is_root().then_some(NON_ROOT),
            adopts_steps: true,
        }
    }

    async fn check(&self, confinement: &Confinement) -> Result<()> {
        let sandbox = confinement.sandbox().context("not a container")?;
        let image = self.engine.config_of(&sandbox.image).await?;
        volumes_to_cover(image.volumes.unwrap_or_default())?;
        self.info_if_suitable(sandbox).await?;
        Ok(())
    }

    async fn create_volume(&self, volume: &Volume) -> Result<()> {
        Ok(volume.dirs.create(self.capabilities().file_owner).await?)
    }

    async fn start(
        &self,
        step: StepId,
        spec: &StepSpec,
        volume: &Volume,
        model_token: Option<&str>,
    ) -> Result<()> {
        let sandbox = spec.confinement.sandbox().context("not a container")?;
        let image = self.engine.config_of(&sandbox.image).await?;
        let image_volumes = volumes_to_cover(image.volumes.unwrap_or_default())?;
        let info = self.info_if_suitable(sandbox).await?;
        let image_accounts = self.accounts_of(&sandbox.image, step).await?;

        if sandbox.reach.network == Network::Unrestricted {
            self.create_bridge(step).await?;
        }

        let name = self.name(step);
        let image_environment = image.env.unwrap_or_default();
        let daemon_user = Owner {
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
        };
        let request = ContainerRequest {
            name: &name,
            labels: self.labels(step),
            spec,
            sandbox,
            dirs: &volume.dirs,
            model_token,
            user: self.capabilities().file_owner.unwrap_or(daemon_user),
            image_accounts: &image_accounts,
            helper: &self.installation.helper,
            sockets: self.sockets(step).directory,
            step_directory: self.installation.step_dir(NAME, step),
            image_volumes,
            image_environment: &image_environment,
        };
        Self::write_step_files(&request).await?;

        let create_and_launch = async {
            let created = self
                .create(&name, request.body(), &info, &image_environment)
                .await?;
            match self.launch(step, &created).await {
                Err(error) if info.uses_gvisor(sandbox) => {
                    Err(anyhow!("{error}. {GVISOR_ARGUMENTS}"))
                }
                launched => launched,
            }
        };
        let started = create_and_launch.await;
        if started.is_err() {
            // The engine may have been given another config.
            *self.info.lock().await = None;
        }
        started
    }

    async fn upload(&self, _: &Volume) -> Result<()> {
        Ok(())
    }

    async fn connect(&self, step: StepId, cursor: u64, time: Duration) -> Result<Link> {
        Ok(self.sockets(step).link(cursor, time))
    }

    async fn wait(&self, step: StepId) -> Result<(Exit, Dead)> {
        let docker = self.engine.client().await?;
        let name = self.name(step);
        loop {
            // The reply only says when to look. An exit status other than 0 arrives as an error.
            let waited = docker.wait_container(&name, None).next().await;
            if let Some(exit) = exit_of(self.engine.inspect(&name).await?) {
                return Ok((exit, Dead(())));
            }

            // A reply that came early must not be asked for again in a tight loop.
            if !matches!(waited, Some(Err(Error::RequestTimeoutError))) {
                sleep(Duration::from_millis(100)).await;
            }
        }
    }

    async fn kill(&self, step: StepId) -> Result<Dead> {
        let docker = self.engine.client().await?;
        let name = self.name(step);
        let killed = docker.kill_container(&name, None).await;

        // Podman has no status of its own for a container that is dead already.
        if let Err(error) = self.engine.allowing(&[NOT_FOUND, CONFLICT], killed) {
            let container = self.engine.inspect(&name).await?;
            if container.as_ref().is_some_and(is_running) {
                return Err(error);
            }
        }

        let (_, dead) = self.wait(step).await?;
        Ok(dead)
    }

    async fn download(&self, _: &Volume, _: Dead) -> Result<()> {
        Ok(())
    }

    async fn remove(&self, resource: Resource) -> Result<()> {
        let step = match resource {
            Resource::Step(step) => step,
            // Bind mounts leave nothing on the engine.
            Resource::Volume(_) => return Ok(()),
        };
        let docker = self.engine.client().await?;
        let name = self.name(step);

        self.engine.remove_container(&name).await?;
        self.engine
            .remove_container(&self.reader_name(step))
            .await?;

        let network_removed = docker.remove_network(&name).await;
        self.engine.allowing(&[NOT_FOUND], network_removed)?;

        let directory = self.installation.step_dir(NAME, step);
        Ok(blocking(move || remove_tree(&directory)).await?)
    }

    async fn list(&self) -> Result<Vec<Resource>> {
        let docker = self.engine.client().await?;
        let ours = format!("{INSTALLATION_LABEL}={}", self.installation.id);
        let filters = Some(HashMap::from([("label".into(), vec![ours.clone()])]));
        let (containers, networks) = tokio::join!(
            self.engine.labels_of_containers_with(&ours),
            docker.list_networks(Some(ListNetworksOptions { filters }))
        );

        // A step may have only its network left.
        let networks = networks.map_err(|error| self.engine.explain(error))?;
        let mut labels = containers?;
        labels.extend(networks.into_iter().filter_map(|network| network.labels));

        let step_of = |labels: &HashMap<String, String>| labels.get(STEP_LABEL)?.parse().ok();
        let steps: HashSet<StepId> = labels.iter().filter_map(step_of).collect();
        Ok(steps.into_iter().map(Resource::Step).collect())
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
