//! Lists a tree that a worker may have shaped. The walk opens no file and follows no link.
//!
//! A path can be trusted between two calls only because nothing else is running in the tree.

use std::{
    fs::{self, DirEntry, Metadata},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::os::files::{allow_owner, blocking};

/// The longest path in a tree. It leaves room for the state directory within the system's limit of
/// 4,096 bytes.
const MAX_PATH: usize = 2048;

/// What the walk found at a path.
pub(super) enum Found {
    /// A regular file or a symbolic link.
    Leaf(Metadata),
    /// A real directory, never a link to one.
    Directory,
    /// Something that git cannot store, with the reason.
    Unstorable(&'static str),
}

/// Calls `visit` with each path below `root`, apart from the top `.git`.
///
/// The paths are relative to `root`. For a directory, `visit` returns whether to go into it.
pub(super) fn walk<E: From<io::Error>>(
    root: &Path,
    mut visit: impl FnMut(&Path, Found) -> Result<bool, E>,
) -> Result<(), E> {
    let mut pending = vec![PathBuf::new()];
    while let Some(directory) = pending.pop() {
        let full_path = root.join(&directory);
        allow_owner(&full_path, &fs::symlink_metadata(&full_path)?, 0o700)?;

        for entry in fs::read_dir(full_path)? {
            let entry = entry?;
            let path = directory.join(entry.file_name());
            if path == Path::new(".git") {
                continue;
            }

            let found = classify(&entry, &path)?;
            let is_directory = matches!(found, Found::Directory);
            let should_enter = visit(&path, found)?;
            if is_directory && should_enter {
                pending.push(path);
            }
        }
    }
    Ok(())
}

/// Says what an entry is, without following a link.
pub(super) fn classify(entry: &DirEntry, path: &Path) -> io::Result<Found> {
    let kind = entry.file_type()?;
    let found = if entry.file_name().eq_ignore_ascii_case(".git") {
        Found::Unstorable("git's own metadata")
    } else if path.as_os_str().len() > MAX_PATH {
        Found::Unstorable("the path is too long")
    } else if kind.is_dir() {
        Found::Directory
    } else if kind.is_file() || kind.is_symlink() {
        Found::Leaf(entry.metadata()?)
    } else {
        Found::Unstorable("a pipe, socket or device")
    };
    Ok(found)
}

/// Lets the owner read a leaf that the walk found, and returns the leaf's full path.
pub(super) fn make_readable(root: &Path, path: &Path) -> io::Result<PathBuf> {
    let full_path = root.join(path);
    allow_owner(&full_path, &fs::symlink_metadata(&full_path)?, 0o400)?;
    Ok(full_path)
}

/// Hard-links leaves that the walk found into a clean directory, where git may read them.
pub(super) async fn link_into(
    root: PathBuf,
    paths: Vec<PathBuf>,
    directory: PathBuf,
) -> io::Result<()> {
    blocking(move || {
        for path in &paths {
            let target = directory.join(path);
            if let Some(parent) = target.parent() {
                fs::create_dir_all(parent)?;
            }
            fs::hard_link(make_readable(&root, path)?, target)?;
        }
        Ok(())
    })
    .await
}

/// Joins paths as git reads them with `-z`: each one ends with a NUL.
pub(super) fn nul_terminated(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for path in paths {
        bytes.extend(path.as_ref().as_os_str().as_bytes());
        bytes.push(0);
    }
    bytes
}
