//! The executor for containers. A step has one for its worker, and one for each service.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use async_trait::async_trait;
use bollard::models::NetworkCreateRequest;
use futures_util::{FutureExt, future::join_all};
use tokio::fs;

use super::{
    container::Slot,
    containers::{Containers, about},
    engine::NOT_FOUND,
    engine_info::EngineInfo,
    relay::Relay,
    service_container::ServiceContainer,
    worker_container::WorkerContainer,
};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Confinement, Network, Sandbox, Service, ServiceName, StepSpec},
    },
    sandbox::{
        ending::Exit,
        executor::{Capabilities, Dead, Executor, Resource},
        installation::Installation,
        link::Link,
        terminal::{Keyboard, Screen},
        volume::Volume,
    },
};

/// The file in a step's directory that says that its services are reached through the daemon.
const RELAYED: &str = "relayed";

/// Runs each step in a container of its own, on one engine. A volume is a set of bind mounts.
pub struct Oci {
    containers: Containers,
}

impl Oci {
    /// Makes the executor for the engine at `socket`. The engine need not be running yet.
    pub fn new(installation: Installation, socket: PathBuf) -> Self {
        Self {
            containers: Containers::new(installation, socket, "oci", "cordon.step"),
        }
    }

    async fn create_bridge(&self, step: StepId) -> Result<()> {
        let docker = self.containers.engine.client().await?;
        let name = self.containers.worker(step).name;
        let found = docker.inspect_network(&name, None).await;
        if self
            .containers
            .engine
            .allowing(&[NOT_FOUND], found)?
            .is_some()
        {
            return Ok(());
        }

        let request = NetworkCreateRequest {
            name,
            driver: Some("bridge".into()),
            labels: Some(self.containers.labels(step)),
            ..Default::default()
        };
        self.containers
            .engine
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
        let image = self.containers.engine.config_of(&sandbox.image).await?;
        let info = self.containers.info_if_suitable(sandbox).await?;
        let accounts = self
            .containers
            .images
            .accounts(&sandbox.image, self.containers.reader(step, &info));

        let slot = self.containers.worker(step);
        let worker = WorkerContainer {
            slot: &slot,
            labels: self.containers.labels(step),
            spec,
            sandbox,
            dirs: &volume.dirs,
            model_token,
            user: self.containers.user(),
            image: &image,
            image_accounts: &*accounts.await?,
            helper: &self.containers.installation.helper,
        };
        let worker = worker.container()?;
        if sandbox.reach.network == Network::Unrestricted {
            self.create_bridge(step).await?;
        }
        let image_environment = image.env.as_deref().unwrap_or_default();
        let id = self
            .containers
            .engine
            .run(&worker, &info, image_environment)
            .await?;

        let shares_with = (!info.uses_gvisor(sandbox)).then_some(id.as_str());
        if shares_with.is_none() && !sandbox.services.is_empty() {
            fs::write(slot.directory.join(RELAYED), "").await?;
        }
        let starts = sandbox.services.iter().map(|service| {
            let start = self.start_service(step, sandbox, service, shares_with, &info);
            start.map(|started| started.with_context(|| about(service)))
        });
        // One failure must not cut the other starts short, or the sweep could miss their
        // containers.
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
            .containers
            .images
            .of_service(
                service,
                &self.containers.installation,
                self.containers.reader(step, info),
            )
            .await?;
        let request = ServiceContainer {
            slot: &self.containers.service(step, &service.name),
            labels: self.containers.labels(step),
            sandbox,
            service,
            image: &image,
            user_of_the_worker: self.containers.user(),
            shares_with,
            helper: &self.containers.installation.helper,
        };

        let image_environment = image.config.env.as_deref().unwrap_or_default();
        let container = request.container()?;
        self.containers
            .engine
            .run(&container, info, image_environment)
            .await?;
        Ok(())
    }
}

#[async_trait]
impl Executor for Oci {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            file_owner: Containers::file_owner(),
            adopts_steps: true,
            shares_the_disk: true,
        }
    }

    async fn check(&self, confinement: &Confinement) -> Result<()> {
        let sandbox = confinement.sandbox().context("not a container")?;
        self.containers.check(sandbox).await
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
            self.containers.forget_the_engines_info().await;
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
        Ok(self
            .containers
            .service(step, service)
            .sockets()
            .link(cursor, time))
    }

    async fn wait_for_service(&self, step: StepId, service: &ServiceName) -> Result<Exit> {
        self.containers
            .engine
            .wait(&self.containers.service(step, service).name)
            .await
    }

    async fn connect(&self, step: StepId, cursor: u64, time: Duration) -> Result<Link> {
        let worker = self.containers.worker(step);
        let mut link = worker.sockets().link(cursor, time);

        if worker.directory.join(RELAYED).exists() {
            let services: Vec<_> = self
                .containers
                .services(step)?
                .iter()
                .map(Slot::sockets)
                .collect();
            let relay = Relay::open(&worker.sockets(), &services).await?;
            let explain = |error| anyhow::Error::new(error).context("cannot reach the services");
            link.backend = relay.serve().map(explain).boxed();
        }
        Ok(link)
    }

    async fn open_terminal(&self, step: StepId) -> Result<(Screen, Keyboard)> {
        self.containers.open_terminal(step).await
    }

    async fn wait(&self, step: StepId) -> Result<(Exit, Dead)> {
        Ok((
            self.containers
                .engine
                .wait(&self.containers.worker(step).name)
                .await?,
            Dead(()),
        ))
    }

    async fn kill(&self, step: StepId) -> Result<Dead> {
        let mut slots = vec![self.containers.worker(step)];
        slots.extend(self.containers.services(step)?);

        // One failure must not cut the other kills short.
        let kills = slots
            .iter()
            .map(|slot| self.containers.engine.kill(&slot.name));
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
        self.containers.remove(step).await
    }

    async fn list(&self) -> Result<Vec<Resource>> {
        self.containers.list().await
    }
}
