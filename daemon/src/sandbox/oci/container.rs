//! The one container that Cordon asks for. No config can add a mount or a privilege to it.

use std::{
    collections::HashMap,
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, bail};
use bollard::models::{
    ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
    ResourcesUlimits,
};
use cordon_helper::{DISK_VARIABLE, PROBE, Role, SCRATCH_VARIABLE};

use super::image_accounts::{GROUP, PASSWD};
use crate::{
    domain::sandbox::{Network, Sandbox, StepSpec},
    os::files::Owner,
    sandbox::{
        accounts::Accounts,
        environment::{Surroundings, value_in, worker_environment},
        volume::RunDirs,
    },
};

const WORKSPACE: &str = "/workspace";
const OUTPUT: &str = "/output";
/// Where a container sees the control files.
pub const CONTROL: &str = "/cordon";
const HOME: &str = "/home/agent";
/// The directory for what only the helper needs.
const PRIVATE: &str = "/.cordon";
const HELPER: &str = "/.cordon/helper";
const SOCKETS: &str = "/.cordon/link";
const HOST_NAME: &str = "cordon";
/// The file that gives names to addresses. With no network, the engine leaves it empty.
const HOSTS: &str = "/etc/hosts";
/// The file that holds the host's name. With no network, the engine leaves it empty too.
const HOST_NAME_FILE: &str = "/etc/hostname";
const SMALL_TMPFS: u64 = 64 << 20;
/// The `PATH` that engines give a container whose image sets none.
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// All that differs from one step's container to the next.
pub struct ContainerRequest<'a> {
    pub name: &'a str,
    pub labels: HashMap<String, String>,
    pub spec: &'a StepSpec,
    pub sandbox: &'a Sandbox,
    pub dirs: &'a RunDirs,
    pub model_token: Option<&'a str>,
    pub user: Owner,
    /// The accounts of the image, which need not list the user.
    pub image_accounts: &'a Accounts,
    /// The helper's program, on the host.
    pub helper: &'a Path,
    /// The directory on the host that has the sockets for the log and the gateway.
    pub sockets: PathBuf,
    /// The directory on the host for [`Self::system_files`].
    pub step_directory: PathBuf,
    /// The paths from [`volumes_to_cover`].
    pub image_volumes: Vec<String>,
    /// The variables that the image sets, each as `NAME=value`.
    pub image_environment: &'a [String],
}

/// A file of the executor's own, which a container sees in place of the image's.
pub struct SystemFile {
    /// The file's path on the host.
    pub source: PathBuf,
    /// The file's path in the container.
    pub target: &'static str,
    pub content: Vec<u8>,
}

