//! Reads a workspace while its worker runs, and may swap any path for a link or a pipe.
//!
//! So no path of that workspace is ever given to the system as a whole, and nothing there is
//! changed. Whatever cannot be read just now is left out.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, Read},
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{MetadataExt, PermissionsExt, symlink},
        },
    },
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, openat, readlinkat};

use super::walk::{Found, classify};
use crate::os::{
    beneath::{READING, open_directory, open_parent},
    files::metadata_if_present,
};

/// A workspace that is in use, and the private directory that its files are copied to.
#[derive(Clone)]
pub(super) struct LiveTree {
    root: PathBuf,
    copies: PathBuf,
}

impl LiveTree {
    /// Names the workspace at `root`. Nothing else may write to `copies`.
    pub fn new(root: PathBuf, copies: PathBuf) -> Self {
        Self { root, copies }
    }

    /// Does what [`super::walk::walk`] does for a workspace in which nothing runs.
    pub fn walk<E>(&self, mut visit: impl FnMut(&Path, Found) -> Result<bool, E>) -> Result<(), E> {
        let mut pending = vec![PathBuf::new()];
        while let Some(directory) = pending.pop() {
            // A name that is removed and made again can be listed twice.
            let mut seen = HashSet::new();
            for entry in self.list(&directory).into_iter().flatten().flatten() {
                let path = directory.join(entry.file_name());
                if path == Path::new(".git") || !seen.insert(entry.file_name()) {
                    continue;
                }
                let Ok(found) = classify(&entry, &path) else {
                    continue;
                };

                let is_directory = matches!(found, Found::Directory);
                if visit(&path, found)? && is_directory {
                    pending.push(path);
                }
            }
        }
        Ok(())
    }

    /// Copies a link, or up to `bytes` of a regular file. A path is copied only once.
    pub fn copy(&self, path: &Path, is_link: bool, bytes: u64) -> io::Result<()> {
        // The walk went into no link, and listed no name twice. So no copy is below a link.
        let copy = self.copies.join(path);
        if metadata_if_present(&copy)?.is_some() {
            return Ok(());
        }
        fs::create_dir_all(copy.with_file_name(""))?;

        let (parent, name) = open_parent(&self.root, path.as_os_str().as_bytes())?;
        if is_link {
            let target = readlinkat(parent, name, Vec::new())?;
            return symlink(OsStr::from_bytes(target.as_bytes()), copy);
        }

        let file = File::from(openat(parent, name, READING, Mode::empty())?);
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let mut copy = File::create_new(copy)?;
        io::copy(&mut file.take(bytes), &mut copy)?;
        copy.set_permissions(Permissions::from_mode((metadata.mode() & 0o100) | 0o600))
    }

    fn list(&self, directory: &Path) -> io::Result<fs::ReadDir> {
        let (parent, name) = open_parent(&self.root, directory.as_os_str().as_bytes())?;
        let opened = open_directory(&parent, name)?;
        // This names the very directory that is open, wherever it has been moved to.
        fs::read_dir(format!("/proc/self/fd/{}", opened.as_raw_fd()))
    }
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    #[test]
    fn a_path_that_became_a_link_or_a_pipe_after_the_walk_is_not_read() {
        let root = TempDir::new().unwrap();
        let [tree, copies, outside] = ["tree", "copies", "outside"].map(|it| root.path().join(it));
        for directory in [&tree, &copies, &outside] {
            fs::create_dir(directory).unwrap();
        }
        fs::write(outside.join("secret"), "secret").unwrap();
        symlink(&outside, tree.join("directory")).unwrap();
        symlink(outside.join("secret"), tree.join("file")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, tree.join("pipe"), Mode::RUSR).unwrap();
        fs::write(tree.join("grown"), "1234").unwrap();

        let live = LiveTree::new(tree, copies.clone());
        for path in ["directory/secret", "file", "pipe"] {
            assert!(live.copy(path.as_ref(), false, 100).is_err(), "{path}");
        }
        assert!(live.list("directory".as_ref()).is_err());

        live.copy("grown".as_ref(), false, 2).unwrap();
        assert_eq!(fs::read(copies.join("grown")).unwrap(), b"12");
    }
}
