//! Records a workspace before the worker starts, so that the files it leaves alone need no reading.

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use super::{
    record::{self, Record},
    stamp::{Stamp, digest},
    walk::{Found, make_readable, walk},
};
use crate::{domain::ids::Digest, os::files::Owner};

/// The label of a hidden path. A run outlives an upgrade, so the stored words cannot change.
const HIDDEN_LABEL: &str = "masked";
const SUBMODULE_LABEL: &str = "";
/// The note after the stamp of a provided file. An altered file has its digest there.
const PROVIDED_NOTE: &str = "provided";

const MAX_PROVIDED_PATHS: usize = 1_000_000;
const MAX_PROVIDED_NAME_BYTES: usize = 128 << 20;
/// The limit on altered files. It counts their apparent size, since each is read in full.
const MAX_ALTERED_BYTES: u64 = 8 << 30;

/// What a workspace held when the worker started. Paths are relative to the workspace.
#[derive(Default)]
pub(super) struct Baseline {
    /// The tracked files and links.
    pub files: HashMap<PathBuf, Stamp>,
    /// The directories that stand for submodules.
    pub submodules: Vec<PathBuf>,
    /// The paths that are tracked, but were kept out of the workspace.
    pub hidden: Vec<PathBuf>,
    /// The tracked files that were touched between the checkout and the worker's start, each with
    /// its digest at that start.
    pub altered: HashMap<PathBuf, Digest>,
    /// The untracked files that were there before the worker started.
    pub provided: HashMap<PathBuf, Stamp>,
}

impl Baseline {
    /// Hands the fresh checkout at `root` to `owner`, and writes its baseline to `file`.
    ///
    /// Returns the number of files.
    pub fn record(
        root: &Path,
        owner: Option<Owner>,
        hidden: &[String],
        file: &Path,
    ) -> io::Result<usize> {
        let mut writer = BaselineWriter::default();
        for name in hidden {
            writer.add_hidden(name.as_ref());
        }

        let mut directories = Vec::new();
        let mut files = 0;
        walk(root, |path, found| {
            match found {
                Found::Leaf(mut metadata) => {
                    if let Some(owner) = owner.filter(|owner| !owner.owns(&metadata)) {
                        let full_path = root.join(path);
                        owner.chown(&full_path)?;
                        // The new owner has moved the change time.
                        metadata = fs::symlink_metadata(&full_path)?;
                    }
                    writer.add_file(path, Stamp::of(&metadata), None);
                    files += 1;
                }
                Found::Directory => directories.push(path.to_owned()),
                // The worker could change such a path without anybody seeing.
                Found::Unstorable(why) => {
                    return Err(io::Error::new(io::ErrorKind::InvalidFilename, why));
                }
            }
            Ok(true)
        })?;

        for directory in directories {
            let full_path = root.join(&directory);
            if let Some(owner) = owner {
                owner.chown(&full_path)?;
            }
            // Git checks out no empty directory, except in the place of a submodule.
            if fs::read_dir(full_path)?.next().is_none() {
                writer.add_submodule(&directory);
            }
        }
        writer.save(file)?;
        Ok(files)
    }

    /// Rewrites `file`, so that nothing that has happened at `root` so far counts as the worker's.
    ///
    /// Fails with [`io::ErrorKind::FileTooLarge`] if too much was added or changed.
    pub fn update(root: &Path, file: &Path) -> io::Result<()> {
        let old = Self::load(file)?;
        let mut writer = BaselineWriter::default();
        for path in &old.hidden {
            writer.add_hidden(path);
        }
        for path in &old.submodules {
            writer.add_submodule(path);
        }

        let mut totals = Totals::default();
        walk(root, |path, found| -> io::Result<bool> {
            let before = old.files.get(path);
            if before.is_none() {
                totals.count_provided(path)?;
            }
            let Found::Leaf(metadata) = found else {
                return Ok(true);
            };

            let stamp = Stamp::of(&metadata);
            let note = match before {
                None => Some(PROVIDED_NOTE.to_owned()),
                Some(before) if *before == stamp => old.altered.get(path).map(Digest::to_string),
                Some(_) => {
                    totals.count_altered(stamp.size)?;
                    let digest = digest(&make_readable(root, path)?, stamp.is_link())?;
                    Some(digest.to_string())
                }
            };
            writer.add_file(path, stamp, note);
            Ok(true)
        })?;
        writer.save(file)
    }

