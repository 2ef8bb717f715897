//! Names, finds and removes the containers that one executor has on one engine.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
};

use anyhow::{Context, Result};
use bollard::query_parameters::ListNetworksOptions;
use cordon_helper::terminal::TERMINAL_SOCKET;
use futures_util::future::join_all;
use rustix::process::{getegid, geteuid};
use tokio::sync::Mutex;

use super::{
    confined_host::HostFacts,
    container::Slot,
    engine::{Engine, NOT_FOUND},
    engine_info::EngineInfo,
    known_images::{KnownImages, ReaderOfAStep},
    service_container::command_of,
    worker_container::volumes_to_cover,
};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Sandbox, Service, ServiceName},
    },
    os::files::{Owner, blocking, names_in, remove_tree},
    sandbox::{
        executor::Resource,
        installation::Installation,
        terminal::{Keyboard, Screen, terminal_on},
    },
};

const INSTALLATION_LABEL: &str = "cordon.installation";
/// The worker's user under a daemon that is root. No distribution gives this id to anybody.
const NON_ROOT: Owner = Owner {
    uid: 65532,
    gid: 65532,
};
/// The directory, within a step's own, that has a directory for each service.
const SERVICES: &str = "services";

/// One executor's use of one engine.
pub struct Containers {
    pub installation: Installation,
    pub engine: Engine,
    pub images: KnownImages,
    /// The name of the executor's directory.
    name: &'static str,
    /// The label that names a container's step. Each executor has its own, and sees only those.
    step_label: &'static str,
    /// What the engine last said about itself. The engine is slow to say it.
    info: Mutex<Option<Arc<EngineInfo>>>,
}

impl Containers {
    /// Names the engine at `socket`, which need not be running yet.
    pub fn new(
        installation: Installation,
        socket: PathBuf,
        name: &'static str,
        step_label: &'static str,
    ) -> Self {
        Self {
            installation,
            engine: Engine::at(socket),
            images: KnownImages::default(),
            name,
            step_label,
            info: Mutex::default(),
        }
    }

    /// Returns the user who must own the worker's files, if that is not the daemon's user.
    ///
    /// An ordinary user could not remove what another user wrote. So the workers of such a daemon
    /// run as the daemon's own user.
    pub fn file_owner() -> Option<Owner> {
        geteuid().is_root().then_some(NON_ROOT)
    }

    /// Returns the place of the step's worker. Its name is also the name of the step's network.
    pub fn worker(&self, step: StepId) -> Slot {
        Slot {
            name: format!("cordon-{}-{step}", self.installation.id),
            directory: self.installation.step_dir(self.name, step),
        }
    }

    /// Returns the place of one of the step's services.
    pub fn service(&self, step: StepId, service: &ServiceName) -> Slot {
        let worker = self.worker(step);
        Slot {
            name: format!("{}-service-{service}", worker.name),
            directory: worker.directory.join(SERVICES).join(service.to_string()),
        }
    }

    /// Returns the places of the step's services. Each has its directory before its container.
    pub fn services(&self, step: StepId) -> Result<Vec<Slot>> {
        let names = names_in(&self.worker(step).directory.join(SERVICES))?;
        Ok(names.iter().map(|name| self.service(step, name)).collect())
    }

    /// Names the container in which the step reads an image.
    pub fn reader<'a>(&'a self, step: StepId, info: &'a EngineInfo) -> ReaderOfAStep<'a> {
        ReaderOfAStep {
            engine: &self.engine,
            info,
            name: format!("{}-reader", self.worker(step).name),
            labels: self.labels(step),
        }
    }

    /// Returns the labels of all that is made for the step.
    pub fn labels(&self, step: StepId) -> HashMap<String, String> {
        HashMap::from([
            (INSTALLATION_LABEL.into(), self.installation.id.clone()),
            (self.step_label.into(), step.to_string()),
        ])
    }

    /// Returns the worker's user.
    pub fn user(&self) -> Owner {
        Self::file_owner().unwrap_or(Owner {
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
        })
    }

    /// Returns the engine's description of itself, if the engine can run such a sandbox.
    pub async fn info_if_suitable(&self, sandbox: &Sandbox) -> Result<Arc<EngineInfo>> {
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

    /// Has the engine asked again. After a failed start, it may have been given another config.
    pub async fn forget_the_engines_info(&self) {
        *self.info.lock().await = None;
    }

    /// Returns an error if the engine lacks an image of the sandbox, or cannot run the sandbox.
    pub async fn check(&self, sandbox: &Sandbox) -> Result<()> {
        volumes_to_cover(&self.engine.config_of(&sandbox.image).await?)?;
        self.info_if_suitable(sandbox).await?;

        for service in &sandbox.services {
            let image = self.engine.config_of(&service.image).await;
            let command = image.and_then(|image| command_of(service, &image));
            command.with_context(|| about(service))?;
        }
        Ok(())
    }

    /// Returns the two directions of a step that is a shell.
    pub async fn open_terminal(&self, step: StepId) -> Result<(Screen, Keyboard)> {
        // The helper calls before the shell exists, and no later call is taken.
        let listener = self.worker(step).sockets().listen(TERMINAL_SOCKET)?;
        let (helper, _) = listener.accept().await?;
        Ok(terminal_on(Box::new(helper)))
    }

    /// Removes the containers, the network and the directory of a step.
    pub async fn remove(&self, step: StepId) -> Result<()> {
        let docker = self.engine.client().await?;
        let Slot { name, directory } = self.worker(step);

        // Podman keeps a container for as long as another has its network, so the worker's is last.
        let labels = self.labels(step).into_iter();
        let labels: Vec<_> = labels
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let mut others = self.engine.containers_with(&labels).await?;
        others.retain(|container| !container.is_named(&name));

        let removals = others.iter().map(|it| self.engine.remove_container(&it.id));
        for removed in join_all(removals).await {
            removed?;
        }
        self.engine.remove_container(&name).await?;

        let network_removed = docker.remove_network(&name).await;
        self.engine.allowing(&[NOT_FOUND], network_removed)?;
        Ok(blocking(move || remove_tree(&directory)).await?)
    }

    /// Returns each step that has a container or a network.
    pub async fn list(&self) -> Result<Vec<Resource>> {
        let docker = self.engine.client().await?;
        let ours = [format!("{INSTALLATION_LABEL}={}", self.installation.id)];
        let filters = Some(HashMap::from([("label".into(), ours.to_vec())]));
        let (containers, networks) = tokio::join!(
            self.engine.containers_with(&ours),
            docker.list_networks(Some(ListNetworksOptions { filters }))
        );

        // A step may have only its network left.
        let networks = networks.map_err(|error| self.engine.explain(error))?;
        let mut labels: Vec<_> = containers?.into_iter().filter_map(|it| it.labels).collect();
        labels.extend(networks.into_iter().filter_map(|network| network.labels));

        let step_of = |labels: &HashMap<String, String>| labels.get(self.step_label)?.parse().ok();
        let steps: HashSet<StepId> = labels.iter().filter_map(step_of).collect();
        Ok(steps.into_iter().map(Resource::Step).collect())
    }
}

/// Returns the words that go before an error about a service.
pub fn about(service: &Service) -> String {
    format!("the service `{}`", service.name)
}
