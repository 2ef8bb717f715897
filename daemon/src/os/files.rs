//! File operations that hold up against whatever a worker left behind.

use std::{
    fs::{
        File, Metadata, Permissions, {self},
    },
    io::{
        Read, {self},
    },
    os::unix::fs::{PermissionsExt, lchown},
    path::Path,
};

/// The longest path that `remove_tree` goes into. Anything deeper is moved up first.
const DEEPEST: usize = 3000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

impl Owner {
    pub fn take(self, path: &Path) -> io::Result<()> {
        lchown(path, Some(self.uid), Some(self.gid))
    }
}

/// Gives back the rights that a worker took from the owner. `metadata` must not come from following a link.
pub fn allow_owner(path: &Path, metadata: &Metadata, rights: u32) -> io::Result<()> {
    let mode = metadata.permissions().mode();
    if metadata.is_symlink() || mode & rights == rights {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(mode & 0o777 | rights))
}

/// Removes a directory in which nothing is running, if it exists.
///
/// `fs::remove_dir_all` fails on an unreadable directory, and overflows its stack on a very deep one.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    match fs::symlink_metadata(root) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => allow_owner(root, &other?, 0o700)?,
    }
    let mut pending = vec![(root.to_owned(), false)];
    while let Some((directory, emptied)) = pending.pop() {
        if emptied {
            fs::remove_dir(directory)?;
            continue;
        }
        pending.push((directory.clone(), true));
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let mut path = entry.path();
            if !entry.file_type()?.is_dir() {
                fs::remove_file(path)?;
                continue;
            }
            allow_owner(&path, &entry.metadata()?, 0o700)?;
            if path.as_os_str().len() > DEEPEST {
                let nearer = tempfile::tempdir_in(root)?.keep();
                fs::rename(path, &nearer)?;
                path = nearer;
            }
            pending.push((path, false));
        }
    }
    Ok(())
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("is missing")]
    Missing,
    #[error("is not a regular file")]
    NotRegular,
    #[error("is larger than {0}")]
    TooLarge(bytesize::ByteSize),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Opens a file that a dead worker left directly in `directory`.
pub fn open_left_file(
    directory: &Path,
    name: &str,
    limit: bytesize::ByteSize,
) -> Result<impl Read + use<>, Unreadable> {
    allow_owner(directory, &fs::symlink_metadata(directory)?, 0o700)?;
    let path = directory.join(name);
    let metadata = match fs::symlink_metadata(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Unreadable::Missing),
        other => other?,
    };
    if !metadata.is_file() {
        return Err(Unreadable::NotRegular);
    }
    if metadata.len() > limit.as_u64() {
        return Err(Unreadable::TooLarge(limit));
    }
    allow_owner(&path, &metadata, 0o400)?;
    Ok(File::open(path)?.take(limit.as_u64()))
}

/// Makes a directory of our own, and all that is in it, outlast a power cut.
pub fn sync_tree(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    }
    File::open(path)?.sync_all()
}

/// Runs file-system work off the async threads.
pub async fn blocking<T, E>(work: impl FnOnce() -> Result<T, E> + Send + 'static) -> Result<T, E>
where
    T: Send + 'static,
    E: From<io::Error> + Send + 'static,
{
    tokio::task::spawn_blocking(work)
        .await
        .map_err(io::Error::from)?
}

/// The names in a directory of our own that parse as `T`. A missing directory has none.
pub fn names_in<T: std::str::FromStr>(directory: &Path) -> io::Result<Vec<T>> {
    match fs::read_dir(directory) {
        Ok(entries) => Ok(entries
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// Removes a file, a link or a tree, if it is there.
pub fn remove_any(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => remove_tree(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