    /// Reads a file that [`Self::record`] or [`Self::update`] wrote.
    pub fn load(file: &Path) -> io::Result<Self> {
        let record = fs::read(file)?;
        let mut baseline = Self::default();
        for (label, path) in record::entries(&record) {
            let path = path.to_owned();
            if label == SUBMODULE_LABEL.as_bytes() {
                baseline.submodules.push(path);
            } else if label == HIDDEN_LABEL.as_bytes() {
                baseline.hidden.push(path);
            } else {
                baseline.load_file_entry(label, path)?;
            }
        }
        Ok(baseline)
    }

    fn load_file_entry(&mut self, label: &[u8], path: PathBuf) -> io::Result<()> {
        let (stamp, note) = Stamp::parse(label).ok_or(io::ErrorKind::InvalidData)?;
        if note == PROVIDED_NOTE {
            self.provided.insert(path, stamp);
            return Ok(());
        }

        if !note.is_empty() {
            let digest = note.to_owned().try_into().map_err(io::Error::other)?;
            self.altered.insert(path.clone(), digest);
        }
        self.files.insert(path, stamp);
        Ok(())
    }
}

/// Builds the file that [`Baseline::load`] reads.
#[derive(Default)]
struct BaselineWriter {
    record: Record,
    /// The latest change time of any file so far.
    latest_change: i128,
}

impl BaselineWriter {
    fn add_hidden(&mut self, path: &Path) {
        self.record.push(HIDDEN_LABEL, path);
    }

    fn add_submodule(&mut self, path: &Path) {
        self.record.push(SUBMODULE_LABEL, path);
    }

    fn add_file(&mut self, path: &Path, stamp: Stamp, note: Option<String>) {
        let label = match note {
            Some(note) => format!("{stamp} {note}"),
            None => stamp.to_string(),
        };
        self.record.push(&label, path);
        self.latest_change = self.latest_change.max(stamp.changed_at);
    }

    /// Writes the file, and waits until the file system's clock has left the latest change time.
    ///
    /// File times move in ticks. An edit in the same tick as the checkout would leave the stamp as
    /// it was.
    fn save(self, file: &Path) -> io::Result<()> {
        self.record.write_to(file)?;
        loop {
            let metadata = fs::metadata(file)?;
            if Stamp::of(&metadata).changed_at != self.latest_change {
                return Ok(());
            }
            thread::sleep(Duration::from_millis(1));
            // This sets the file's change time to the present.
            fs::set_permissions(file, metadata.permissions())?;
        }
    }
}

/// How much has been added and changed since the checkout.
///
/// The errors have no subject, because the caller knows what ran in the workspace.
#[derive(Default)]
struct Totals {
    provided_paths: usize,
    provided_name_bytes: usize,
    altered_bytes: u64,
}

impl Totals {
    fn count_provided(&mut self, path: &Path) -> io::Result<()> {
        self.provided_paths += 1;
        self.provided_name_bytes += path.as_os_str().len();

        let is_too_much = self.provided_paths > MAX_PROVIDED_PATHS
            || self.provided_name_bytes > MAX_PROVIDED_NAME_BYTES;
        if is_too_much {
            let what = "left more than a million paths, or 128 MiB of names";
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, what));
        }
        Ok(())
    }

    fn count_altered(&mut self, size: u64) -> io::Result<()> {
        self.altered_bytes = self.altered_bytes.saturating_add(size);

        if self.altered_bytes > MAX_ALTERED_BYTES {
            let what = "changed more than 8 GiB of tracked files";
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, what));
        }
        Ok(())
    }
}
