//! Reads and changes a volume's directories on the host, and follows no link in them.

use std::{
    fs::{self, File, FileTimes, Metadata},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::Path,
    time::{Duration, UNIX_EPOCH},
};

use cordon_helper::wire::copy_exactly;
use rustix::fs::{Mode, OFlags, mkdirat, openat, symlinkat};
use sha2::{Digest, Sha256};

use crate::os::{beneath::open_parent, files::remove_any};

/// The directory that has the workspace and the output. Paths are relative to it.
#[derive(Clone, Copy)]
pub(super) struct HostTree<'a>(pub &'a Path);

/// A reader that hashes what is read through it.
pub(super) struct Hashing<R> {
    reader: R,
    hasher: Sha256,
}

impl HostTree<'_> {
    /// Returns the metadata of a path, if that path is there and leads through no link.
    pub fn metadata(self, path: &Path) -> Option<Metadata> {
        open_parent(self.0, path.as_os_str().as_bytes()).ok()?;
        fs::symlink_metadata(self.0.join(path)).ok()
    }

    /// Removes whatever is at a path.
    pub fn remove(self, path: &Path) -> io::Result<()> {
        match self.metadata(path) {
            Some(_) => remove_any(&self.0.join(path)),
            None => Ok(()),
        }
    }

    /// Makes sure that there is a directory at `path`. One that is there keeps what it holds.
    pub fn make_directory(self, path: &Path) -> io::Result<()> {
        if self.metadata(path).is_some_and(|found| found.is_dir()) {
            return Ok(());
        }
        self.remove(path)?;
        let (parent, name) = open_parent(self.0, path.as_os_str().as_bytes())?;
        Ok(mkdirat(parent, name, Mode::from(0o755))?)
    }

    /// Puts a link at `path`.
    pub fn make_link(self, path: &Path, target: &[u8]) -> io::Result<()> {
        self.remove(path)?;
        let (parent, name) = open_parent(self.0, path.as_os_str().as_bytes())?;
        Ok(symlinkat(target, parent, name)?)
    }

    /// Puts an empty file at `path`. It has no set-user-id bit, and its owner can always read it.
    pub fn make_file(self, path: &Path, mode: u32) -> io::Result<File> {
        self.remove(path)?;
        let (parent, name) = open_parent(self.0, path.as_os_str().as_bytes())?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from(mode & 0o777 | 0o400);

        let file = openat(parent, name, flags, mode)?;
        rustix::fs::fchmod(&file, mode)?;
        Ok(file.into())
    }
}

/// Fills a new file with `length` bytes, and gives it its time in nanoseconds since 1970.
pub(super) fn fill(
    mut file: File,
    content: impl Read,
    length: u64,
    modified: u64,
) -> io::Result<()> {
    copy_exactly(content, &mut file, length)?;
    file.set_times(FileTimes::new().set_modified(UNIX_EPOCH + Duration::from_nanos(modified)))
}

impl<R> Hashing<R> {
    /// Starts with nothing hashed.
    pub fn new(reader: R) -> Self {
        Self {
            reader,
            hasher: Sha256::new(),
        }
    }

    /// Returns the SHA-256 of what was read.
    pub fn digest(self) -> [u8; 32] {
        self.hasher.finalize().into()
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..length]);
        Ok(length)
    }
}
