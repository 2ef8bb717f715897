//! The executor for containers. A step has one for its worker, and one for each service.

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use async_trait::async_trait;
use bollard::{models::NetworkCreateRequest, query_parameters::ListNetworksOptions};
use cordon_helper::terminal::TERMINAL_SOCKET;
use futures_util::{FutureExt, future::join_all};
use rustix::process::{getegid, geteuid};
use tokio::{fs, sync::Mutex};

use super::{
    confined_host::HostFacts,
    container::Slot,
    engine::{Engine, NOT_FOUND},
    engine_info::EngineInfo,
    known_images::{KnownImages, ReaderOfAStep},
    relay::Relay,
    service_container::{ServiceContainer, command_of},
    worker_container::{WorkerContainer, volumes_to_cover},
};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Confinement, Network, Sandbox, Service, ServiceName, StepSpec},
    },
    os::files::{Owner, blocking, names_in, remove_tree},
    sandbox::{
        ending::Exit,
        executor::{Capabilities, Dead, Executor, Resource},
        installation::Installation,
        link::Link,
        terminal::{Keyboard, Screen, terminal_on},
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
/// The directory, within a step's own, that has a directory for each service.
const SERVICES: &str = "services";
/// The file in a step's directory that says that its services are reached through the daemon.
const RELAYED: &str = "relayed";

/// Runs each step in a container of its own, on one engine. A volume is a set of bind mounts.
pub struct Oci {
    installation: Installation,
    engine: Engine,
    /// What the engine last said about itself. The engine is slow to say it.
    info: Mutex<Option<Arc<EngineInfo>>>,
    images: KnownImages,
}

impl Oci {
    /// Makes the executor for the engine at `socket`. The engine need not be running yet.
    pub fn new(installation: Installation, socket: PathBuf) -> Self {
        Self {
            installation,
            engine: Engine::at(socket),
            info: Mutex::default(),
            images: KnownImages::default(),
        }
    }

    /// Returns the place of the step's worker. Its name is also the name of the step's network.
    fn worker(&self, step: StepId) -> Slot {
        Slot {
            name: format!("cordon-{}-{step}", self.installation.id),
            directory: self.installation.step_dir(NAME, step),
        }
    }

    fn service(&self, step: StepId, service: &ServiceName) -> Slot {
        let worker = self.worker(step);
        Slot {
            name: format!("{}-service-{service}", worker.name),
            directory: worker.directory.join(SERVICES).join(service.to_string()),
        }
    }

    /// Returns the places of the step's services. Each has its directory before its container.
    fn services(&self, step: StepId) -> Result<Vec<Slot>> {
        let names = names_in(&self.worker(step).directory.join(SERVICES))?;
        Ok(names.iter().map(|name| self.service(step, name)).collect())
    }

    fn reader<'a>(&'a self, step: StepId, info: &'a EngineInfo) -> ReaderOfAStep<'a> {
        ReaderOfAStep {
            engine: &self.engine,
            info,
            name: format!("{}-reader", self.worker(step).name),
            labels: self.labels(step),
        }
    }

    fn labels(&self, step: StepId) -> HashMap<String, String> {
        HashMap::from([
            (INSTALLATION_LABEL.into(), self.installation.id.clone()),
            (STEP_LABEL.into(), step.to_string()),
        ])
    }

    fn user(&self) -> Owner {
        self.capabilities().file_owner.unwrap_or(Owner {
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
        })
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

    async fn create_bridge(&self, step: StepId) -> Result<()> {
        let docker = self.engine.client().await?;
        let name = self.worker(step).name;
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

    /// Starts the worker's container, and then the containers of the services, which join it.
    async fn start_containers(
        &self,
        step: StepId,
        spec: &StepSpec,
        volume: &Volume,
        model_token: Option<&str>,
    ) -> Result<()> {
        let sandbox = spec.confinement.sandbox().context("not a container")?;
        let image = self.engine.config_of(&sandbox.image).await?;
        let info = self.info_if_suitable(sandbox).await?;
        let accounts = self
            .images
            .accounts(&sandbox.image, self.reader(step, &info));

        let slot = self.worker(step);
        let worker = WorkerContainer {
            slot: &slot,
            labels: self.labels(step),
            spec,
            sandbox,
            dirs: &volume.dirs,
            model_token,
            user: self.user(),
            image: &image,
            image_accounts: &*accounts.await?,
            helper: &self.installation.helper,
        };
        let worker = worker.container()?;
        if sandbox.reach.network == Network::Unrestricted {
            self.create_bridge(step).await?;
        }
        let image_environment = image.env.as_deref().unwrap_or_default();
        let id = self.engine.run(&worker, &info, image_environment).await?;

        let shares_with = (!info.uses_gvisor(sandbox)).then_some(id.as_str());
        if shares_with.is_none() && !sandbox.services.is_empty() {
            fs::write(slot.directory.join(RELAYED), "").await?;
        }
        let starts = sandbox.services.iter().map(|service| {
            let start = self.start_service(step, sandbox, service, shares_with, &info);
            start.map(|started| started.with_context(|| about(service)))
        });
        // One failure must not cut the other starts short, or the sweep could miss their containers.
        join_all(starts).await.into_iter().collect()
    }

    async fn start_service(
        &self,
        step: StepId,
        sandbox: &Sandbox,
        service: &Service,
        shares_with: Option<&str>,
        info: &EngineInfo,
    ) -> Result<()> {
        let image = self
            .images
            .of_service(service, &self.installation, self.reader(step, info))
            .await?;
        let request = ServiceContainer {
            slot: &self.service(step, &service.name),
            labels: self.labels(step),
            sandbox,
            service,
            image: &image,
            user_of_the_worker: self.user(),
            shares_with,
            helper: &self.installation.helper,
        };

        let image_environment = image.config.env.as_deref().unwrap_or_default();
        let container = request.container()?;
        self.engine.run(&container, info, image_environment).await?;
        Ok(())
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
        volumes_to_cover(&self.engine.config_of(&sandbox.image).await?)?;
        self.info_if_suitable(sandbox).await?;

        for service in &sandbox.services {
            let image = self.engine.config_of(&service.image).await;
            let command = image.and_then(|image| command_of(service, &image));
            command.with_context(|| about(service))?;
        }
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
        let started = self.start_containers(step, spec, volume, model_token).await;
        if started.is_err() {
            // The engine may have been given another config.
            *self.info.lock().await = None;
        }
        started
    }

    async fn upload(&self, _: &Volume) -> Result<()> {
        Ok(())
    }

    async fn connect_to_service(
        &self,
        step: StepId,
        service: &ServiceName,
        cursor: u64,
        time: Duration,
    ) -> Result<Link> {
        Ok(self.service(step, service).sockets().link(cursor, time))
    }

    async fn wait_for_service(&self, step: StepId, service: &ServiceName) -> Result<Exit> {
        self.engine.wait(&self.service(step, service).name).await
    }

    async fn connect(&self, step: StepId, cursor: u64, time: Duration) -> Result<Link> {
        let worker = self.worker(step);
        let mut link = worker.sockets().link(cursor, time);

        if worker.directory.join(RELAYED).exists() {
            let services: Vec<_> = self.services(step)?.iter().map(Slot::sockets).collect();
            let relay = Relay::open(&worker.sockets(), &services).await?;
            link.relay = relay.serve().boxed();
        }
        Ok(link)
    }

    async fn open_terminal(&self, step: StepId) -> Result<(Screen, Keyboard)> {
        // The helper calls before the shell exists, and no later call is taken.
        let listener = self.worker(step).sockets().listen(TERMINAL_SOCKET)?;
        let (helper, _) = listener.accept().await?;
        Ok(terminal_on(Box::new(helper)))
    }

    async fn wait(&self, step: StepId) -> Result<(Exit, Dead)> {
        Ok((self.engine.wait(&self.worker(step).name).await?, Dead(())))
    }

    async fn kill(&self, step: StepId) -> Result<Dead> {
        let mut slots = vec![self.worker(step)];
        slots.extend(self.services(step)?);

        // One failure must not cut the other kills short.
        let kills = slots.iter().map(|slot| self.engine.kill(&slot.name));
        join_all(kills).await.into_iter().collect::<Result<()>>()?;
        Ok(Dead(()))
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

    async fn list(&self) -> Result<Vec<Resource>> {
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

        let step_of = |labels: &HashMap<String, String>| labels.get(STEP_LABEL)?.parse().ok();
        let steps: HashSet<StepId> = labels.iter().filter_map(step_of).collect();
        Ok(steps.into_iter().map(Resource::Step).collect())
    }
}

/// Returns the words that go before an error about a service.
fn about(service: &Service) -> String {
    format!("the service `{}`", service.name)
}
