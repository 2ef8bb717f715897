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
use cordon_helper::{DISK_VARIABLE, PROBE, Role};

use crate::{
    domain::sandbox::{Network, Sandbox, StepSpec},
    os::files::Owner,
    sandbox::{
        environment::{WorkerPaths, worker_environment},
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
    /// The helper's program, on the host.
    pub helper: &'a Path,
    /// The directory on the host that has the sockets for the log and the gateway.
    pub sockets: PathBuf,
    /// The file on the host that becomes `/etc/hosts`.
    pub hosts: PathBuf,
    /// The paths from [`volumes_to_cover`].
    pub image_volumes: Vec<String>,
    /// The variables that the image sets, each as `NAME=value`.
    pub image_environment: &'a [String],
}

impl ContainerRequest<'_> {
    /// Returns the request in the form of the Docker API.
    pub fn body(&self) -> ContainerCreateBody {
        let entrypoint = [HELPER, Role::InSandbox.argument(), WORKSPACE];
        ContainerCreateBody {
            image: Some(self.sandbox.image.to_string()),
            labels: Some(self.labels.clone()),
            hostname: Some("cordon".into()),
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

    fn environment(&self) -> Vec<String> {
        let mut of_the_image = self.image_environment.iter();
        let image_path = of_the_image.find_map(|variable| variable.strip_prefix("PATH="));
        let paths = WorkerPaths {
            control: CONTROL.as_ref(),
            output: OUTPUT.as_ref(),
            home: HOME.as_ref(),
            programs: image_path.unwrap_or(USUAL_PATH),
        };
        let mut variables = worker_environment(self.spec, self.dirs, &paths, self.model_token);

        let disk_bytes = self.sandbox.limits.disk_bytes;
        if disk_bytes > 0 {
            variables.push((DISK_VARIABLE.into(), disk_bytes.to_string()));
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
        vec![
            bind(
                &workspace,
                WORKSPACE,
                self.spec.tier.lets_the_worker_write(),
            ),
            bind(&self.dirs.output(), OUTPUT, true),
            read_only(&workspace.join(".git"), &format!("{WORKSPACE}/.git")),
            read_only(&self.dirs.control(), CONTROL),
            read_only(self.helper, HELPER),
            read_only(&self.sockets, SOCKETS),
            // With no network the engine leaves this file empty, and `localhost` would not resolve.
            read_only(&self.hosts, "/etc/hosts"),
        ]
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
