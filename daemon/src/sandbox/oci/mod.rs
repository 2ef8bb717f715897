//! Runs the worker in a container, through the Docker API.

mod build;
mod container;
mod engine;
mod podman;
mod query;
mod survey;

use std::{
    collections::HashMap,
    fs::{
        Permissions, {self},
    },
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use bollard::{
    errors::Error,
    models::{ContainerCreateBody, ContainerInspectResponse, NetworkCreateRequest},
    query_parameters::{CreateContainerOptions, ListNetworksOptions, RemoveContainerOptions},
};
use container::Blueprint;
pub use engine::Engine;
use futures_util::StreamExt;
use rustix::process::{getegid, geteuid};
use survey::{GVISOR_ARGUMENTS, Survey};
use tokio::net::UnixListener;

use super::{Attachment, Executor, Exit, Inputs, Installation, helper::listen, wire};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Confinement, Network, StepSpec},
    },
    os::files::{Owner, blocking, remove_tree},
};

const NAME: &str = "oci";
const INSTALLATION_LABEL: &str = "cordon.installation";
const STEP_LABEL: &str = "cordon.step";
/// The worker's user under a root daemon. Distributions give this id to nobody.
const NON_ROOT: Owner = Owner {
    uid: 65532,
    gid: 65532,
};
/// A helper that has started calls within milliseconds, if it can call at all.
const CALL_TIME: Duration = Duration::from_secs(15);
const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

pub struct Oci {
    site: Installation,
    engine: Engine,
}

impl Oci {
    pub(super) fn new(site: Installation, engine: Engine) -> Self {
        Self { site, engine }
    }

    /// Of the container, and of its network if it has one.
    fn name(&self, step: StepId) -> String {
        format!("cordon-{}-{step}", self.site.installation)
    }

    /// The directory of the sockets for the log and the gateway.
    fn link(&self, step: StepId) -> PathBuf {
        self.site.step_dir(NAME, step).join("link")
    }

    fn labels(&self, step: StepId) -> HashMap<String, String> {
        [
            (INSTALLATION_LABEL.into(), self.site.installation.clone()),
            (STEP_LABEL.into(), step.to_string()),
        ]
        .into()
    }

    async fn create_bridge(&self, step: StepId) -> Result<()> {
        let docker = self.engine.client().await?;
        let name = self.name(step);
        if self
            .engine
            .allowing(&[NOT_FOUND], docker.inspect_network(&name, None).await)?
            .is_none()
        {
            let (driver, labels) = (Some("bridge".into()), Some(self.labels(step)));
            let created = docker.create_network(NetworkCreateRequest {
                name,
                driver,
                labels,
                ..Default::default()
            });
            self.engine.allowing(&[], created.await)?;
        }
        Ok(())
    }

    /// Creates the container, and refuses it unless it is the one that was asked for.
    async fn create(
        &self,
        name: &str,
        mut wanted: ContainerCreateBody,
        survey: &Survey,
        image_environment: &[String],
    ) -> Result<ContainerInspectResponse> {
        if survey.is_podman() {
            podman::translate_request(&mut wanted, survey.is_rootless());
        }
        let options = CreateContainerOptions {
            name: Some(name.into()),
            ..Default::default()
        };
        let made = self
            .engine
            .client()
            .await?
            .create_container(Some(options), wanted.clone())
            .await;
        // Engines differ in how they say that an earlier call made it, so what counts is that it is there.
        let Some(mut created) = self.engine.inspect(name).await? else {
            return Err(made.map_or_else(
                |error| self.engine.explain(error),
                |_| anyhow!("the engine lost the container"),
            ));
        };
        if survey.is_podman() {
            podman::translate_reply(&mut created, &self.engine.inspect_natively(name).await?);
            podman::check_environment(&wanted, image_environment, &created)?;
        }
        let dropped = container::differences(&wanted, &created);
        if !dropped.is_empty() {
            bail!(
                "the engine did not apply: {}. Use an engine that can, such as rootful Docker",
                dropped.join(", ")
            );
        }
        Ok(created)
    }

    /// Starts the container, and sees that its helper can reach the daemon, since a run would otherwise hang.
    async fn launch(&self, step: StepId, created: ContainerInspectResponse) -> Result<()> {
        let started = self
            .engine
            .client()
            .await?
            .start_container(&self.name(step), None)
            .await;
        self.engine.allowing(&[], started)?;
        // Without SELinux, runc cannot keep the helper from its socket. A helper that was released does not call.
        let runc = created
            .host_config
            .as_ref()
            .is_some_and(|host| host.runtime.as_deref() == Some("runc"));
        let selinux = created
            .mount_label
            .as_ref()
            .is_some_and(|label| !label.is_empty());
        if runc && !selinux || is_running(&created) {
            return Ok(());
        }
        // The helper takes a connection that closes for a daemon that is not ready, and calls again.
        let listener = listen(&self.link(step), wire::SOCKET)?;
        tokio::select! {
            called = tokio::time::timeout(CALL_TIME, listener.accept()) => {
                called.context("the sandbox cannot connect to the daemon's socket. Let the runtime, and SELinux \
                    if it is on, pass Unix sockets in the state directory")??;
                Ok(())
            }
            exit = self.collect(step) => match exit? {
                Exit::Status(status) => bail!("the sandbox ended with status {status} before its worker began. Check the runtime's log"),
                Exit::OutOfMemory => bail!("the sandbox ran out of memory before its worker began. Raise `memory`"),
                Exit::Vanished => bail!("the sandbox disappeared before its worker began"),
            },
        }
    }
}

