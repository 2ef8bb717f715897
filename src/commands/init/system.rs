//! Checks and sets up the accounts of the service that the package installs.

use std::{env, os::unix::fs::MetadataExt, path::Path, process::Command};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{Group, User, geteuid};

use super::ask::Asker;
use crate::output;

/// The group whose members may use the service's console and approve plans.
pub const OPERATORS_GROUP: &str = "cordon-operators";
const SERVICE_USER: &str = "cordon";
const GROUP_READ_WRITE: u32 = 0o060;

/// The two groups on which the package's service depends.
pub struct Service {
    operators: Group,
    /// The group that may use the container engine's socket.
    engine_users: Group,
}

impl Service {
    /// Looks the groups up. It fails unless the caller is root, the package is installed, and
    /// some group other than root's may use the engine's socket.
    pub fn find(engine_socket: &Path) -> Result<Self> {
        ensure!(
            geteuid().is_root(),
            "--system needs root\nRun this command again with sudo."
        );

        let user = User::from_name(SERVICE_USER)?;
        let operators = match Group::from_name(OPERATORS_GROUP)? {
            Some(operators) if user.is_some() => operators,
            _ => bail!(
                "there is no user {SERVICE_USER}, or no group {OPERATORS_GROUP}\n\
                 Install the .deb, which makes them, or leave out --system."
            ),
        };

        Ok(Self {
            operators,
            engine_users: group_of_socket(engine_socket)?,
        })
    }

    /// Offers to let the service use the engine, and to let whoever ran sudo use the service.
    pub fn offer_group_memberships(&self, ask: &Asker) -> Result<()> {
        let purpose = "to start containers? That is as good as root";
        offer_to_join(SERVICE_USER, &self.engine_users, purpose, ask)?;

        if let Ok(person) = env::var("SUDO_USER")
            && person != "root"
        {
            offer_to_join(&person, &self.operators, "to approve without sudo?", ask)?;
        }
        Ok(())
    }
}

/// Returns the group that may use the engine's socket. Root's own group does not count.
fn group_of_socket(socket: &Path) -> Result<Group> {
    let metadata = socket.metadata().with_context(|| {
        format!(
            "there is no container engine at {}\n\
             Install and start Docker, or name a socket in DOCKER_HOST.",
            socket.display()
        )
    })?;

    let is_roots = metadata.gid() == 0;
    let is_open_to_its_group = metadata.mode() & GROUP_READ_WRITE == GROUP_READ_WRITE;
    match Group::from_gid(metadata.gid().into())? {
        Some(group) if is_open_to_its_group && !is_roots => Ok(group),
        _ => bail!(
            "only root may use {}, and the service is not root\n\
             Give that socket a group. For Podman, set SocketGroup= with \
             `systemctl edit podman.socket`.",
            socket.display()
        ),
    }
}

/// Offers to add a user to a group. `purpose` ends the question.
///
/// If the offer is declined or `usermod` fails, it prints the command to run by hand.
fn offer_to_join(user: &str, group: &Group, purpose: &str, ask: &Asker) -> Result<()> {
    if group.mem.iter().any(|member| member == user) {
        return Ok(());
    }

    let name = &group.name;
    let by_hand = format!("sudo usermod --append --groups {name} {user}");
    if !ask.confirm(&format!("Add {user} to the group {name}, {purpose}"), true)? {
        return output::line(format!("! To do that later: {by_hand}"));
    }

    let status = Command::new("/usr/sbin/usermod")
        .args(["--append", "--groups", name, "--", user])
        .status();
    if status.is_ok_and(|status| status.success()) {
        output::line(format!("Added {user} to the group {name}."))
    } else {
        output::line(format!("! That failed. Try it by hand: {by_hand}"))
    }
}
