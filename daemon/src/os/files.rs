//! File operations that hold up against whatever a worker left behind.
//!
//! All of them block. Async code runs a slow one through [`blocking`].

use std::{
    fs::{self, File, Metadata, Permissions},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt, lchown},
    path::{Path, PathBuf},
    str::FromStr,
};

use bytesize::ByteSize;

/// The longest path that [`remove_tree`] goes into. A deeper directory is moved up first, so that
/// no path passes the system's limit.
const MAX_ENTERED_PATH: usize = 3000;

/// The user and group that own a worker's files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Owner {
    /// The user's id on the host.
    pub uid: u32,
    /// The group's id on the host.
    pub gid: u32,
}

impl Owner {
    /// Returns true if this user and group own the file already.
    pub fn owns(self, metadata: &Metadata) -> bool {
        metadata.uid() == self.uid && metadata.gid() == self.gid
    }

    /// Makes this user and group own `path`. A link itself is changed, and never its target.
    pub fn chown(self, path: &Path) -> io::Result<()> {
        lchown(path, Some(self.uid), Some(self.gid))
    }
}

/// Runs file-system work off the async threads.
///
/// The work goes on even if the future is dropped. A panic in it becomes an error.
pub async fn blocking<T, E>(work: impl FnOnce() -> Result<T, E> + Send + 'static) -> Result<T, E>
where
    T: Send + 'static,
    E: From<io::Error> + Send + 'static,
{
    tokio::task::spawn_blocking(work)
        .await
        .map_err(io::Error::from)?
}

/// Adds the mode bits `rights` to `path`, in case a worker took them away. A link is left alone.
///
/// `metadata` must not come from following a link.
pub fn allow_owner(path: &Path, metadata: &Metadata, rights: u32) -> io::Result<()> {
    let mode = metadata.permissions().mode();
    let has_the_rights = mode & rights == rights;
    if metadata.is_symlink() || has_the_rights {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode((mode & 0o777) | rights))
}

/// Removes a file, a link or a tree, if it is there. A link is never followed.
pub fn remove_any(path: &Path) -> io::Result<()> {
    match metadata_if_present(path)? {
        Some(metadata) if metadata.is_dir() => remove_tree(path),
        Some(_) => fs::remove_file(path),
        None => Ok(()),
    }
}

/// Removes a directory in which nothing is running, if it exists.
///
/// [`fs::remove_dir_all`] would fail on an unreadable directory, and would overflow its stack on a
/// very deep one.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    enum Task {
        Empty(PathBuf),
        RemoveEmptied(PathBuf),
    }

    let Some(metadata) = metadata_if_present(root)? else {
        return Ok(());
    };
    allow_owner(root, &metadata, 0o700)?;

    let mut tasks = vec![Task::Empty(root.to_owned())];
    while let Some(task) = tasks.pop() {
        match task {
            Task::Empty(directory) => {
                let subdirectories = remove_files_in(&directory, root)?;
                tasks.push(Task::RemoveEmptied(directory));
                tasks.extend(subdirectories.into_iter().map(Task::Empty));
            }
            Task::RemoveEmptied(directory) => fs::remove_dir(directory)?,
        }
    }
    Ok(())
}

/// Removes all but the subdirectories of `directory`, and returns those, ready to be entered.
///
/// A subdirectory with a very long path is moved up into `root`.
fn remove_files_in(directory: &Path, root: &Path) -> io::Result<Vec<PathBuf>> {
    let mut subdirectories = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let mut path = entry.path();
        if !entry.file_type()?.is_dir() {
            fs::remove_file(path)?;
            continue;
        }

        allow_owner(&path, &entry.metadata()?, 0o700)?;
        if path.as_os_str().len() > MAX_ENTERED_PATH {
            let shorter = tempfile::tempdir_in(root)?.keep();
            fs::rename(path, &shorter)?;
            path = shorter;
        }
        subdirectories.push(path);
    }
    Ok(subdirectories)
}

/// The reason that a worker's file cannot be read. The caller puts the file's name before it.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// The worker left nothing with that name.
    #[error("is missing")]
    Missing,
    /// The name belongs to a link, a directory, a pipe or the like.
    #[error("is not a regular file")]
    NotRegular,
    /// The file is past this limit.
    #[error("is larger than {0}")]
    TooLarge(ByteSize),
    /// The host is at fault, and not the worker.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Opens a regular file of up to `limit` bytes, which a dead worker left directly in `directory`.
pub fn open_left_file(
    directory: &Path,
    name: &str,
    limit: ByteSize,
) -> Result<impl Read + use<>, Unreadable> {
    allow_owner(directory, &fs::symlink_metadata(directory)?, 0o700)?;

    let path = directory.join(name);
    let metadata = metadata_if_present(&path)?.ok_or(Unreadable::Missing)?;
    if !metadata.is_file() {
        return Err(Unreadable::NotRegular);
    }
    if metadata.len() > limit.as_u64() {
        return Err(Unreadable::TooLarge(limit));
    }

    allow_owner(&path, &metadata, 0o400)?;
    Ok(File::open(path)?.take(limit.as_u64()))
}

/// Syncs a directory and all that is in it, so that they outlast a power cut.
///
/// This follows links, so the directory must be the daemon's own.
pub fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        for entry in fs::read_dir(path)? {
            sync_tree(&entry?.path())?;
        }
    }
    File::open(path)?.sync_all()
}

/// Returns the names that parse as `T` in one of the daemon's own directories.
///
/// A missing directory has no names.
pub fn names_in<T: FromStr>(directory: &Path) -> io::Result<Vec<T>> {
    let entries = match fs::read_dir(directory) {
        Ok(entries) => entries,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        Err(error) => return Err(error),
    };
    let names = entries.filter_map(|entry| {
        let name = entry.ok()?.file_name();
        name.to_str()?.parse().ok()
    });
    Ok(names.collect())
}

/// Returns the metadata of `path` without following a link, or `None` if nothing is there.
pub fn metadata_if_present(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Ok(metadata) => Ok(Some(metadata)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
