//! The accounts of the package's service.

use std::{env, os::unix::fs::MetadataExt, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use nix::unistd::{Group, User, geteuid};

use super::ask::Asker;
use crate::output;

pub const OPERATORS: &str = "cordon-operators";
const USER: &str = "cordon";

pub struct Service {
    operators: Group,
    /// The one that may use the engine.
    engine: Group,
}

impl Service {
    pub fn find(engine: &Path) -> Result<Self> {
        ensure!(
            geteuid().is_root(),
            "--system needs root\nRun it with sudo."
        );
        let (_, operators) = User::from_name(USER)?.zip(Group::from_name(OPERATORS)?).with_context(|| {
            format!("there is no user {USER}, or no group {OPERATORS}\nInstall the .deb, which makes them, or leave out --system.")
        })?;
        let socket = engine.metadata().with_context(|| {
            format!("there is no container engine at {}\nInstall and start Docker, or name a socket in DOCKER_HOST.", engine.display())
        })?;
        let group = Group::from_gid(socket.gid().into())?
            .filter(|_| socket.gid() != 0 && socket.mode() & 0o060 == 0o060);
        let engine = group.with_context(|| {
            format!(
                "only root may use {}, and the service is not root\nGive that socket a group. For Podman, set SocketGroup= with `systemctl edit podman.socket`.",
                engine.display()
            )
        })?;
        Ok(Self { operators, engine })
    }

    /// Offers to let the service use the engine, and whoever ran sudo use the service.
    pub fn admit(&self, ask: &Asker) -> Result<()> {
        join(
            USER,
            &self.engine,
            "to start containers? That is as good as root",
            ask,
        )?;
        let person = env::var("SUDO_USER").ok().filter(|name| name != "root");
        person.map_or(Ok(()), |name| {
            join(&name, &self.operators, "to approve without sudo?", ask)
        })
    }
}

fn join(user: &str, group: &Group, why: &str, ask: &Asker) -> Result<()> {
    let name = &group.name;
    if group.mem.iter().any(|member| member == user) {
        return Ok(());
    }
    let by_hand = format!("sudo usermod --append --groups {name} {user}");
    if !ask.confirm(&format!("Add {user} to the group {name}, {why}"), true)? {
        return output::line(format!("! To do that later: {by_hand}"));
    }
    let status = Command::new("/usr/sbin/usermod")
        .args(["--append", "--groups", name, "--", user])
        .status();
    output::line(match status {
        Ok(status) if status.success() => format!("Added {user} to the group {name}."),
        _ => format!("! That failed. Try it by hand: {by_hand}"),
    })
}
