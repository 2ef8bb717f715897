//! Makes the files that guests start from, once each: saved guests, and the disks of images.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufReader},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use bollard::models::Mount;
use bytesize::ByteSize;
use cordon_helper::microvm::{MONITOR, Plan, Purpose, SAVE, SAVED_GUEST, SAVED_REPORT, disk};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    disks::{self, Contents},
    guest::{Guest, Launch},
    host_programs::HostPrograms,
    initramfs,
    machine::{Disk, INITRAMFS, Machine},
};
use crate::{
    domain::{
        ids::{Digest, StepId},
        sandbox::{MicroVm, PinnedImage, Sandbox},
    },
    os::files::blocking,
    sandbox::{
        ending::Exit,
        oci::{container::read_only, containers::Containers},
        transfer::{Channel, send_archive},
    },
};

/// The memory of a guest that only moves files. It holds the paths of a volume's list.
const CHORE_MEMORY: ByteSize = ByteSize::mib(512);
/// The time of such a guest. It reads a disk that a hostile guest may have shaped.
const CHORE_TIME: Duration = Duration::from_hours(1);
/// A disk's size is a multiple of this.
const SECTOR_BYTES: u64 = 512;

/// The turns to make those files. A step that needs one which is being made waits for it.
#[derive(Default)]
pub struct Turns {
    machines: Mutex<()>,
    images: Mutex<()>,
}

/// Starts guests on behalf of one step.
pub struct Starter<'a> {
    pub containers: &'a Containers,
    pub turns: &'a Turns,
    pub step: StepId,
    pub sandbox: &'a Sandbox,
    pub microvm: &'a MicroVm,
    pub host: HostPrograms,
}

impl Starter<'_> {
    /// Starts `guest` from a saved one. The jail also gets `mounts`.
    pub async fn restore(
        &self,
        guest: &Guest<'_>,
        machine: &Machine,
        mut mounts: Vec<Mount>,
    ) -> Result<()> {
        let (initramfs, saved) = self.saved_guest(machine).await?;
        mounts.push(read_only(&initramfs, INITRAMFS));
        mounts.push(read_only(&saved, SAVED_GUEST));
        guest.launch(self.launch(machine, MONITOR, mounts)).await
    }

    /// Does the blocking `work` on a disk, through a fresh guest that runs only Cordon's code.
    pub async fn chore(
        &self,
        purpose: Purpose,
        file: PathBuf,
        work: impl FnOnce(Channel) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        // Even a reader may write, to finish the journal of a guest that crashed.
        let machine = Machine {
            accelerator: self.microvm.accelerator,
            cpus: 1,
            memory_mib: Machine::memory_mib_for(CHORE_MEMORY.as_u64()),
            has_docker: false,
            disks: vec![Disk::writable(disk::VOLUME, file)],
        };
        let guest = Guest::for_a_chore(self.containers, self.step);
        guest.remove().await?;

        let done = async {
            self.restore(&guest, &machine, Vec::new()).await?;
            guest.set_deadline(CHORE_TIME)?;
            guest
                .send_plan(&Plan::only_files(purpose), Vec::new())
                .await?;
            guest.transfer(work).await
        };
        let done = done.await;
        done.and(guest.remove().await)
    }

    /// Returns the read-only disk that has the files of `image`.
    pub async fn image_disk(&self, image: &PinnedImage) -> Result<PathBuf> {
        let file = self.file("image", &json!(image));
        let _turn = self.turn_unless_made(&self.turns.images, &file).await;
        if is_made(&file) {
            return Ok(file);
        }

        let archive = self.draft("archive")?;
        let info = self.containers.info_if_suitable(self.sandbox).await?;
        let reader = self.containers.reader(self.step, &info).open(image).await?;
        let exported = reader.export(&archive).await;
        reader.close().await?;
        exported?;

        let draft = self.draft("image")?;
        let of_the_task = archive.clone();
        let contents = blocking(move || contents_of(&of_the_task)).await?;
        disks::format_for(&self.host, &draft, contents, self.containers.user()).await?;

        let opened = BufReader::with_capacity(1 << 20, File::open(&archive)?);
        fs::remove_file(archive)?;
        let unpack = move |mut channel| {
            send_archive(&mut channel, opened)?;
            channel.finish()
        };
        let unpacked = self.chore(Purpose::Fill, draft.clone(), unpack).await;
        unpacked.with_context(|| format!("cannot make a disk of the image {image}"))?;
        keep(draft, file).await
    }

    /// Returns the disk with the archive of `docker_images`, if there are any.
    pub async fn docker_archive(&self) -> Result<Option<PathBuf>> {
        let names = &self.microvm.docker_images;
        if names.is_empty() {
            return Ok(None);
        }
        let ids = docker_image_ids(self.containers, names).await?;
        let file = self.file("docker", &json!([names, ids]));
        let _turn = self.turn_unless_made(&self.turns.images, &file).await;
        if is_made(&file) {
            return Ok(Some(file));
        }

        let draft = self.draft("docker-images")?;
        self.containers.engine.save(names, &draft).await?;
        let archive = File::options().write(true).open(&draft)?;
        archive.set_len(archive.metadata()?.len().next_multiple_of(SECTOR_BYTES))?;
        keep(draft, file).await.map(Some)
    }

    /// Returns the initramfs of such a machine, and the machine as it is after its boot.
    async fn saved_guest(&self, machine: &Machine) -> Result<(PathBuf, PathBuf)> {
        let helper = &self.containers.installation.helper;
        let programs = json!([helper.file_name(), identity(&self.host.kernel.file)?]);
        let initramfs = self.file("initramfs", &json!([programs, machine.has_docker]));
        // A reboot may bring another processor, or another speed of its clock.
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        let key = json!([
            programs,
            identity(&self.host.qemu)?,
            boot,
            machine.command(),
            machine
        ]);
        let saved = self.file("saved", &key);
        if is_made(&initramfs) && is_made(&saved) {
            return Ok((initramfs, saved));
        }

        let _turn = self.turns.machines.lock().await;
        if !is_made(&initramfs) {
            let draft = self.draft("initramfs")?;
            initramfs::write(&draft, helper, &self.host.kernel, machine.has_docker)?;
            keep(draft, initramfs.clone()).await?;
        }
        if !is_made(&saved) {
            self.boot_and_save(machine, &initramfs, &saved).await?;
        }
        Ok((initramfs, saved))
    }

    async fn boot_and_save(&self, machine: &Machine, initramfs: &Path, saved: &Path) -> Result<()> {
        let empty = self.draft("empty")?;
        disks::make_file(&empty, 1 << 20, self.containers.user())?;
        let emptied = |disk: &Disk| Disk {
            file: empty.clone(),
            ..disk.clone()
        };
        let machine = Machine {
            disks: machine.disks.iter().map(emptied).collect(),
            ..*machine
        };

        let guest = Guest::for_a_chore(self.containers, self.step);
        guest.remove().await?;
        let mounts = vec![read_only(initramfs, INITRAMFS)];
        guest.launch(self.launch(&machine, SAVE, mounts)).await?;

        let exit = self.containers.engine.wait(&guest.slot.name).await?;
        ensure!(exit == Exit::Status(0), guest.explain(exit));
        keep(guest.reports().join(SAVED_REPORT), saved.into()).await?;
        guest.remove().await
    }

    fn launch<'a>(&'a self, machine: &'a Machine, role: &'a str, mounts: Vec<Mount>) -> Launch<'a> {
        Launch {
            sandbox: self.sandbox,
            host: &self.host,
            machine,
            role,
            mounts,
        }
    }

    /// A file that is there needs no turn, so a step never waits for another repository's image.
    async fn turn_unless_made<'a>(
        &self,
        turn: &'a Mutex<()>,
        file: &Path,
    ) -> Option<impl Drop + use<'a>> {
        if is_made(file) {
            return None;
        }
        Some(turn.lock().await)
    }

    fn file(&self, kind: &str, key: &Value) -> PathBuf {
        let key = Digest::of(key.to_string());
        self.containers.installation.guest_file(kind, &key)
    }

    /// A draft is among the step's own files, so it goes with the step if it is never finished.
    fn draft(&self, name: &str) -> io::Result<PathBuf> {
        let directory = self.containers.worker(self.step).directory;
        fs::create_dir_all(&directory)?;
        Ok(directory.join(format!("draft-{name}")))
    }
}

