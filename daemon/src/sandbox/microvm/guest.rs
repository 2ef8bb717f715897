//! One QEMU in its jail: how it is started, spoken to, waited for and stopped.

use std::{
    collections::HashMap,
    fs,
    io::{self, Read},
    net::Shutdown,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use bollard::models::Mount;
use bytesize::ByteSize;
use cordon_helper::{
    EXIT_BROKEN,
    link::Verdict,
    microvm::{
        ERRORS_REPORT, FILES_SOCKET, PLAN_FILE, Plan, REPORTS, STOP_FILE, TIME_FILE, WORKER,
    },
};
use tokio::time::timeout;

use super::{
    host_programs::HostPrograms,
    machine::{KERNEL, Machine, QEMU},
};
use crate::{
    domain::{
        ids::StepId,
        sandbox::{Limits, PinnedImage, Sandbox},
        text::printable::printable,
    },
    os::files::{blocking, open_left_file, remove_tree},
    sandbox::{
        accounts::Accounts,
        ending::{Ending, Exit},
        oci::{
            container::{Attachment, Container, Jail, Slot, bind, read_only},
            containers::Containers,
        },
        transfer::Channel,
    },
};

/// The engine's name for the image of every jail. It holds only two links.
const JAIL_IMAGE: &str = "localhost/cordon-jail:1";
/// What QEMU needs of the host, besides its own program.
const HOST_DIRECTORIES: [&str; 4] = [
    "/usr/lib",
    "/usr/lib64",
    "/usr/share/qemu",
    "/usr/share/seabios",
];
/// What QEMU and the monitor may use beside the guest's memory.
const JAIL_MEMORY: ByteSize = ByteSize::mib(512);
/// The monitor has two threads for each stream.
const JAIL_THREADS: u32 = 1024;
/// How long a restored guest may take to call.
const CALL_TIME: Duration = Duration::from_secs(120);
/// How long a guest may keep a transfer waiting. Loading Docker's images takes longest.
const TRANSFER_PATIENCE: Duration = Duration::from_mins(15);
/// The monitor gives a guest a little less than this to save its files.
const STOP_TIME: Duration = Duration::from_secs(3);
/// What a container exits with when it is killed.
const KILLED: i32 = 137;

/// The place of one guest. The guest need not exist.
pub struct Guest<'a> {
    containers: &'a Containers,
    step: StepId,
    pub slot: Slot,
}

/// All that differs from one jail to the next.
pub struct Launch<'a> {
    pub sandbox: &'a Sandbox,
    pub host: &'a HostPrograms,
    pub machine: &'a Machine,
    /// The argument that tells the helper to be a monitor, or to save the guest.
    pub role: &'a str,
    /// What the jail sees of the host, besides QEMU, the kernel and the disks.
    pub mounts: Vec<Mount>,
}

/// Ends a transfer whose task is dropped, since its thread would otherwise go on.
struct HangUp(UnixStream);

impl<'a> Guest<'a> {
    /// Names the guest in which a step runs.
    pub fn of(containers: &'a Containers, step: StepId) -> Self {
        Self {
            containers,
            step,
            slot: containers.worker(step),
        }
    }

    /// Names the guest that does a chore for a step, and runs only Cordon's code.
    pub fn for_a_chore(containers: &'a Containers, step: StepId) -> Self {
        let Slot { name, directory } = containers.worker(step);
        let slot = Slot {
            name: format!("{name}-chore"),
            directory: directory.join("chore"),
        };
        Self {
            containers,
            step,
            slot,
        }
    }

    /// Returns the only directory that the monitor can write to.
    pub fn reports(&self) -> PathBuf {
        self.slot.directory.join("reports")
    }

    /// Removes the jail and its files. A guest that runs is killed.
    pub async fn remove(&self) -> Result<()> {
        self.containers
            .engine
            .remove_container(&self.slot.name)
            .await?;
        let directory = self.slot.directory.clone();
        Ok(blocking(move || remove_tree(&directory)).await?)
    }

    /// Starts QEMU in its jail.
    pub async fn launch(&self, launch: Launch<'_>) -> Result<()> {
        let Launch {
            sandbox,
            host,
            machine,
            role,
            mut mounts,
        } = launch;
        let containers = self.containers;
        let user = containers.user();
        fs::create_dir_all(self.reports())?;
        user.chown(&self.reports())?;

        let present = HOST_DIRECTORIES
            .into_iter()
            .filter(|it| Path::new(it).exists());
        mounts.extend(present.map(|directory| read_only(directory.as_ref(), directory)));
        mounts.push(read_only(&host.qemu, QEMU));
        mounts.push(read_only(&host.kernel.file, KERNEL));
        mounts.push(bind(&self.reports(), REPORTS, true));
        for disk in &machine.disks {
            mounts.push(bind(&disk.file, &disk.in_the_jail(), disk.is_writable));
        }

        let jail = Container {
            slot: &self.slot,
            labels: containers.labels(self.step),
            sandbox,
            image: &self.jail_image().await?,
            limits: Limits {
                memory_bytes: (machine.memory_mib << 20) + JAIL_MEMORY.as_u64(),
                pids: JAIL_THREADS + machine.cpus,
                ..sandbox.limits
            },
            network: Attachment::None,
            user,
            accounts: Accounts::default(),
            helper: &containers.installation.helper,
            role: vec![role.into()],
            arguments: machine.command(),
            environment: Vec::new(),
            mounts,
            tmpfs: HashMap::from([("/tmp".into(), 1 << 20)]),
            jail: Some(Jail {
                kvm_group: host.kvm_group,
            }),
        };
        let info = containers.info_if_suitable(sandbox).await?;
        containers.engine.run(&jail, &info, &[]).await?;
        Ok(())
    }

