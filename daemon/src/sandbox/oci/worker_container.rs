//! What a worker's container has: its volume, its home, and the variables of its contract.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, bail};
use bollard::models::{ImageConfig, Mount};
use cordon_helper::{DISK_VARIABLE, PROBE, Role, SCRATCH_VARIABLE, terminal::SHELL_VARIABLE};

use super::container::{
    Attachment, Container, HELPER, SMALL_TMPFS, Slot, bind, place_for_a_tmpfs, read_only,
};
use crate::{
    domain::sandbox::{Network, Sandbox, StepSpec},
    os::files::Owner,
    sandbox::{
        accounts::Accounts,
        environment::{Surroundings, value_in, worker_environment},
        volume::RunDirs,
    },
};

/// Where a container sees the workspace.
pub const WORKSPACE: &str = "/workspace";
/// Where a container sees the output directory.
pub const OUTPUT: &str = "/output";
/// Where a container sees the control files.
pub const CONTROL: &str = "/cordon";
/// The worker's home.
pub const HOME: &str = "/home/agent";
/// The `PATH` that engines give a container whose image sets none.
pub const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// All that differs from one worker's container to the next.
pub struct WorkerContainer<'a> {
    pub slot: &'a Slot,
    pub labels: HashMap<String, String>,
    pub spec: &'a StepSpec,
    pub sandbox: &'a Sandbox,
    pub dirs: &'a RunDirs,
    pub model_token: Option<&'a str>,
    pub user: Owner,
    pub image: &'a ImageConfig,
    /// The accounts of the image, which need not list the user.
    pub image_accounts: &'a Accounts,
    /// The helper's program, on the host.
    pub helper: &'a Path,
}

impl<'a> WorkerContainer<'a> {
    /// Returns the container to ask for.
    pub fn container(self) -> Result<Container<'a>> {
        let network = match self.sandbox.reach.network {
            // The step's network has the name of its container.
            Network::Unrestricted => Attachment::Bridge(&self.slot.name),
            Network::None | Network::Allowlist => Attachment::None,
        };
        Ok(Container {
            slot: self.slot,
            sandbox: self.sandbox,
            image: &self.sandbox.image,
            limits: self.sandbox.limits_of_the_worker(),
            network,
            user: self.user,
            accounts: self.image_accounts.with(self.user, HOME),
            helper: self.helper,
            role: vec![Role::InSandbox.argument().into(), WORKSPACE.into()],
            arguments: self.spec.command.clone(),
            environment: self.environment(),
            mounts: self.mounts(),
            tmpfs: self.tmpfs()?,
            labels: self.labels,
            jail: None,
        })
    }

    fn environment(&self) -> Vec<String> {
        let user = self.image_accounts.name_of(self.user);
        variables_in_a_container(self.spec, self.dirs, self.image, &user, self.model_token)
    }

    fn mounts(&self) -> Vec<Mount> {
        let workspace = self.dirs.workspace();
        let may_write = self.spec.tier.lets_the_worker_write();
        let mut mounts = vec![
            bind(&workspace, WORKSPACE, may_write),
            bind(&self.dirs.output(), OUTPUT, true),
            read_only(&self.dirs.control(), CONTROL),
        ];

        // A scratch repository is a plain part of the workspace. It must not be mounted, since an
        // earlier step could have replaced it with a link.
        if !self.spec.may_write_git() {
            let shadow = workspace.join(".git");
            mounts.push(read_only(&shadow, &format!("{WORKSPACE}/.git")));
        }
        mounts
    }

    fn tmpfs(&self) -> Result<HashMap<String, u64>> {
        let mut tmpfs = HashMap::new();
        for path in volumes_to_cover(self.image)? {
            tmpfs.insert(path, SMALL_TMPFS);
        }

        let memory_bytes = self.sandbox.limits_of_the_worker().memory_bytes;
        for path in ["/tmp", HOME] {
            tmpfs.insert(path.into(), memory_bytes / 2);
        }
        Ok(tmpfs)
    }
}

/// Returns the variables that a worker's helper gets on top of the image's, each as `NAME=value`.
pub fn variables_in_a_container(
    spec: &StepSpec,
    dirs: &RunDirs,
    image: &ImageConfig,
    user: &str,
    model_token: Option<&str>,
) -> Vec<String> {
    let image_environment = image.env.as_deref().unwrap_or_default();
    let surroundings = Surroundings {
        control: CONTROL.as_ref(),
        output: OUTPUT.as_ref(),
        home: HOME.as_ref(),
        programs: value_in(image_environment, "PATH").unwrap_or(USUAL_PATH),
        user: Some(user),
        image_environment,
    };
    let mut variables = worker_environment(spec, dirs, &surroundings, model_token);

    let limits = spec
        .confinement
        .sandbox()
        .map(Sandbox::limits_of_the_worker);
    let disk_bytes = limits.unwrap_or_default().disk_bytes;
    if disk_bytes > 0 {
        variables.insert(DISK_VARIABLE.into(), disk_bytes.to_string());
    }
    if spec.may_write_git() {
        variables.insert(SCRATCH_VARIABLE.into(), "1".into());
    }
    if spec.is_a_shell {
        variables.insert(SHELL_VARIABLE.into(), "1".into());
    }
    variables
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect()
}

/// Returns the paths of an image's declared volumes that each need a tmpfs on top.
///
/// The engine would otherwise back each of them with a writable directory of the host.
pub fn volumes_to_cover(image: &ImageConfig) -> Result<Vec<String>> {
    let mounted = [WORKSPACE, OUTPUT, CONTROL].map(Path::new);

    let mut to_cover = Vec::new();
    for volume in image.volumes.iter().flatten() {
        match place_for_a_tmpfs(volume) {
            Some(path) if mounted.contains(&&*path) => {}
            Some(path) if !mounted.iter().any(|own| path.starts_with(own)) => {
                to_cover.push(path.to_string_lossy().into());
            }
            Some(_) | None => bail!(
                "the image declares the volume {volume}, where Cordon mounts its own. Build it \
                 without that volume"
            ),
        }
    }
    Ok(to_cover)
}

/// Returns the start of the worker command that runs the probe of `cordon doctor` in a sandbox.
pub fn probe_command() -> Vec<String> {
    vec![HELPER.into(), PROBE.into()]
}