/// Returns the id of each of `docker_images`. The error names one that the engine lacks.
pub async fn docker_image_ids(
    containers: &Containers,
    names: &[String],
) -> Result<Vec<PinnedImage>> {
    let mut ids = Vec::new();
    for name in names {
        ids.push(containers.engine.pin(name).await?.with_context(|| {
            format!(
                "the engine does not have the image {name}. Pull it, or correct `docker_images` and \
                 run `cordon reload`"
            )
        })?);
    }
    Ok(ids)
}

/// Returns true if the file is there. Retention then counts its age from now.
fn is_made(file: &Path) -> bool {
    let opened = File::open(file);
    opened.is_ok_and(|file| file.set_modified(SystemTime::now()).is_ok())
}

/// Makes a finished draft the file that later steps use. It outlasts a power cut whole, or not at
/// all.
async fn keep(draft: PathBuf, file: PathBuf) -> Result<PathBuf> {
    blocking(move || {
        fs::set_permissions(&draft, Permissions::from_mode(0o444))?;
        File::open(&draft)?.sync_all()?;
        fs::rename(draft, &file)?;
        Ok(file)
    })
    .await
}

/// Returns what changes when a package replaces the file.
fn identity(file: &Path) -> io::Result<Value> {
    let metadata = fs::metadata(file)?;
    Ok(json!([
        file.to_string_lossy(),
        metadata.len(),
        metadata.mtime()
    ]))
}

fn contents_of(archive: &Path) -> io::Result<Contents> {
    let mut contents = Contents::default();
    for entry in tar::Archive::new(File::open(archive)?).entries_with_seek()? {
        contents.add(entry?.size());
    }
    Ok(contents)
}
