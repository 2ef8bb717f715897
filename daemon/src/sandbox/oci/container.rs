//! The one kind of container that Cordon asks for. No config can add a mount or a privilege to it.
//!
//! `worker_container`, `service_container` and a microVM's jail fill in what differs between them.

use std::{
    collections::HashMap,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use bollard::models::{
    ContainerCreateBody, DeviceMapping, HealthConfig, HostConfig, HostConfigLogConfig, Mount,
    MountType, ResourcesUlimits,
};

use super::image_accounts::{GROUP, PASSWD};
use crate::{
    domain::sandbox::{Limits, PinnedImage, Sandbox},
    os::files::{Owner, blocking},
    sandbox::{accounts::Accounts, helper_socket::HelperSockets},
};

/// The directory for what only the helper needs.
pub const PRIVATE: &str = "/.cordon";
/// Where a container sees the helper's program.
pub const HELPER: &str = "/.cordon/helper";
/// The name of the host, as a container sees it.
pub const HOST_NAME: &str = "cordon";
/// The size of a file system in memory that is not meant to hold much.
pub const SMALL_TMPFS: u64 = 64 << 20;

/// Where a container sees the daemon's sockets. The helper starts there.
pub const SOCKETS: &str = "/.cordon/link";

const KVM: &str = "/dev/kvm";
/// The file that gives names to addresses. With no network, the engine leaves it empty.
pub const HOSTS: &str = "/etc/hosts";
/// The file that holds the host's name. With no network, the engine leaves it empty too.
const HOST_NAME_FILE: &str = "/etc/hostname";

/// A container's name, and the directory on the host for the executor's own files about it.
#[derive(Clone)]
pub struct Slot {
    pub name: String,
    pub directory: PathBuf,
}

/// All that differs from one container to the next.
pub struct Container<'a> {
    pub slot: &'a Slot,
    pub labels: HashMap<String, String>,
    /// The sandbox of the step that the container belongs to.
    pub sandbox: &'a Sandbox,
    pub image: &'a PinnedImage,
    pub limits: Limits,
    pub network: Attachment<'a>,
    pub user: Owner,
    /// The accounts that the container sees. They must list `user`.
    pub accounts: Accounts,
    /// The helper's program, on the host.
    pub helper: &'a Path,
    /// The arguments that tell the helper its role.
    pub role: Vec<String>,
    /// The arguments after those.
    pub arguments: Vec<String>,
    /// Each variable as `NAME=value`.
    pub environment: Vec<String>,
    /// What it sees of the host, besides the helper, its sockets and its files in `/etc`.
    pub mounts: Vec<Mount>,
    /// The size of each file system in memory, by its path. What they hold counts as memory.
    pub tmpfs: HashMap<String, u64>,
    /// This is set if the container holds QEMU, and no sandbox.
    pub jail: Option<Jail>,
}

/// What the container around QEMU has that no sandbox has.
#[derive(Clone, Copy)]
pub struct Jail {
    /// The group that may open `/dev/kvm`. Without one, the container does not get that device.
    pub kvm_group: Option<u32>,
}

