//! Starts the guest of a step, up to where it waits for the files of its volume.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use bollard::models::Mount;
use cordon_helper::microvm::{SERVICE_LINKS, WORKER, disk};

use super::{
    cache::Starter,
    disks,
    guest::Guest,
    machine::{Disk, Machine},
    plan::Planner,
};
use crate::{
    domain::sandbox::{Service, StepSpec},
    sandbox::{
        oci::{
            container::{Slot, read_only},
            containers::about,
            service_container::ServiceContainer,
            worker_container::WorkerContainer,
        },
        transfer::VolumeFiles,
        volume::RunDirs,
    },
};

/// The file in a service's directory that has the number of its sandbox in the guest.
pub const NUMBER_FILE: &str = "number";
const SMALL_FILE_BYTES: u64 = 1 << 20;

/// The start of one step's guest.
pub struct Start<'a> {
    starter: &'a Starter<'a>,
    guest: Guest<'a>,
    planner: Planner,
    disks: Vec<Disk>,
    /// What the jail needs in order to reach the sockets of the services.
    links: Vec<Mount>,
}

impl<'a> Start<'a> {
    /// Starts the guest, and returns when its services wait for the daemon.
    pub async fn run(
        starter: &'a Starter<'a>,
        spec: &StepSpec,
        dirs: &RunDirs,
        volume: &VolumeFiles,
        model_token: Option<&str>,
    ) -> Result<()> {
        let mut start = Self {
            starter,
            guest: Guest::of(starter.containers, starter.step),
            planner: Planner::new(),
            disks: Vec::new(),
            links: Vec::new(),
        };
        start.add_the_worker(spec, dirs, model_token).await?;
        start.add_the_volume(volume).await?;
        for service in &starter.sandbox.services {
            start
                .add_service(service)
                .await
                .with_context(|| about(service))?;
        }
        if starter.microvm.docker {
            start.add_docker().await?;
        }
        start.launch().await
    }

    async fn add_the_worker(
        &mut self,
        spec: &StepSpec,
        dirs: &RunDirs,
        model_token: Option<&str>,
    ) -> Result<()> {
        let Starter {
            containers,
            step,
            sandbox,
            ..
        } = *self.starter;
        let image = containers.engine.config_of(&sandbox.image).await?;
        let info = containers.info_if_suitable(sandbox).await?;
        let reader = containers.reader(step, &info);
        let accounts = containers.images.accounts(&sandbox.image, reader).await?;

        // The jail has files of the same names in the step's own directory.
        let slot = Slot {
            name: String::new(),
            directory: self.own_file("worker"),
        };
        let worker = WorkerContainer {
            slot: &slot,
            labels: containers.labels(step),
            spec,
            sandbox,
            dirs,
            model_token,
            user: containers.user(),
            image: &image,
            image_accounts: &accounts,
            helper: &containers.installation.helper,
        };
        let worker = worker.container()?;
        worker.write_files().await?;
        self.planner.add(&worker, &image);

        let file = self.starter.image_disk(&sandbox.image).await?;
        self.disks.push(Disk::read_only(&disk::image(WORKER), file));
        Ok(())
    }

    async fn add_the_volume(&mut self, volume: &VolumeFiles) -> Result<()> {
        // A `setup` before this step has left its files on the disk.
        if !volume.known().exists() {
            self.format(volume.disk()).await?;
        }
        self.disks.push(Disk::writable(disk::VOLUME, volume.disk()));

        // These come from the host for each step, so no guest can change them for a later one.
        for name in [disk::CONTROL, disk::GIT] {
            disks::reserve(&self.own_file(name), self.starter.containers.user())?;
            self.disks.push(Disk::read_only(name, self.own_file(name)));
        }
        Ok(())
    }

    async fn add_service(&mut self, service: &Service) -> Result<()> {
        let Starter {
            containers,
            step,
            sandbox,
            ..
        } = *self.starter;
        let info = containers.info_if_suitable(sandbox).await?;
        let reader = containers.reader(step, &info);
        let installation = &containers.installation;
        let image = containers
            .images
            .of_service(service, installation, reader)
            .await?;

        let slot = containers.service(step, &service.name);
        let request = ServiceContainer {
            slot: &slot,
            labels: containers.labels(step),
            sandbox,
            service,
            image: &image,
            user_of_the_worker: containers.user(),
            shares_with: Some(&self.guest.slot.name),
            helper: &installation.helper,
        };
        let container = request.container()?;
        container.write_files().await?;

        let number = self.planner.plan.sandboxes.len();
        self.planner.add(&container, &image.config);
        fs::write(slot.directory.join(NUMBER_FILE), number.to_string())?;
        slot.sockets().expect_a_new_key()?;
        let link = format!("{SERVICE_LINKS}/{number}");
        self.links.push(read_only(&slot.sockets().directory, &link));

        let file = self.starter.image_disk(&service.image).await?;
        self.disks.push(Disk::read_only(&disk::image(number), file));
        Ok(())
    }

    async fn add_docker(&mut self) -> Result<()> {
        let data = self.own_file(disk::DOCKER);
        self.format(data.clone()).await?;
        self.disks.push(Disk::writable(disk::DOCKER, data));

        let mut archive_bytes = 0;
        if let Some(archive) = self.starter.docker_archive().await? {
            archive_bytes = fs::metadata(&archive)?.len();
            self.disks
                .push(Disk::read_only(disk::DOCKER_IMAGES, archive));
        }
        self.planner.add_docker(archive_bytes);
        Ok(())
    }

    async fn launch(self) -> Result<()> {
        let Starter {
            sandbox, microvm, ..
        } = *self.starter;
        // The files that come with the plan stay in the guest's memory. Small ones fit as it is.
        let mut memory_bytes = sandbox.limits.memory_bytes;
        for (file, _) in &self.planner.files {
            let bytes = fs::metadata(file)?.len();
            if bytes > SMALL_FILE_BYTES {
                memory_bytes += bytes;
            }
        }

        let machine = Machine {
            accelerator: microvm.accelerator,
            cpus: sandbox.limits.millicpus.div_ceil(1000),
            memory_mib: Machine::memory_mib_for(memory_bytes),
            has_docker: microvm.docker,
            disks: self.disks,
        };
        self.starter
            .restore(&self.guest, &machine, self.links)
            .await?;
        self.guest
            .send_plan(&self.planner.plan, self.planner.files)
            .await
    }

    async fn format(&self, file: PathBuf) -> Result<()> {
        let bytes = self.starter.sandbox.limits_of_the_worker().disk_bytes;
        disks::format_quota(
            &self.starter.host,
            &file,
            bytes,
            self.starter.containers.user(),
        )
        .await
    }

    fn own_file(&self, name: &str) -> PathBuf {
        self.guest.slot.directory.join(name)
    }
}
