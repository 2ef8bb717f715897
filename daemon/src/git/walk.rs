//! Lists a tree that a worker may have shaped. It opens no file and follows no link.
//!
//! Paths can be trusted between two calls only because nothing else is running in the tree.

use std::{
    fs::{
        DirEntry, Metadata, {self},
    },
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::os::files::{allow_owner, blocking};

/// Leaves room for the state directory within the system's limit of 4,096 bytes.
const MAX_PATH: usize = 2048;

pub enum Found {
    /// A regular file or a symbolic link.
    Leaf(Metadata),
    Directory,
    /// What git cannot store, with the reason.
    Unfit(&'static str),
}

/// Calls `visit` with each path below `root`, apart from the top `.git`.
/// `visit` returns whether to go into a directory.
pub fn walk<E: From<io::Error>>(
    root: &Path,
    mut visit: impl FnMut(&Path, Found) -> Result<bool, E>,
) -> Result<(), E> {
    let mut pending = vec![PathBuf::new()];
    while let Some(directory) = pending.pop() {
        let whole = root.join(&directory);
        allow_owner(&whole, &fs::symlink_metadata(&whole)?, 0o700)?;
        for entry in fs::read_dir(whole)? {
            let entry = entry?;
            let path = directory.join(entry.file_name());
            if path == Path::new(".git") {
                continue;
            }
            let found = classify(&entry, &path)?;
            let is_directory = matches!(found, Found::Directory);
            if visit(&path, found)? && is_directory {
                pending.push(path);
            }
        }
    }
    Ok(())
}

fn classify(entry: &DirEntry, path: &Path) -> io::Result<Found> {
    let kind = entry.file_type()?;
    Ok(if entry.file_name().eq_ignore_ascii_case(".git") {
        Found::Unfit("git's own metadata")
    } else if path.as_os_str().len() > MAX_PATH {
        Found::Unfit("the path is too long")
    } else if kind.is_dir() {
        Found::Directory
    } else if kind.is_file() || kind.is_symlink() {
        Found::Leaf(entry.metadata()?)
    } else {
        Found::Unfit("a pipe, socket or device")
    })
}

/// The whole path of a leaf that the walk found, made readable.
pub fn readable(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let whole = root.join(path);
    allow_owner(&whole, &fs::symlink_metadata(&whole)?, 0o400)?;
    Ok(whole)
}

/// Hard-links leaves that the walk found into a clean directory, where git may read them.
pub async fn link_into(root: PathBuf, paths: Vec<PathBuf>, directory: PathBuf) -> io::Result<()> {
    blocking(move || {
        paths.iter().try_for_each(|path| {
            let target = directory.join(path);
            target.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::hard_link(readable(&root, path)?, target)
        })
    })
    .await
}

/// Paths as git reads them with `-z`.
pub fn terminated<'a>(paths: impl Iterator<Item = &'a Path>, prefix: &str) -> Vec<u8> {
    paths
        .flat_map(|path| [prefix.as_bytes(), path.as_os_str().as_bytes(), b"\0"])
        .flatten()
        .copied()
        .collect()
}
