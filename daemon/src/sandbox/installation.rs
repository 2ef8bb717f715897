//! What all executors of one state directory share.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use crate::domain::ids::{Digest, StepId};

/// The helper's program.
pub const HELPER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/cordon-helper"));

/// How the name of each seed starts.
pub const SEED_PREFIX: &str = "seed-";
/// How the name of each file starts that microVMs are made from.
pub const GUEST_PREFIX: &str = "guest-";

/// One state directory, as its executors see it.
#[derive(Clone)]
pub struct Installation {
    /// Tells this installation's sandboxes from others on the same backend.
    pub id: String,
    /// The path of the helper's program.
    pub helper: PathBuf,
    directory: PathBuf,
}

impl Installation {
    /// Writes the helper into `directory`, unless it is there already.
    pub fn new(directory: PathBuf, id: String) -> io::Result<Self> {
        Ok(Self {
            id,
            helper: install_helper(&directory)?,
            directory,
        })
    }

    /// Returns the directory that holds the helper, and the files of all executors.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the file with what a service's image has in its writable directories.
    pub fn seed(&self, key: &Digest) -> PathBuf {
        self.directory.join(format!("{SEED_PREFIX}{key:.16}"))
    }

    /// Returns the file of this `kind` that microVMs are made from, such as an image's disk.
    pub fn guest_file(&self, kind: &str, key: &Digest) -> PathBuf {
        self.directory
            .join(format!("{GUEST_PREFIX}{kind}-{key:.16}"))
    }

    /// Returns the directory that holds a directory for each step of the named executor.
    pub fn executor_dir(&self, executor: &str) -> PathBuf {
        self.directory.join(executor)
    }

    /// Returns the directory for an executor's own files about one step.
    pub fn step_dir(&self, executor: &str, step: StepId) -> PathBuf {
        self.executor_dir(executor).join(step.to_string())
    }
}

/// The file is named after its content, so an upgrade leaves the helpers of running steps alone.
fn install_helper(directory: &Path) -> io::Result<PathBuf> {
    let path = directory.join(format!("helper-{:.16}", Digest::of(HELPER)));
    if fs::read(&path).is_ok_and(|found| found == HELPER) {
        return Ok(path);
    }

    fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(HELPER)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(0o555))?;
    file.persist(&path)?;
    Ok(path)
}
