//! The file that `stop-all` leaves. While it is there nothing runs, polls or is published.
//!
//! It is a file, so that it can be made while the daemon is dead or hung.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

/// The path of the stop file. Only its presence matters, and it has no content.
#[derive(Clone)]
pub struct StopFile(PathBuf);

impl StopFile {
    /// Returns the stop file of a state directory, without touching the disk.
    pub fn in_state(directory: &Path) -> Self {
        Self(directory.join("stopped"))
    }

    /// Returns true if the file is there now.
    pub fn is_set(&self) -> bool {
        self.0.exists()
    }

    /// Makes the file if it is not there, and syncs its directory so that it outlasts a crash.
    pub fn set(&self) -> io::Result<()> {
        if !self.is_set() {
            File::options()
                .mode(0o600)
                .append(true)
                .create(true)
                .open(&self.0)?;
        }

        let directory = self.0.parent().unwrap_or(&self.0);
        File::open(directory)?.sync_all()
    }

    /// Removes the file, if it is there.
    pub fn lift(&self) -> io::Result<()> {
        if self.is_set() {
            fs::remove_file(&self.0)
        } else {
            Ok(())
        }
    }
}
