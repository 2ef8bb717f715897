//! The executor for microVMs. A step's worker, services and Docker daemon share one guest.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use cordon_helper::{
    EXIT_TIMED_OUT,
    microvm::{Purpose, disk},
};
use tokio::time::sleep;

use super::{
    cache::{Starter, Turns, docker_image_ids},
    disks,
    guest::Guest,
    host_programs::HostPrograms,
    start::{NUMBER_FILE, Start},
};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Confinement, MicroVm, Sandbox, ServiceName, StepSpec},
    },
    os::files::{blocking, names_in, remove_any, remove_tree},
    sandbox::{
        ending::Exit,
        executor::{Capabilities, Dead, Executor, Resource},
        installation::Installation,
        link::Link,
        oci::containers::Containers,
        terminal::{Keyboard, Screen},
        transfer::{Full, Refused, Tenant, Upload, VolumeFiles},
        volume::{Unreadable, Volume},
    },
};

const NAME: &str = "microvm";
/// The name of the directory that has a directory for each volume.
const VOLUMES: &str = "microvm-volumes";
/// The file in a step's directory that says that its guest has its plan.
const STARTED: &str = "started";
/// The file in a step's directory that says that its guest has its files.
const FILLED: &str = "filled";
/// How often the monitor's report on a service is looked for.
const SERVICE_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Runs each step in a guest of its own. A volume is a disk, which the host never mounts.
pub struct Guests {
    containers: Containers,
    turns: Turns,
}

impl Guests {
    /// Makes the executor whose jails are on the engine at `socket`.
    pub fn new(installation: Installation, socket: PathBuf) -> Self {
        Self {
            containers: Containers::new(installation, socket, NAME, "cordon.guest"),
            turns: Turns::default(),
        }
    }

    fn guest(&self, step: StepId) -> Guest<'_> {
        Guest::of(&self.containers, step)
    }

    fn files_of(&self, volume: StepId) -> VolumeFiles {
        VolumeFiles(self.containers.installation.step_dir(VOLUMES, volume))
    }

    async fn starter<'a>(&'a self, step: StepId, sandbox: &'a Sandbox) -> Result<Starter<'a>> {
        let microvm = sandbox.backend.microvm().context("not a microVM")?;
        Ok(Starter {
            containers: &self.containers,
            turns: &self.turns,
            step,
            sandbox,
            microvm,
            host: self.host_for(sandbox, microvm.clone()).await?,
        })
    }

    async fn host_for(&self, sandbox: &Sandbox, microvm: MicroVm) -> Result<HostPrograms> {
        let host = blocking(move || HostPrograms::find(&microvm)).await?;
        let info = self.containers.info_if_suitable(sandbox).await?;
        ensure!(
            host.kvm_group.is_none() || !info.is_rootless(),
            "a rootless engine cannot give QEMU the group `kvm`. Set `engine` to a rootful one"
        );
        Ok(host)
    }

    /// Removes the data of a dead guest's Docker daemon, and returns the proof of its death.
    async fn bury(&self, step: StepId) -> Result<Dead> {
        let data = self.guest(step).slot.directory.join(disk::DOCKER);
        blocking(move || remove_any(&data)).await?;
        Ok(Dead(()))
    }
}