    async fn jail_image(&self) -> Result<PinnedImage> {
        let engine = &self.containers.engine;
        if let Some(image) = engine.pin(JAIL_IMAGE).await? {
            return Ok(image);
        }

        let mut archive = tar::Builder::new(Vec::new());
        for name in ["lib", "lib64"] {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_size(0);
            archive.append_link(&mut header, name, format!("usr/{name}"))?;
        }
        engine.import(archive.into_inner()?, Some(JAIL_IMAGE)).await
    }

    /// Sends the guest its plan, and the `files` that the plan names, each with its name there.
    pub async fn send_plan(&self, plan: &Plan, mut files: Vec<(PathBuf, String)>) -> Result<()> {
        // The plan has the model's token, so it is kept no longer than it must be.
        let mut file = tempfile::NamedTempFile::new_in(&self.slot.directory)?;
        let mut bytes = Vec::new();
        plan.write_to(&mut bytes)?;
        io::Write::write_all(&mut file, &bytes)?;
        files.push((file.path().into(), PLAN_FILE.into()));

        self.transfer(move |mut channel| {
            for (file, name) in &files {
                channel.put_file(file, name.as_ref())?;
            }
            channel.finish()
        })
        .await
    }

    /// Takes the guest's next call for files, and does the blocking `work` with it.
    pub async fn transfer(
        &self,
        work: impl FnOnce(Channel) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let listener = self.slot.sockets().listen(FILES_SOCKET)?;
        let stream = tokio::select! {
            called = timeout(CALL_TIME, listener.accept()) => {
                called.context("the microVM does not answer")??.0.into_std()?
            }
            exit = self.wait() => return Err(self.explain(exit?)),
        };
        drop(listener);

        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(TRANSFER_PATIENCE))?;
        stream.set_write_timeout(Some(TRANSFER_PATIENCE))?;
        let channel = Channel::new(stream.try_clone()?, stream.try_clone()?);
        let _hang_up = HangUp(stream);
        blocking(move || work(channel)).await
    }

    /// Makes the error for a guest that ended before it had done what it was for.
    pub fn explain(&self, exit: Exit) -> anyhow::Error {
        let errors = self.report(ERRORS_REPORT);
        match exit {
            Exit::OutOfMemory => anyhow!("the microVM ran out of memory as it started"),
            _ if errors.is_empty() => anyhow!(
                "the microVM ended as it started. Check that `kernel` is a kernel for virtual \
                 machines, such as Debian's linux-image-cloud-amd64"
            ),
            _ => anyhow!(
                "QEMU failed: {}",
                printable(String::from_utf8_lossy(&errors).trim())
            ),
        }
    }

    /// Has the monitor stop the guest once `time` has passed. Only the first call counts.
    pub fn set_deadline(&self, time: Duration) -> io::Result<()> {
        let file = self.slot.sockets().directory.join(TIME_FILE);
        if file.exists() {
            return Ok(());
        }
        self.tell_the_monitor(TIME_FILE, &time.as_millis().to_string())
    }

    /// The monitor is another user, and must never see half a file.
    fn tell_the_monitor(&self, name: &str, text: &str) -> io::Result<()> {
        let draft = self.slot.directory.join(name);
        fs::write(&draft, text)?;
        self.containers.user().chown(&draft)?;
        fs::rename(draft, self.slot.sockets().directory.join(name))
    }

    /// Waits until QEMU is dead, and says how the worker's sandbox ended.
    pub async fn wait(&self) -> Result<Exit> {
        Ok(match self.containers.engine.wait(&self.slot.name).await? {
            Exit::Status(0) => self.exit_of(WORKER).unwrap_or(Exit::Status(EXIT_BROKEN)),
            // Any other status is the monitor's own, and must not pass for the worker's.
            Exit::Status(status) if status != KILLED => Exit::Status(EXIT_BROKEN),
            exit => exit,
        })
    }

    /// Returns how the guest's sandbox with this number ended, if the monitor has said so.
    pub fn exit_of(&self, sandbox: usize) -> Option<Exit> {
        let report = self.report(&Verdict::report_name(sandbox));
        Some(match Verdict::from_bytes(&report)? {
            Verdict::Status(status) => Exit::Status(status.into()),
            Verdict::OutOfMemory => Exit::OutOfMemory,
            Verdict::OutOfDisk => Exit::Ended(Ending::OutOfDisk),
            Verdict::OutOfFiles => Exit::Ended(Ending::OutOfFiles),
            Verdict::TimedOut => Exit::Ended(Ending::TimedOut),
            Verdict::Crashed => Exit::Ended(Ending::GuestCrashed),
            Verdict::Nonsense => Exit::Ended(Ending::BrokeTheLink),
        })
    }

    /// A guest that has taken QEMU over can write the reports, so they are read as a worker's
    /// files.
    fn report(&self, name: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Ok(mut file) = open_left_file(&self.reports(), name, ByteSize::kib(4)) {
            file.read_to_end(&mut bytes).ok();
        }
        bytes
    }

    /// Kills the guest, and returns when QEMU is dead. The guest first gets to save its files.
    pub async fn kill(&self) -> Result<()> {
        let engine = &self.containers.engine;
        if self.tell_the_monitor(STOP_FILE, "").is_ok()
            && let Ok(Ok(_)) = timeout(STOP_TIME, engine.wait(&self.slot.name)).await
        {
            return Ok(());
        }
        engine.kill(&self.slot.name).await
    }
}

impl Drop for HangUp {
    fn drop(&mut self) {
        self.0.shutdown(Shutdown::Both).ok();
    }
}
