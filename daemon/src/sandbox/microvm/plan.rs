//! Turns the containers that a step would have on the host into the plan of its guest.
//!
//! So a worker and a service find the same user, variables and files under both executors.

use std::{collections::BTreeMap, path::PathBuf};

use bollard::models::ImageConfig;
use cordon_helper::{
    DISK_VARIABLE, GATEWAY_ADDRESS, GATEWAY_PORT, GUEST_VARIABLE,
    microvm::{DockerPlan, Mount, Plan, Purpose, STAGE, SandboxPlan, WORKER, disk},
};

use crate::{
    domain::sandbox::variables::{CA_VARIABLES, NO_PROXY_VARIABLES, PROXY_VARIABLES},
    sandbox::{
        oci::{
            container::{Container, HELPER, HOST_NAME, SOCKETS},
            worker_container::{CONTROL, OUTPUT, USUAL_PATH, WORKSPACE},
        },
        transfer,
    },
};

/// Testcontainers would pull an image that cleans up after it. A guest leaves nothing to clean up.
const NO_REAPER: &str = "TESTCONTAINERS_RYUK_DISABLED";

/// A step's plan, as it is being drawn up.
pub struct Planner {
    pub plan: Plan,
    /// The files on the host that the plan needs, each with its name in the guest.
    pub files: Vec<(PathBuf, String)>,
}

impl Planner {
    /// Starts with no sandbox.
    pub fn new() -> Self {
        Self {
            plan: Plan::only_files(Purpose::Step),
            files: Vec::new(),
        }
    }

    /// Adds the next sandbox. The worker's must be the first. The container's files must be
    /// written.
    pub fn add(&mut self, container: &Container<'_>, image: &ImageConfig) {
        let in_memory = |target: &str, bytes| Mount {
            source: String::new(),
            target: target.into(),
            is_writable: true,
            bytes,
        };
        let mut mounts = vec![in_memory("/dev/shm", container.shared_memory_bytes())];
        mounts.extend(
            container
                .tmpfs
                .iter()
                .map(|(path, bytes)| in_memory(path, *bytes)),
        );

        for mount in container.all_mounts() {
            let target = mount.target.unwrap_or_default();
            if let Some(source) = self.source_of(&target, mount.source.unwrap_or_default()) {
                mounts.push(Mount {
                    source,
                    target,
                    is_writable: mount.read_only != Some(true),
                    bytes: 0,
                });
            }
        }
        // A directory then comes before the mounts inside it.
        mounts.sort_by(|one, other| one.target.cmp(&other.target));

        let command = [&[HELPER.into()], &container.role[..], &container.arguments].concat();
        self.plan.sandboxes.push(SandboxPlan {
            uid: container.user.uid,
            gid: container.user.gid,
            memory_bytes: container.limits.memory_bytes,
            pids: container.limits.pids,
            command,
            directory: SOCKETS.into(),
            environment: self.environment(container, image),
            mounts,
        });
    }

    /// Gives the worker a Docker daemon, which uses the worker's proxy.
    pub fn add_docker(&mut self, archive_bytes: u64) {
        let worker = &mut self.plan.sandboxes[WORKER];
        let name_of = |variable: &str| variable.split('=').next().unwrap_or_default().to_owned();
        if !worker.environment.iter().any(|it| name_of(it) == NO_REAPER) {
            worker.environment.push(format!("{NO_REAPER}=true"));
        }

        let shared = [&PROXY_VARIABLES[..], &NO_PROXY_VARIABLES, &CA_VARIABLES].concat();
        let gateway = format!("127.0.0.1:{GATEWAY_PORT}");
        let variables = worker.environment.iter();
        let mut environment: Vec<_> = variables
            .filter(|variable| shared.contains(&&*name_of(variable)))
            .map(|variable| variable.replace(GATEWAY_ADDRESS, &gateway))
            .collect();
        environment.push(format!("PATH={USUAL_PATH}"));

        self.plan.docker = Some(DockerPlan {
            archive_bytes,
            environment,
        });
    }

    /// Returns where the guest has what a container would see at `target`.
    fn source_of(&mut self, target: &str, on_the_host: String) -> Option<String> {
        let in_the_volume = |name| format!("{}/{name}", disk::path(disk::VOLUME));
        Some(match target {
            // The guest makes its own sockets.
            SOCKETS => return None,
            HELPER => "/init".into(),
            WORKSPACE => in_the_volume(transfer::WORKSPACE),
            OUTPUT => in_the_volume(transfer::OUTPUT),
            CONTROL => disk::path(disk::CONTROL),
            _ if target.starts_with(WORKSPACE) => disk::path(disk::GIT),
            _ => {
                let name = format!("file-{}", self.files.len());
                self.files.push((on_the_host.into(), name.clone()));
                format!("{STAGE}/{name}")
            }
        })
    }

    /// Lays the container's variables over the image's, and those over what an engine would set.
    fn environment(&self, container: &Container<'_>, image: &ImageConfig) -> Vec<String> {
        let home = container.accounts.home_of(container.user);
        let mut variables = BTreeMap::from([
            ("PATH", USUAL_PATH),
            ("HOSTNAME", HOST_NAME),
            ("HOME", home.as_deref().unwrap_or("/")),
        ]);
        let given = image.env.iter().flatten().chain(&container.environment);
        variables.extend(given.filter_map(|variable| variable.split_once('=')));

        // The size of the disk is the limit, so the helper has nothing to measure.
        variables.remove(DISK_VARIABLE);
        if self.plan.sandboxes.len() == WORKER {
            variables.insert(GUEST_VARIABLE, "1");
        }
        let variables = variables.iter();
        variables
            .map(|(name, value)| format!("{name}={value}"))
            .collect()
    }
}
