//! Decides what a service's image expects: its user, and the directories that it writes to.
//!
//! Stock images start as root, hand their directories to a user of their own, and become that user.
//! They skip all this if they are started as that user, and find the directories writable.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bollard::models::ImageConfig;
use bytesize::ByteSize;

use super::container::place_for_a_tmpfs;
use crate::{domain::sandbox::Service, os::files::Owner, sandbox::accounts::Accounts};

/// The directories that every service can write. Sockets and files of process ids go there.
pub const ALWAYS_WRITABLE: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/var/run"];
/// A working directory with more than this holds the program, and not its data.
pub const MAX_WORKING_DIRECTORY: ByteSize = ByteSize::mib(1);

/// What a service needs, by the [`candidates`] that have been looked at so far.
pub struct ServiceNeeds {
    /// The image's own user, if it has one other than root.
    pub user: Option<Owner>,
    /// The directories that each get a file system in memory.
    pub writable: Vec<String>,
}

/// Why a directory is to be writable.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// The image declares it as a volume, or the config lists it.
    Data,
    WorkingDirectory,
    Temporary,
}

/// What the image has at one path.
pub enum Found {
    Nothing,
    Directory(Owner),
    /// A link, a file or the like.
    Other,
}

impl ServiceNeeds {
    /// Starts with the user that the image declares, and with no directory.
    pub fn new(config: &ImageConfig, accounts: &Accounts) -> Result<Self> {
        Ok(Self {
            user: declared_user(config, accounts)?,
            writable: Vec::new(),
        })
    }

    /// Returns true if an earlier directory makes this candidate needless.
    pub fn covers(&self, path: &Path, purpose: Purpose) -> bool {
        self.writable.iter().any(|other| match purpose {
            // A volume inside a volume still needs a file system of its own.
            Purpose::Data => path == Path::new(other),
            Purpose::WorkingDirectory | Purpose::Temporary => path.starts_with(other),
        })
    }

    /// Takes note of what the image has at a candidate.
    pub fn add(&mut self, path: &Path, purpose: Purpose, found: Found, accounts: &Accounts) {
        match (found, purpose) {
            // `/var/run` is usually a link to `/run`.
            (Found::Other, Purpose::WorkingDirectory | Purpose::Temporary) => return,
            (Found::Directory(owner), Purpose::Data | Purpose::WorkingDirectory) => {
                let owner = Some(owner).filter(|owner| owner.uid != 0);
                self.user = self.user.or(owner).or_else(|| accounts.at_home_in(path));
            }
            (Found::Nothing | Found::Directory(_) | Found::Other, _) => {}
        }
        self.writable.push(path.to_string_lossy().into());
    }
}

fn declared_user(config: &ImageConfig, accounts: &Accounts) -> Result<Option<Owner>> {
    let name = config.user.as_deref().unwrap_or_default();
    if matches!(name.split(':').next(), Some("" | "root" | "0")) {
        return Ok(None);
    }

    let user = accounts.resolve(name).with_context(|| {
        format!("the image's user {name:?} is not in its /etc/passwd. Use another image")
    })?;
    Ok(Some(user).filter(|user| user.uid != 0))
}

/// Lists the directories that may be writable. Those that tell most about the user come first.
pub fn candidates(service: &Service, config: &ImageConfig) -> Result<Vec<(PathBuf, Purpose)>> {
    let mut volumes = config.volumes.clone().unwrap_or_default();
    volumes.sort();

    let mut candidates = Vec::new();
    for volume in volumes.iter().chain(&service.writable) {
        let Some(path) = place_for_a_tmpfs(volume) else {
            bail!("{volume} cannot be made writable, since Cordon mounts its own files there");
        };
        candidates.push((path, Purpose::Data));
    }

    let working_directory = config.working_dir.as_deref().and_then(place_for_a_tmpfs);
    candidates.extend(working_directory.map(|path| (path, Purpose::WorkingDirectory)));
    candidates.extend(ALWAYS_WRITABLE.map(|path| (path.into(), Purpose::Temporary)));
    Ok(candidates)
}
