//! Carries out the daemon's orders on a volume in which nothing else is running.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File, Permissions},
    io::{self, BufRead, Read, Write},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{MetadataExt, PermissionsExt, lchown, symlink},
    },
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use super::{
    format::{Choice, FileKind, FileRecord, Listed, MAX_LISTED_PATH, Order, is_git_metadata},
    sha256::Sha256,
};
use crate::wire::{WriteWire, copy_exactly};

/// Carries out orders on the volume at `root`, up to [`Order::Done`]. The caller answers that one.
///
/// The outer error means that the stream is of no more use. The inner error is that of the first
/// change which failed. Later changes are read and dropped, so that the daemon gets its answer.
pub fn serve(
    root: &Path,
    orders: &mut impl BufRead,
    replies: &mut impl Write,
) -> io::Result<io::Result<()>> {
    let below_root = |path: &[u8]| root.join(OsStr::from_bytes(path));
    let mut changed = Ok(());
    let mut list = List::default();

    loop {
        match Order::read_from(orders)? {
            Order::Put(record) => {
                let path = below_root(&record.path);
                let mut content = orders.take(record.length);
                if changed.is_ok() {
                    changed = put(root, &path, &record, &mut content).map_err(about(&path));
                }
                io::copy(&mut content, &mut io::sink())?;
            }
            Order::Remove(path) => {
                let path = below_root(&path);
                changed = changed.and_then(|()| remove(&path).map_err(about(&path)));
            }
            Order::List {
                top,
                is_shallow,
                git_depth,
            } => {
                list = List {
                    top: below_root(&top),
                    is_shallow,
                    git_depth,
                    entries: Vec::new(),
                };
                list.send(replies)?;
            }
            Order::Digests(choice) => list.send_digests(&choice, replies)?,
            Order::Contents(choice) => list.send_contents(&choice, replies)?,
            Order::Done => return Ok(changed),
        }
        replies.flush()?;
    }
}

fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn put(root: &Path, path: &Path, record: &FileRecord, content: &mut impl Read) -> io::Result<()> {
    let is_a_directory = fs::symlink_metadata(path).map(|found| found.is_dir());
    let stays = record.kind == FileKind::Directory && matches!(is_a_directory, Ok(true));
    if is_a_directory.is_ok() && !stays {
        remove(path)?;
    }

    let mut target = || -> io::Result<PathBuf> {
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes)?;
        Ok(OsString::from_vec(bytes).into())
    };
    match record.kind {
        FileKind::Directory if stays => {}
        FileKind::Directory => fs::create_dir(path)?,
        FileKind::Link => symlink(target()?, path)?,
        FileKind::HardLink => return fs::hard_link(root.join(target()?), path),
        FileKind::File => {
            let mut file = File::create_new(path)?;
            io::copy(content, &mut file)?;
            file.set_modified(UNIX_EPOCH + Duration::from_nanos(record.modified))?;
        }
    }

    // A change of owner clears the set-user-id bit, so it comes first.
    lchown(path, Some(record.uid), Some(record.gid))?;
    match record.kind {
        FileKind::Link => Ok(()),
        _ => fs::set_permissions(path, Permissions::from_mode(record.mode)),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}

/// A pod's keeper is not root, so it must open what the worker has closed. Root need not succeed.
fn allow_the_owner(path: &Path, rights: u32) {
    if let Ok(found) = fs::symlink_metadata(path)
        && found.mode() & rights != rights
    {
        fs::set_permissions(path, Permissions::from_mode(found.mode() | rights)).ok();
    }
}

/// The latest list, whose entries the daemon names by their places in it.
#[derive(Default)]
struct List {
    top: PathBuf,
    is_shallow: bool,
    git_depth: usize,
    /// The path of each entry, relative to `top`, and whether the entry is a link.
    entries: Vec<(Box<Path>, bool)>,
}

impl List {
    fn send(&mut self, replies: &mut impl Write) -> io::Result<()> {
        // A guest's root may have removed the directory, or put a link in its place.
        if fs::symlink_metadata(&self.top).is_ok_and(|found| found.is_dir()) {
            self.send_directory(Path::new(""), 1, replies)?;
        }
        Listed::write_end(replies)
    }

    /// The limit on a path's length also limits how deep this recurses.
    fn send_directory(
        &mut self,
        directory: &Path,
        depth: usize,
        replies: &mut impl Write,
    ) -> io::Result<()> {
        allow_the_owner(&self.top.join(directory), 0o500);
        let mut children = Vec::new();
        for child in fs::read_dir(self.top.join(directory))? {
            let child = child?;
            let found = child.metadata()?;
            children.push((
                child.file_name(),
                found.file_type(),
                found.mode(),
                found.len(),
            ));
        }
        children.sort_unstable_by(|one, other| one.0.cmp(&other.0));

        for (name, file_type, mode, size) in children {
            let path = directory.join(&name);
            let is_omitted = depth <= self.git_depth && is_git_metadata(name.as_bytes());
            let (kind, size) = match file_type {
                _ if is_omitted || path.as_os_str().len() > MAX_LISTED_PATH => continue,
                _ if file_type.is_dir() => (FileKind::Directory, 0),
                _ if file_type.is_file() => {
                    if mode & 0o400 == 0 {
                        allow_the_owner(&self.top.join(&path), 0o400);
                    }
                    (FileKind::File, size)
                }
                _ if file_type.is_symlink() => (FileKind::Link, size),
                _ => continue,
            };

            let listed = Listed {
                depth,
                name: name.into_vec(),
                kind,
                mode: mode & 0o777,
                size,
            };
            listed.write_to(replies)?;
            self.entries
                .push((path.as_path().into(), kind == FileKind::Link));
            if kind == FileKind::Directory && !self.is_shallow {
                self.send_directory(&path, depth + 1, replies)?;
            }
        }
        Ok(())
    }

    fn chosen(&self, choice: &Choice) -> impl Iterator<Item = (PathBuf, bool)> {
        let entries = self.entries.iter().enumerate();
        entries
            .filter(|(index, _)| choice.has(*index))
            .map(|(_, (path, is_link))| (self.top.join(path), *is_link))
    }

    fn send_digests(&self, choice: &Choice, replies: &mut impl Write) -> io::Result<()> {
        for (path, is_link) in self.chosen(choice) {
            let mut digest = Sha256::default();
            if is_link {
                digest.write_all(fs::read_link(path)?.as_os_str().as_bytes())?;
            } else {
                io::copy(&mut File::open(path)?, &mut digest)?;
            }
            replies.write_all(&digest.finish())?;
        }
        Ok(())
    }

    fn send_contents(&self, choice: &Choice, replies: &mut impl Write) -> io::Result<()> {
        for (path, is_link) in self.chosen(choice) {
            let found = fs::symlink_metadata(&path)?;
            let modified = found.modified()?.duration_since(UNIX_EPOCH);
            replies.put_number(modified.unwrap_or_default().as_nanos() as u64)?;

            if is_link {
                replies.write_all(fs::read_link(path)?.as_os_str().as_bytes())?;
            } else {
                copy_exactly(File::open(path)?, replies, found.len())?;
            }
        }
        Ok(())
    }
}
