//! What a fresh checkout looked like, so that the files that a worker left alone need not be read.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::{self, Metadata},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use super::walk::{Found, walk};
use crate::files::Owner;

const MASKED: &str = "masked";

#[derive(Default)]
pub struct Baseline {
    pub files: HashMap<PathBuf, Stamp>,
    pub submodules: Vec<PathBuf>,
    /// Tracked, but kept out of the workspace.
    pub masked: Vec<PathBuf>,
}

/// A worker can restore a file's size and modification time, but not its change time.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    inode: u64,
    changed: i128,
    mode: u32,
    pub size: u64,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        let changed = i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec());
        Self { inode: metadata.ino(), changed, mode: metadata.mode(), size: metadata.len() }
    }

    pub fn is_link(self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }

    /// Whether git would give both the same mode.
    pub fn same_mode(self, other: Self) -> bool {
        const TYPE_AND_EXECUTABLE: u32 = 0o170_100;
        (self.mode ^ other.mode) & TYPE_AND_EXECUTABLE == 0
    }
}

impl Baseline {
    /// Hands a fresh checkout to the worker's user, and writes down what is in it.
    pub fn record(root: &Path, owner: Option<Owner>, masked: &[String], file: &Path) -> io::Result<()> {
        let mut record = Vec::new();
        masked.iter().for_each(|name| push_record(&mut record, MASKED, name.as_ref()));
        let mut latest = 0;
        let mut directories = Vec::new();
        walk(root, |path, found| {
            let whole = root.join(path);
            if let Some(owner) = owner {
                owner.take(&whole)?;
            }
            match found {
                Found::Leaf(metadata) => {
                    let stamp =
                        Stamp::of(&if owner.is_some() { fs::symlink_metadata(&whole)? } else { metadata });
                    latest = latest.max(stamp.changed);
                    let Stamp { inode, changed, mode, size } = stamp;
                    push_record(&mut record, &format!("{inode} {changed} {mode} {size}"), path);
                }
                Found::Directory => directories.push(path.to_owned()),
                // It could be changed without anybody seeing.
                Found::Unfit(why) => return Err(io::Error::new(io::ErrorKind::InvalidFilename, why)),
            }
            io::Result::Ok(true)
        })?;
        // Git checks out no empty directory, except in the place of a submodule.
        for directory in directories {
            if fs::read_dir(root.join(&directory))?.next().is_none() {
                push_record(&mut record, "", &directory);
            }
        }
        fs::write(file, record)?;
        outwait(latest, file)
    }

    pub fn load(file: &Path) -> io::Result<Self> {
        let record = fs::read(file)?;
        let mut baseline = Self::default();
        for (stamp, path) in records(&record) {
            let path = path.to_owned();
            if stamp.is_empty() {
                baseline.submodules.push(path);
            } else if stamp == MASKED.as_bytes() {
                baseline.masked.push(path);
            } else {
                baseline.files.insert(path, parse(stamp).ok_or(io::ErrorKind::InvalidData)?);
            }
        }
        Ok(baseline)
    }
}

/// The entries of a file that `push_record` filled.
pub fn records(record: &[u8]) -> impl Iterator<Item = (&[u8], &Path)> {
    let mut fields = record.split(|&byte| byte == 0);
    std::iter::from_fn(move || Some((fields.next()?, Path::new(OsStr::from_bytes(fields.next()?)))))
}

pub fn push_record(record: &mut Vec<u8>, stamp: &str, path: &Path) {
    record.extend([stamp.as_bytes(), b"\0", path.as_os_str().as_bytes(), b"\0"].concat());
}

fn parse(stamp: &[u8]) -> Option<Stamp> {
    let mut numbers = str::from_utf8(stamp).ok()?.split(' ');
    Some(Stamp {
        inode: numbers.next()?.parse().ok()?,
        changed: numbers.next()?.parse().ok()?,
        mode: numbers.next()?.parse().ok()?,
        size: numbers.next()?.parse().ok()?,
    })
}

/// File times move in ticks. An edit in the same tick as the checkout would leave the stamp as it was.
fn outwait(latest: i128, file: &Path) -> io::Result<()> {
    loop {
        let metadata = fs::metadata(file)?;
        if Stamp::of(&metadata).changed != latest {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(1));
        fs::set_permissions(file, metadata.permissions())?;
    }
}
