//! The file that `stop-all` leaves. While it is there nothing runs, polls or is published.
//!
//! It is a file, so that it can be made while the daemon is dead or hung.

use std::{
    fs::{
        File, {self},
    },
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

#[derive(Clone)]
pub struct StopFile(PathBuf);

impl StopFile {
    pub fn in_state(directory: &Path) -> Self {
        Self(directory.join("stopped"))
    }

    pub fn is_set(&self) -> bool {
        self.0.exists()
    }

    pub fn set(&self) -> io::Result<()> {
        if !self.is_set() {
            File::options()
                .mode(0o600)
                .append(true)
                .create(true)
                .open(&self.0)?;
        }
        File::open(self.0.parent().unwrap_or(&self.0))?.sync_all()
    }

    pub fn lift(&self) -> io::Result<()> {
        if self.is_set() {
            fs::remove_file(&self.0)
        } else {
            Ok(())
        }
    }
}