#[async_trait]
impl Executor for Guests {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            file_owner: Containers::file_owner(),
            adopts_steps: true,
            shares_the_disk: false,
        }
    }

    async fn check(&self, confinement: &Confinement) -> Result<()> {
        let sandbox = confinement.sandbox().context("not a microVM")?;
        let microvm = sandbox.backend.microvm().context("not a microVM")?;
        self.host_for(sandbox, microvm.clone()).await?;

        self.containers.check(sandbox).await?;
        docker_image_ids(&self.containers, &microvm.docker_images).await?;
        Ok(())
    }

    async fn create_volume(&self, volume: &Volume) -> Result<()> {
        fs::create_dir_all(self.files_of(volume.id).0)?;
        Ok(volume.dirs.create(self.capabilities().file_owner).await?)
    }

    async fn start(
        &self,
        step: StepId,
        spec: &StepSpec,
        volume: &Volume,
        model_token: Option<&str>,
    ) -> Result<()> {
        let guest = self.guest(step);
        let started = guest.slot.directory.join(STARTED);
        if started.exists() {
            return Ok(());
        }
        // A call that was cancelled may have left a guest with half a plan.
        if guest.slot.directory.exists() {
            self.containers.remove(step).await?;
        }

        let sandbox = spec.confinement.sandbox().context("not a microVM")?;
        let files = self.files_of(volume.id);
        files.set_tenant(&Tenant::new(step.step, spec, sandbox))?;

        let starter = self.starter(step, sandbox).await?;
        if let Err(error) = Start::run(&starter, spec, &volume.dirs, &files, model_token).await {
            self.containers.forget_the_engines_info().await;
            return Err(error);
        }
        Ok(fs::write(started, "")?)
    }

    async fn upload(&self, volume: &Volume) -> Result<()> {
        let files = self.files_of(volume.id);
        let tenant = files.tenant()?;
        let step = volume.id.run.step(tenant.step);
        let guest = self.guest(step);
        let own_file = |name| guest.slot.directory.join(name);
        if own_file(FILLED).exists() {
            return Ok(());
        }

        let host = self.starter(step, &tenant.sandbox).await?.host;
        let owner = self.containers.user();
        let copy = async |name, directory: PathBuf| {
            disks::write_copy(&host, &own_file(name), &directory, owner).await
        };
        copy(disk::CONTROL, volume.dirs.control()).await?;
        if !tenant.has_scratch_git {
            copy(disk::GIT, volume.dirs.workspace().join(".git")).await?;
        }

        let upload = Upload {
            root: volume.dirs.root.clone(),
            known_file: files.known(),
            owner,
            has_scratch_git: tenant.has_scratch_git,
        };
        let uploading = guest.transfer(move |channel| {
            let _lock = files.lock()?;
            upload.run(channel)?;
            Ok(fs::write(files.in_use(), "")?)
        });
        match uploading.await {
            // The guest ends by itself, and its verdict names the limit.
            Err(error) if error.is::<Full>() => {}
            uploaded => uploaded.context("cannot get the microVM ready")?,
        }
        Ok(fs::write(own_file(FILLED), "")?)
    }

    async fn connect_to_service(
        &self,
        step: StepId,
        service: &ServiceName,
        cursor: u64,
        time: Duration,
    ) -> Result<Link> {
        let slot = self.containers.service(step, service);
        Ok(slot.sockets().link(cursor, time))
    }

    async fn wait_for_service(&self, step: StepId, service: &ServiceName) -> Result<Exit> {
        let directory = self.containers.service(step, service).directory;
        let Ok(number) = fs::read_to_string(directory.join(NUMBER_FILE)) else {
            return Ok(Exit::Vanished);
        };
        let number = number.parse()?;

        let guest = self.guest(step);
        let its_own_exit = async {
            while guest.exit_of(number).is_none() {
                sleep(SERVICE_CHECK_INTERVAL).await;
            }
        };
        tokio::select! {
            () = its_own_exit => {}
            ended = guest.wait() => drop(ended?),
        }
        // A service that went with its guest is not to blame. This is its status after a step.
        Ok(guest
            .exit_of(number)
            .unwrap_or(Exit::Status(EXIT_TIMED_OUT)))
    }

    async fn connect(&self, step: StepId, cursor: u64, time: Duration) -> Result<Link> {
        let guest = self.guest(step);
        guest.set_deadline(time)?;
        Ok(guest.slot.sockets().link(cursor, time))
    }

    async fn open_terminal(&self, step: StepId) -> Result<(Screen, Keyboard)> {
        self.containers.open_terminal(step).await
    }

    async fn wait(&self, step: StepId) -> Result<(Exit, Dead)> {
        let exit = self.guest(step).wait().await?;
        Ok((exit, self.bury(step).await?))
    }

    async fn kill(&self, step: StepId) -> Result<Dead> {
        let guest = self.guest(step);
        let chore = Guest::for_a_chore(&self.containers, step).slot.name;
        let (killed, chore_killed) =
            tokio::join!(guest.kill(), self.containers.engine.kill(&chore));
        killed.and(chore_killed)?;
        self.bury(step).await
    }

    async fn download(&self, volume: &Volume, _: Dead) -> Result<()> {
        let files = self.files_of(volume.id);
        let Some(fetch) = files.still_to_fetch()? else {
            return Ok(());
        };
        let tenant = files.tenant()?;
        let disk = files.disk();
        let max_bytes = tenant.sandbox.limits.disk_bytes;
        let download = files.download_to(volume.dirs.clone(), fetch, max_bytes);

        let starter = self
            .starter(volume.id.run.step(tenant.step), &tenant.sandbox)
            .await?;
        let Err(error) = starter.chore(Purpose::Read, disk, download).await else {
            return Ok(());
        };
        match error.downcast() {
            // The reader could not mount the disk.
            Ok(Refused(cause)) => Err(Unreadable(cause).into()),
            Err(error) => Err(error),
        }
    }

    async fn remove(&self, resource: Resource) -> Result<()> {
        match resource {
            Resource::Step(step) => self.containers.remove(step).await,
            Resource::Volume(id) => {
                let VolumeFiles(directory) = self.files_of(id);
                Ok(blocking(move || remove_tree(&directory)).await?)
            }
        }
    }

    async fn list(&self) -> Result<Vec<Resource>> {
        let volumes = names_in(&self.containers.installation.executor_dir(VOLUMES))?;
        let mut resources = self.containers.list().await?;
        resources.extend(volumes.into_iter().map(Resource::Volume));
        Ok(resources)
    }
}