/// The network that a container is attached to.
#[derive(Clone, Copy)]
pub enum Attachment<'a> {
    /// It has only a loopback of its own.
    None,
    /// It is on the bridge network of this name.
    Bridge(&'a str),
    /// It has the loopback and the network of the container with this id.
    Shared(&'a str),
}

/// A file of the executor's own, which a container sees in place of the image's.
struct SystemFile {
    /// The file's path on the host.
    source: PathBuf,
    /// The file's path in the container.
    target: &'static str,
    content: Vec<u8>,
}

impl Slot {
    /// The container sees only the directory of the sockets, and not the file of the key.
    pub fn sockets(&self) -> HelperSockets {
        HelperSockets {
            directory: self.directory.join("link"),
            key_file: self.directory.join("key"),
        }
    }
}

impl Container<'_> {
    /// Returns the request in the form of the Docker API.
    pub fn body(&self) -> ContainerCreateBody {
        let shares_a_network = matches!(self.network, Attachment::Shared(_));
        ContainerCreateBody {
            image: Some(self.image.to_string()),
            labels: Some(self.labels.clone()),
            // Docker takes the name from the other container, and refuses to be given one.
            hostname: (!shares_a_network).then(|| HOST_NAME.into()),
            user: Some(format!("{}:{}", self.user.uid, self.user.gid)),
            entrypoint: Some([&[HELPER.into()], &self.role[..]].concat()),
            cmd: Some(self.arguments.clone()),
            working_dir: Some(SOCKETS.into()),
            env: Some(self.environment.clone()),
            // An image's health check would run the image's code where the helper cannot see it.
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            // Setting up an empty network would take half the time of a start.
            network_disabled: Some(matches!(self.network, Attachment::None)),
            host_config: Some(self.host_config()),
            ..Default::default()
        }
    }

    /// Writes the executor's own files that the container mounts.
    pub async fn write_files(&self) -> io::Result<()> {
        let sockets = self.slot.sockets().directory;
        let files = self.system_files();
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

    fn system_files(&self) -> Vec<SystemFile> {
        let file = |target: &'static str, content: Vec<u8>| SystemFile {
            source: self.slot.directory.join(target.trim_start_matches("/etc/")),
            target,
            content,
        };
        vec![
            file(HOSTS, hosts_of(self.sandbox).into()),
            file(HOST_NAME_FILE, format!("{HOST_NAME}\n").into()),
            file(PASSWD, self.accounts.passwd.clone()),
            file(GROUP, self.accounts.group.clone()),
        ]
    }

    fn host_config(&self) -> HostConfig {
        let limits = self.limits;
        let network_mode = match self.network {
            Attachment::None => "none".into(),
            Attachment::Bridge(name) => name.into(),
            Attachment::Shared(id) => format!("container:{id}"),
        };
        let no_core_dumps = ResourcesUlimits {
            name: Some("core".into()),
            soft: Some(0),
            hard: Some(0),
        };
        let kvm_group = self.jail.and_then(|jail| jail.kvm_group);
        let kvm = DeviceMapping {
            path_on_host: Some(KVM.into()),
            path_in_container: Some(KVM.into()),
            cgroup_permissions: Some("rw".into()),
        };
        HostConfig {
            devices: kvm_group.map(|_| vec![kvm]),
            group_add: kvm_group.map(|group| vec![group.to_string()]),
            runtime: self.sandbox.backend.runtime().map(Into::into),
            readonly_rootfs: Some(true),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(vec!["no-new-privileges".into()]),
            privileged: Some(false),
            init: Some(false),
            ipc_mode: Some("private".into()),
            network_mode: Some(network_mode),
            nano_cpus: Some(i64::from(limits.millicpus) * 1_000_000),
            memory: Some(limits.memory_bytes as i64),
            // This limit is for memory and swap together, so it leaves no swap.
            memory_swap: Some(limits.memory_bytes as i64),
            pids_limit: Some(limits.pids.into()),
            shm_size: Some(self.shared_memory_bytes() as i64),
            ulimits: Some(vec![no_core_dumps]),
            log_config: Some(HostConfigLogConfig {
                typ: Some("none".into()),
                config: None,
            }),
            mounts: Some(self.all_mounts()),
            tmpfs: Some(self.tmpfs_options()),
            ..Default::default()
        }
    }

    /// Returns the size of `/dev/shm`.
    pub fn shared_memory_bytes(&self) -> u64 {
        shared_memory_within(self.limits)
    }

    /// Returns all that the container sees of the host.
    pub fn all_mounts(&self) -> Vec<Mount> {
        let mut mounts = self.mounts.clone();
        mounts.push(read_only(self.helper, HELPER));
        mounts.push(read_only(&self.slot.sockets().directory, SOCKETS));
        for file in self.system_files() {
            mounts.push(read_only(&file.source, file.target));
        }
        mounts
    }

    fn tmpfs_options(&self) -> HashMap<String, String> {
        let Owner { uid, gid } = self.user;
        let options = |size: u64| format!("rw,exec,nosuid,nodev,size={size},uid={uid},gid={gid}");

        let tmpfs = self.tmpfs.iter();
        tmpfs
            .map(|(path, size)| (path.clone(), options(*size)))
            .collect()
    }
}

/// Returns the size of `/dev/shm`. Browsers and databases need much, and it counts as memory.
pub fn shared_memory_within(limits: Limits) -> u64 {
    SMALL_TMPFS.max(limits.memory_bytes / 4)
}

/// Returns the content of `/etc/hosts`, which puts each service on the loopback.
pub fn hosts_of(sandbox: &Sandbox) -> String {
    let services = sandbox.services.iter();
    let services: String = services.map(|it| format!(" {}", it.name)).collect();
    format!("127.0.0.1 localhost {HOST_NAME}{services}\n::1 localhost\n")
}

/// Returns the mount that shows a path of the host at `target`.
pub fn bind(source: &Path, target: &str, is_writable: bool) -> Mount {
    Mount {
        typ: Some(MountType::BIND),
        source: Some(source.to_string_lossy().into()),
        target: Some(target.into()),
        read_only: Some(!is_writable),
        ..Default::default()
    }
}

/// Returns such a mount that cannot be written.
pub fn read_only(source: &Path, target: &str) -> Mount {
    bind(source, target, false)
}

/// Returns the plain form of a path that is to get a tmpfs, unless a tmpfs cannot go there.
pub fn place_for_a_tmpfs(path: &str) -> Option<PathBuf> {
    let path: PathBuf = Path::new("/").join(path).components().collect();
    let is_the_root = path.parent().is_none();
    let leads_upwards = path.components().any(|part| part == Component::ParentDir);
    (!path.starts_with(PRIVATE) && !is_the_root && !leads_upwards).then_some(path)
}
