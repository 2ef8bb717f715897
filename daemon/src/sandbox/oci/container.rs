//! The one container that Cordon asks for, and the check that the engine made just that.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Component, Path, PathBuf},
};

use anyhow::{Result, bail};
use bollard::models::{
    ContainerCreateBody, ContainerInspectResponse, HealthConfig, HostConfig, HostConfigLogConfig,
    Mount, MountType, ResourcesUlimits,
};

use crate::{
    domain::sandbox::{Limits, Network, Sandbox, StepSpec},
    os::files::Owner,
    sandbox::{HELPER_PATH, Inputs, environment::worker_environment, wire},
};

const WORKSPACE: &str = "/workspace";
const OUTPUT: &str = "/output";
const CONTROL: &str = "/cordon";
const HOME: &str = "/home/agent";
const PRIVATE: &str = "/.cordon";
const SMALL_TMPFS: u64 = 64 << 20;

pub struct Blueprint<'a> {
    pub name: &'a str,
    pub labels: HashMap<String, String>,
    pub spec: &'a StepSpec,
    pub container: &'a Sandbox,
    pub inputs: &'a Inputs,
    pub user: Owner,
    pub helper: &'a Path,
    /// The directory of the sockets for the log and the gateway.
    pub link: PathBuf,
    pub hosts: PathBuf,
    pub volumes: Vec<String>,
}

impl Blueprint<'_> {
    pub fn body(&self) -> ContainerCreateBody {
        let mut environment = worker_environment(
            self.spec,
            self.inputs,
            CONTROL.as_ref(),
            OUTPUT.as_ref(),
            HOME.as_ref(),
        );
        environment.extend(
            Some(self.container.limits.disk_bytes)
                .filter(|bytes| *bytes > 0)
                .map(|bytes| (wire::DISK_VARIABLE.into(), bytes.to_string())),
        );
        ContainerCreateBody {
            image: Some(self.container.image.to_string()),
            labels: Some(self.labels.clone()),
            hostname: Some("cordon".into()),
            user: Some(format!("{}:{}", self.user.uid, self.user.gid)),
            entrypoint: Some(vec![HELPER_PATH.into(), WORKSPACE.into()]),
            cmd: Some(self.spec.command.clone()),
            working_dir: Some(format!("{PRIVATE}/link")),
            env: Some(
                environment
                    .iter()
                    .map(|(name, value)| format!("{name}={value}"))
                    .collect(),
            ),
            // An image's health check would run its code outside the helper's care.
            healthcheck: Some(HealthConfig {
                test: Some(vec!["NONE".into()]),
                ..Default::default()
            }),
            // Setting up an empty network takes half the time of a start.
            network_disabled: Some(self.container.reach.network != Network::Unrestricted),
            host_config: Some(self.host_config()),
            ..Default::default()
        }
    }

    fn host_config(&self) -> HostConfig {
        let network = self.container.reach.network;
        let Limits {
            millicpus,
            memory_bytes,
            pids,
            ..
        } = self.container.limits;
        HostConfig {
            runtime: self.container.backend.runtime().map(Into::into),
            readonly_rootfs: Some(true),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(vec!["no-new-privileges".into()]),
            privileged: Some(false),
            init: Some(false),
            ipc_mode: Some("private".into()),
            network_mode: Some(
                if network == Network::Unrestricted {
                    self.name
                } else {
                    "none"
                }
                .into(),
            ),
            nano_cpus: Some(i64::from(millicpus) * 1_000_000),
            memory: Some(memory_bytes as i64),
            // This is memory and swap together.
            memory_swap: Some(memory_bytes as i64),
            pids_limit: Some(pids.into()),
            shm_size: Some(SMALL_TMPFS as i64),
            ulimits: Some(vec![ResourcesUlimits {
                name: Some("core".into()),
                soft: Some(0),
                hard: Some(0),
            }]),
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
        let bind = |source: &Path, target: String, read_only| Mount {
            typ: Some(MountType::BIND),
            source: Some(source.to_string_lossy().into()),
            target: Some(target),
            read_only: Some(read_only),
            ..Default::default()
        };
        vec![
            bind(
                &self.inputs.workspace,
                WORKSPACE.into(),
                !self.spec.tier.lets_the_worker_write(),
            ),
            bind(&self.inputs.output, OUTPUT.into(), false),
            bind(
                &self.inputs.workspace.join(".git"),
                format!("{WORKSPACE}/.git"),
                true,
            ),
            bind(&self.inputs.control, CONTROL.into(), true),
            bind(self.helper, HELPER_PATH.into(), true),
            bind(&self.link, format!("{PRIVATE}/link"), true),
            // Without a network the engine leaves this file empty, and `localhost` would not resolve.
            bind(&self.hosts, "/etc/hosts".into(), true),
        ]
    }

    /// What they hold counts as the container's memory.
    fn tmpfs(&self) -> HashMap<String, String> {
        let Owner { uid, gid } = self.user;
        let memory = self.container.limits.memory_bytes;
        let volumes = self
            .volumes
            .iter()
            .map(|volume| (volume.as_str(), SMALL_TMPFS));
        volumes
            .chain([("/tmp", memory / 2), (HOME, memory / 2)])
            .map(|(path, size)| {
                (
                    path.into(),
                    format!("rw,exec,nosuid,nodev,size={size},uid={uid},gid={gid}"),
                )
            })
            .collect()
    }
}