impl ContainerRequest<'_> {
    /// Returns the request in the form of the Docker API.
    pub fn body(&self) -> ContainerCreateBody {
        let entrypoint = [HELPER, Role::InSandbox.argument(), WORKSPACE];
        ContainerCreateBody {
            image: Some(self.sandbox.image.to_string()),
            labels: Some(self.labels.clone()),
            hostname: Some(HOST_NAME.into()),
            user: Some(format!("{}:{}", self.user.uid, self.user.gid)),
            entrypoint: Some(entrypoint.map(String::from).into()),
            cmd: Some(self.spec.command.clone()),
            working_dir: Some(SOCKETS.into()),
            env: Some(self.environment()),
            // An image's health check would run the image's code where the helper cannot see it.
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            // Setting up an empty network would take half the time of a start.
            network_disabled: Some(self.network().is_none()),
            host_config: Some(self.host_config()),
            ..Default::default()
        }
    }

    /// Returns the files that the container gets in `/etc`. They must be written before it starts.
    pub fn system_files(&self) -> Vec<SystemFile> {
        let accounts = self.image_accounts.with(self.user, HOME);
        let hosts = format!("127.0.0.1 localhost {HOST_NAME}\n::1 localhost\n");
        let file = |target: &'static str, content: Vec<u8>| SystemFile {
            source: self.step_directory.join(target.trim_start_matches("/etc/")),
            target,
            content,
        };
        vec![
            file(HOSTS, hosts.into()),
            file(HOST_NAME_FILE, format!("{HOST_NAME}\n").into()),
            file(PASSWD, accounts.passwd),
            file(GROUP, accounts.group),
        ]
    }

    fn environment(&self) -> Vec<String> {
        let user = self.image_accounts.name_of(self.user);
        let surroundings = Surroundings {
            control: CONTROL.as_ref(),
            output: OUTPUT.as_ref(),
            home: HOME.as_ref(),
            programs: value_in(self.image_environment, "PATH").unwrap_or(USUAL_PATH),
            user: Some(&user),
            image_environment: self.image_environment,
        };
        let mut variables =
            worker_environment(self.spec, self.dirs, &surroundings, self.model_token);

        let disk_bytes = self.sandbox.limits.disk_bytes;
        if disk_bytes > 0 {
            variables.push((DISK_VARIABLE.into(), disk_bytes.to_string()));
        }
        if self.spec.may_write_git() {
            variables.push((SCRATCH_VARIABLE.into(), "1".into()));
        }
        variables
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect()
    }

    /// Returns the name of the container's own network, if it has a network.
    fn network(&self) -> Option<&str> {
        match self.sandbox.reach.network {
            Network::Unrestricted => Some(self.name),
            Network::None | Network::Allowlist => None,
        }
    }

    fn host_config(&self) -> HostConfig {
        let limits = self.sandbox.limits;
        let no_core_dumps = ResourcesUlimits {
            name: Some("core".into()),
            soft: Some(0),
            hard: Some(0),
        };
        HostConfig {
            runtime: self.sandbox.backend.runtime().map(Into::into),
            readonly_rootfs: Some(true),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(vec!["no-new-privileges".into()]),
            privileged: Some(false),
            init: Some(false),
            ipc_mode: Some("private".into()),
            network_mode: Some(self.network().unwrap_or("none").into()),
            nano_cpus: Some(i64::from(limits.millicpus) * 1_000_000),
            memory: Some(limits.memory_bytes as i64),
            // This limit is for memory and swap together, so it leaves no swap.
            memory_swap: Some(limits.memory_bytes as i64),
            pids_limit: Some(limits.pids.into()),
            // Browsers and databases need much shared memory. What they use counts as memory.
            shm_size: Some(SMALL_TMPFS.max(limits.memory_bytes / 4) as i64),
            ulimits: Some(vec![no_core_dumps]),
            log_config: Some(HostConfigLogConfig {
                typ: Some("none".into()),
                config: None,
            }),
            mounts: Some(self.mounts()),
            tmpfs: Some(self.tmpfs()),
            ..Default::default()
        }
    }

    fn mounts(&self) -> Vec<Mount> {
        let bind = |source: &Path, target: &str, is_writable: bool| Mount {
            typ: Some(MountType::BIND),
            source: Some(source.to_string_lossy().into()),
            target: Some(target.into()),
            read_only: Some(!is_writable),
            ..Default::default()
        };
        let read_only = |source: &Path, target: &str| bind(source, target, false);

        let workspace = self.dirs.workspace();
        let mut mounts = vec![
            bind(
                &workspace,
                WORKSPACE,
                self.spec.tier.lets_the_worker_write(),
            ),
            bind(&self.dirs.output(), OUTPUT, true),
            read_only(&self.dirs.control(), CONTROL),
            read_only(self.helper, HELPER),
            read_only(&self.sockets, SOCKETS),
        ];
        for file in self.system_files() {
            mounts.push(read_only(&file.source, file.target));
        }

        // A scratch repository is a plain part of the workspace. It must not be mounted, since an
        // earlier step could have replaced it with a link.
        if !self.spec.may_write_git() {
            let shadow = workspace.join(".git");
            mounts.push(read_only(&shadow, &format!("{WORKSPACE}/.git")));
        }
        mounts
    }

    /// What these file systems hold counts as the container's memory.
    fn tmpfs(&self) -> HashMap<String, String> {
        let Owner { uid, gid } = self.user;
        let options = |size: u64| format!("rw,exec,nosuid,nodev,size={size},uid={uid},gid={gid}");

        let mut tmpfs = HashMap::new();
        for path in &self.image_volumes {
            tmpfs.insert(path.clone(), options(SMALL_TMPFS));
        }
        for path in ["/tmp", HOME] {
            tmpfs.insert(path.into(), options(self.sandbox.limits.memory_bytes / 2));
        }
        tmpfs
    }
}

/// Returns the paths of an image's declared volumes that each need a tmpfs on top.
///
/// The engine would otherwise back each of them with a writable directory of the host.
pub fn volumes_to_cover(declared: Vec<String>) -> Result<Vec<String>> {
    const MOUNTED: [&str; 3] = [WORKSPACE, OUTPUT, CONTROL];

    let mut to_cover = Vec::new();
    for volume in declared {
        let path: PathBuf = Path::new("/").join(&volume).components().collect();
        if MOUNTED.iter().any(|own| path == Path::new(own)) {
            continue;
        }

        let is_inside_ours =
            path.starts_with(PRIVATE) || MOUNTED.iter().any(|own| path.starts_with(own));
        let is_the_root = path.parent().is_none();
        let leads_upwards = path.components().any(|part| part == Component::ParentDir);
        if is_inside_ours || is_the_root || leads_upwards {
            bail!(
                "the image declares the volume {volume}, where Cordon mounts its own. Build it \
                 without that volume"
            );
        }
        to_cover.push(path.to_string_lossy().into());
    }
    Ok(to_cover)
}

/// Returns the start of the worker command that runs the probe of `cordon doctor` in a sandbox.
pub fn probe_command() -> Vec<String> {
    vec![HELPER.into(), PROBE.into()]
}