fn is_running(container: &ContainerInspectResponse) -> bool {
    container
        .state
        .as_ref()
        .is_some_and(|state| state.running == Some(true))
}

#[async_trait]
impl Executor for Oci {
    async fn check(&self, confinement: &Confinement) -> Result<()> {
        let Confinement::Isolated(container) = confinement else {
            bail!("not a container")
        };
        let image = self.engine.config_of(&container.image).await?;
        container::volumes_to_cover(image.volumes.unwrap_or_default())?;
        self.engine.admit(container).await.map(drop)
    }

    fn owner(&self) -> Option<Owner> {
        geteuid().is_root().then_some(NON_ROOT)
    }

    async fn start(&self, step: StepId, spec: &StepSpec, inputs: &Inputs) -> Result<()> {
        let Confinement::Isolated(container) = &spec.confinement else {
            bail!("not a container")
        };
        let image = self.engine.config_of(&container.image).await?;
        let volumes = container::volumes_to_cover(image.volumes.unwrap_or_default())?;
        let survey = self.engine.admit(container).await?;
        let (link, hosts) = (
            self.link(step),
            self.site.step_dir(NAME, step).join("hosts"),
        );
        fs::create_dir_all(&link)?;
        fs::set_permissions(&link, Permissions::from_mode(0o755))?;
        fs::write(&hosts, "127.0.0.1 localhost cordon\n::1 localhost\n")?;
        fs::set_permissions(&hosts, Permissions::from_mode(0o644))?;
        if container.reach.network == Network::Unrestricted {
            self.create_bridge(step).await?;
        }

        let name = self.name(step);
        // An ordinary user could not remove what another user wrote, so its workers run as itself.
        let user = self.owner().unwrap_or(Owner {
            uid: geteuid().as_raw(),
            gid: getegid().as_raw(),
        });
        let (helper, labels) = (&self.site.helper, self.labels(step));
        let wanted = Blueprint {
            name: &name,
            labels,
            spec,
            container,
            inputs,
            user,
            helper,
            link,
            hosts,
            volumes,
        }
        .body();
        let started = async {
            let created = self
                .create(&name, wanted, &survey, &image.env.unwrap_or_default())
                .await?;
            self.launch(step, created)
                .await
                .map_err(|error| match survey.uses_gvisor(container) {
                    true => anyhow!("{error}. {GVISOR_ARGUMENTS}"),
                    false => error,
                })
        };
        let started = started.await;
        if started.is_err() {
            self.engine.forget_survey().await;
        }
        started
    }

    async fn attach(&self, step: StepId, cursor: u64, time: Duration) -> Result<Attachment> {
        Ok(Attachment::accept(&self.link(step), cursor, time).await?)
    }

    fn gateway(&self, step: StepId) -> io::Result<UnixListener> {
        listen(&self.link(step), wire::GATEWAY_SOCKET)
    }

    async fn collect(&self, step: StepId) -> Result<Exit> {
        let (docker, name) = (self.engine.client().await?, self.name(step));
        loop {
            // The reply only says when to look. An exit status other than 0 arrives as an error.
            let waited = docker.wait_container(&name, None).next().await;
            let found = self.engine.inspect(&name).await?;
            let Some(state) = found.and_then(|container| container.state) else {
                return Ok(Exit::Vanished);
            };
            match (state.running, state.exit_code, waited) {
                (Some(false), Some(code), _) if code != 0 && state.oom_killed == Some(true) => {
                    return Ok(Exit::OutOfMemory);
                }
                (Some(false), Some(code), _) => return Ok(Exit::Status(code as i32)),
                (_, _, Some(Err(Error::RequestTimeoutError))) => {}
                _ => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn kill(&self, step: StepId) -> Result<()> {
        let killed = self
            .engine
            .client()
            .await?
            .kill_container(&self.name(step), None)
            .await;
        // Podman has no status of its own for a container that is dead already.
        if let Err(error) = self.engine.allowing(&[NOT_FOUND, CONFLICT], killed)
            && self
                .engine
                .inspect(&self.name(step))
                .await?
                .is_some_and(|found| is_running(&found))
        {
            return Err(error);
        }
        self.collect(step).await.map(drop)
    }

    async fn remove(&self, step: StepId) -> Result<()> {
        let (docker, name) = (self.engine.client().await?, self.name(step));
        let options = RemoveContainerOptions {
            force: true,
            v: true,
            link: false,
        };
        self.engine.allowing(
            &[NOT_FOUND],
            docker.remove_container(&name, Some(options)).await,
        )?;
        self.engine
            .allowing(&[NOT_FOUND], docker.remove_network(&name).await)?;
        let directory = self.site.step_dir(NAME, step);
        Ok(blocking(move || remove_tree(&directory)).await?)
    }

    async fn list(&self) -> Result<Vec<StepId>> {
        let docker = self.engine.client().await?;
        let ours = format!("{INSTALLATION_LABEL}={}", self.site.installation);
        let filters = Some(HashMap::from([("label".into(), vec![ours.clone()])]));
        let (containers, networks) = tokio::join!(
            self.engine.labelled(&ours),
            docker.list_networks(Some(ListNetworksOptions { filters }))
        );
        let networks = networks.map_err(|error| self.engine.explain(error))?;
        let labels = containers?
            .into_iter()
            .chain(networks.into_iter().filter_map(|found| found.labels));
        Ok(labels
            .filter_map(|labels| labels.get(STEP_LABEL)?.parse().ok())
            .collect())
    }
}