/// The engine would back each volume that an image declares with a writable directory of the host.
/// A tmpfs in its place prevents that.
pub fn volumes_to_cover(volumes: Vec<String>) -> Result<Vec<String>> {
    let mut to_cover = Vec::new();
    for volume in volumes {
        let path: PathBuf = Path::new("/").join(&volume).components().collect();
        if [WORKSPACE, OUTPUT, CONTROL]
            .iter()
            .any(|own| path == Path::new(own))
        {
            continue;
        }
        let inside = [WORKSPACE, OUTPUT, CONTROL, PRIVATE]
            .iter()
            .any(|own| path.starts_with(own));
        if inside
            || path.parent().is_none()
            || path.components().any(|part| part == Component::ParentDir)
        {
            bail!(
                "the image declares the volume {volume}, where Cordon mounts its own. Build it without that volume"
            );
        }
        to_cover.push(path.to_string_lossy().into());
    }
    Ok(to_cover)
}

/// The controls that were asked for and that the created container lacks.
pub fn differences(
    wanted: &ContainerCreateBody,
    created: &ContainerInspectResponse,
) -> Vec<&'static str> {
    let none = HostConfig::default();
    let (want, got) = (
        wanted.host_config.as_ref().unwrap_or(&none),
        created.host_config.as_ref().unwrap_or(&none),
    );
    let has = |list: &Option<Vec<String>>, word: &str| {
        list.iter().flatten().any(|entry| entry.starts_with(word))
    };
    let wanted_mounts: BTreeSet<_> = want
        .mounts
        .iter()
        .flatten()
        .map(|mount| (&mount.source, &mount.target, mount.read_only != Some(true)))
        .collect();
    let mounts = created
        .mounts
        .iter()
        .flatten()
        .filter(|mount| mount.typ.as_deref() != Some("tmpfs"));
    let mounts: BTreeSet<_> = mounts
        .map(|mount| (&mount.source, &mount.destination, mount.rw != Some(false)))
        .collect();
    let checks = [
        (
            "the runtime",
            want.runtime.is_none() || got.runtime == want.runtime,
        ),
        (
            "the user",
            created.config.as_ref().map(|config| &config.user) == Some(&wanted.user),
        ),
        (
            "the user namespace",
            want.userns_mode.is_none() || got.userns_mode == want.userns_mode,
        ),
        (
            "the read-only root",
            got.readonly_rootfs == want.readonly_rootfs,
        ),
        (
            "dropped capabilities",
            has(&got.cap_drop, "ALL") && !has(&got.cap_add, "") && got.privileged != Some(true),
        ),
        (
            "no-new-privileges",
            has(&got.security_opt, "no-new-privileges"),
        ),
        ("the network mode", got.network_mode == want.network_mode),
        (
            "private namespaces",
            got.ipc_mode == want.ipc_mode && got.pid_mode.as_deref() != Some("host"),
        ),
        ("the CPU limit", got.nano_cpus == want.nano_cpus),
        ("the memory limit", got.memory == want.memory),
        ("the swap limit", got.memory_swap == want.memory_swap),
        ("the process limit", got.pids_limit == want.pids_limit),
        (
            "the tmpfs sizes",
            got.tmpfs == want.tmpfs && got.shm_size == want.shm_size,
        ),
        ("the mounts", mounts == wanted_mounts),
    ];
    checks
        .into_iter()
        .filter(|(_, holds)| !holds)
        .map(|(control, _)| control)
        .collect()
}
