//! What a fresh checkout looked like, so that the files that a worker left alone need not be read.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fmt,
    fs::{
        File, Metadata, {self},
    },
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use super::walk::{Found, readable, walk};
use crate::{domain::ids::Digest, os::files::Owner};

const MASKED: &str = "masked";
const PROVIDED: &str = "provided";
const MAX_PROVIDED: usize = 1_000_000;
const MAX_PROVIDED_NAMES: usize = 128 << 20;
/// By apparent size, since each is read.
const MAX_ALTERED: u64 = 8 << 30;

#[derive(Default)]
pub struct Baseline {
    pub files: HashMap<PathBuf, Stamp>,
    pub submodules: Vec<PathBuf>,
    /// Tracked, but kept out of the workspace.
    pub masked: Vec<PathBuf>,
    /// Tracked files that were touched before the worker started, each with its digest as it was then.
    pub altered: HashMap<PathBuf, Digest>,
    /// Untracked files that were there before the worker started.
    pub provided: HashMap<PathBuf, Stamp>,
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
        let changed =
            i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec());
        Self {
            inode: metadata.ino(),
            changed,
            mode: metadata.mode(),
            size: metadata.len(),
        }
    }

    pub fn is_link(self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }

    /// Whether only their content could tell them apart.
    pub fn is_like(self, other: Self) -> bool {
        self.size == other.size && self.same_mode(other)
    }

    /// Whether git would give both the same mode.
    pub fn same_mode(self, other: Self) -> bool {
        const TYPE_AND_EXECUTABLE: u32 = 0o170_100;
        (self.mode ^ other.mode) & TYPE_AND_EXECUTABLE == 0
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {} {} {}",
            self.inode, self.changed, self.mode, self.size
        )
    }
}

impl Baseline {
    /// Hands a fresh checkout to the worker's user, and writes down what is in it.
    pub fn record(
        root: &Path,
        owner: Option<Owner>,
        masked: &[String],
        file: &Path,
    ) -> io::Result<()> {
        let mut record = Vec::new();
        masked
            .iter()
            .for_each(|name| push_record(&mut record, MASKED, name.as_ref()));
        let mut latest = 0;
        let mut directories = Vec::new();
        walk(root, |path, found| {
            let whole = root.join(path);
            if let Some(owner) = owner {
                owner.take(&whole)?;
            }
            match found {
                Found::Leaf(metadata) => {
                    let stamp = Stamp::of(&if owner.is_some() {
                        fs::symlink_metadata(&whole)?
                    } else {
                        metadata
                    });
                    latest = latest.max(stamp.changed);
                    push_record(&mut record, &stamp.to_string(), path);
                }
                Found::Directory => directories.push(path.to_owned()),
                // It could be changed without anybody seeing.
                Found::Unfit(why) => {
                    return Err(io::Error::new(io::ErrorKind::InvalidFilename, why));
                }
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

    /// Writes the record anew, so that nothing that has happened since counts as the worker's doing.
    pub fn settle(root: &Path, file: &Path) -> io::Result<()> {
        let (old, mut record) = (Self::load(file)?, Vec::new());
        old.masked
            .iter()
            .for_each(|path| push_record(&mut record, MASKED, path));
        old.submodules
            .iter()
            .for_each(|path| push_record(&mut record, "", path));
        let (mut latest, mut bytes, mut paths, mut names) = (0, 0u64, 0, 0);
        let too_much = |what| Err(io::Error::new(io::ErrorKind::FileTooLarge, what));
        walk(root, |path, found| {
            let before = old.files.get(path);
            if before.is_none() {
                (paths, names) = (paths + 1, names + path.as_os_str().len());
            }
            if paths > MAX_PROVIDED || names > MAX_PROVIDED_NAMES {
                return too_much("left more than a million paths, or 128 MiB of names");
            }
            let Found::Leaf(metadata) = found else {
                return Ok(true);
            };
            let stamp = Stamp::of(&metadata);
            let note = match before {
                None => Some(PROVIDED.into()),
                Some(before) if *before == stamp => old.altered.get(path).map(Digest::to_string),
                Some(_) => {
                    bytes = bytes.saturating_add(stamp.size);
                    if bytes > MAX_ALTERED {
                        return too_much("changed more than 8 GiB of tracked files");
                    }
                    Some(digest(&readable(root, path)?, stamp.is_link())?.to_string())
                }
            };
            latest = latest.max(stamp.changed);
            push_record(
                &mut record,
                &format!("{stamp} {}", note.unwrap_or_default()),
                path,
            );
            Ok(true)
        })?;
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
                let (stamp, note) = parse(stamp).ok_or(io::ErrorKind::InvalidData)?;
                if note == PROVIDED {
                    baseline.provided.insert(path, stamp);
                    continue;
                }
                if !note.is_empty() {
                    baseline.altered.insert(
                        path.clone(),
                        note.to_owned().try_into().map_err(io::Error::other)?,
                    );
                }
                baseline.files.insert(path, stamp);
            }
        }
        Ok(baseline)
    }
}

pub(super) fn digest(path: &Path, is_link: bool) -> io::Result<Digest> {
    if is_link {
        Ok(Digest::of(fs::read_link(path)?.as_os_str().as_bytes()))
    } else {
        Digest::of_reader(File::open(path)?)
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

pub(super) fn parse(stamp: &[u8]) -> Option<(Stamp, &str)> {
    let mut numbers = str::from_utf8(stamp).ok()?.split(' ');
    let stamp = Stamp {
        inode: numbers.next()?.parse().ok()?,
        changed: numbers.next()?.parse().ok()?,
        mode: numbers.next()?.parse().ok()?,
        size: numbers.next()?.parse().ok()?,
    };
    Some((stamp, numbers.next().unwrap_or_default()))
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
