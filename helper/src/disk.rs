//! Measures what the worker keeps on the host's disk, or what a service keeps in its directories.
//!
//! This runs in the sandbox, so it goes on while the daemon is dead. A walk of the files costs
//! time. So a walk is made when the file system has lost enough space to matter, and otherwise
//! seldom.

#![allow(
    unsafe_code,
    reason = "the standard library cannot ask about a file system"
)]

use std::{
    collections::{HashMap, HashSet},
    ffi::{CString, c_char, c_int},
    fs::{self, File, Metadata, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::{
            ffi::OsStrExt,
            fs::{MetadataExt, PermissionsExt},
        },
    },
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use cordon_helper::{BYTES_PER_FILE, Report};

const OF_A_WORKER: [&str; 2] = ["/workspace", "/output"];
/// This directory counts only if the worker can write to it.
const GIT_DIRECTORY: &str = "/workspace/.git";
/// The shortest pause between two regular walks.
const LEAST_PAUSE: Duration = Duration::from_secs(2);
/// The pause after a walk is this many times as long as the walk took.
const PAUSE_FACTOR: u32 = 20;
/// A path has at most 4,096 bytes. A longer path than this is reached through a descriptor.
const LONGEST_PATH: usize = 3000;

// SAFETY: this is the C library's signature. On 64-bit Linux a `statvfs` is 14 numbers of 64 bits.
unsafe extern "C" {
    fn statvfs(path: *const c_char, found: &mut [u64; 16]) -> c_int;
}

/// Watches the worker's use of the disk.
pub struct Gauge {
    limit: Amount,
    /// The directories that are walked. None is inside another.
    roots: Vec<PathBuf>,
    /// A directory on each file system that is watched, by its device.
    file_systems: HashMap<u64, PathBuf>,
    counts_git: bool,
    /// What the last walk found, plus all the space that the file system has lost since.
    at_most: Amount,
    /// What was free at the last check.
    free: Amount,
    next_walk: Instant,
}

/// An amount of space on a disk.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub bytes: u64,
    pub files: u64,
}

impl Gauge {
    /// Makes a gauge for a limit of so many `bytes`, which also limits the number of files.
    pub fn of_a_worker(bytes: u64, counts_git: bool) -> Self {
        Self::new(bytes, &OF_A_WORKER.map(PathBuf::from), counts_git)
    }

    /// Makes such a gauge for the directories that a service can write.
    pub fn of_a_service(bytes: u64, writable: &[String]) -> Self {
        let directories: Vec<_> = writable.iter().flat_map(fs::canonicalize).collect();
        Self::new(bytes, &directories, true)
    }

    fn new(bytes: u64, directories: &[PathBuf], counts_git: bool) -> Self {
        let mut roots = directories.to_vec();
        roots.sort();
        roots.dedup_by(|inner, outer| inner.starts_with(outer));

        let with_device = |path: &PathBuf| Some((fs::metadata(path).ok()?.dev(), path.clone()));
        let file_systems = directories.iter().filter_map(with_device).collect();
        Self {
            limit: Amount {
                bytes,
                files: bytes / BYTES_PER_FILE,
            },
            roots,
            counts_git,
            at_most: Amount::default(),
            free: free_space(&file_systems),
            file_systems,
            next_walk: Instant::now() + LEAST_PAUSE,
        }
    }

    /// Returns the limit that the worker has passed, if it has passed one.
    pub fn check(&mut self) -> Option<Report> {
        let free = free_space(&self.file_systems);
        let lost_bytes = self.free.bytes.saturating_sub(free.bytes);
        let lost_files = self.free.files.saturating_sub(free.files);
        self.at_most.bytes = self.at_most.bytes.saturating_add(lost_bytes);
        self.at_most.files = self.at_most.files.saturating_add(lost_files);
        self.free = free;

        let start = Instant::now();
        let may_be_past_the_limit = self.at_most.excess_over(self.limit).is_some();
        if !may_be_past_the_limit && start < self.next_walk {
            return None;
        }

        self.at_most = measure(self);
        self.next_walk = Instant::now() + LEAST_PAUSE.max(start.elapsed() * PAUSE_FACTOR);
        self.at_most.excess_over(self.limit)
    }
}

impl Amount {
    fn excess_over(self, limit: Self) -> Option<Report> {
        if self.bytes > limit.bytes {
            Some(Report::OutOfDisk)
        } else if self.files > limit.files {
            Some(Report::OutOfFiles)
        } else {
            None
        }
    }
}

/// A file system that does not answer counts as zero, which leaves only the regular walks.
fn free_space(file_systems: &HashMap<u64, PathBuf>) -> Amount {
    let mut free = Amount::default();
    for directory in file_systems.values() {
        let room = room_in(directory);
        free.bytes = free.bytes.saturating_add(room.bytes);
        free.files = free.files.saturating_add(room.files);
    }
    free
}

/// Returns what a worker can still write to the file system that has `directory`.
pub fn room_in(directory: &Path) -> Amount {
    let path = CString::new(directory.as_os_str().as_bytes()).unwrap_or_default();
    let mut found = [0; 16];
    // SAFETY: the path ends with a NUL, and `found` is larger than a `statvfs`.
    unsafe { statvfs(path.as_ptr(), &mut found) };

    let [_, block_size, _, _, free_blocks, _, files, ..] = found;
    Amount {
        bytes: free_blocks.saturating_mul(block_size),
        files,
    }
}

#[derive(Default)]
struct Tally {
    amount: Amount,
    /// The inodes of the files that can be met twice. Their bytes count once.
    shared: HashSet<u64>,
}

impl Tally {
    fn add(&mut self, file: &Metadata) {
        self.amount.files += 1;

        let is_met_once = file.is_dir() || file.nlink() == 1;
        let is_new = is_met_once || self.shared.insert(file.ino());
        if is_new {
            let bytes = file.blocks().saturating_mul(512);
            self.amount.bytes = self.amount.bytes.saturating_add(bytes);
        }
    }

    /// A file that was deleted takes space for as long as a process has it open.
    fn add_deleted_files(&mut self, file_systems: &HashMap<u64, PathBuf>) {
        for process in entries(Path::new("/proc")) {
            for descriptor in entries(&process.path().join("fd")) {
                if let Ok(file) = fs::metadata(descriptor.path())
                    && file.nlink() == 0
                    && file_systems.contains_key(&file.dev())
                {
                    self.add(&file);
                }
            }
        }
    }
}

/// Walks the worker's files, and stops once it is past the limit. Files that vanish are left out.
fn measure(gauge: &Gauge) -> Amount {
    let mut tally = Tally::default();
    tally.add_deleted_files(&gauge.file_systems);

    // A path may start at a descriptor. That descriptor is kept open beside the path.
    let mut pending: Vec<(PathBuf, Option<Rc<File>>)> = gauge
        .roots
        .iter()
        .map(|root| (root.clone(), None))
        .collect();
    while let Some((mut directory, mut anchor)) = pending.pop() {
        if make_readable(&directory).is_err() {
            continue;
        }
        if directory.as_os_str().len() > LONGEST_PATH
            && let Ok(handle) = File::open(&directory)
        {
            directory = format!("/proc/self/fd/{}", handle.as_raw_fd()).into();
            anchor = Some(Rc::new(handle));
        }

        for entry in entries(&directory) {
            let Ok(file) = entry.metadata() else { continue };
            tally.add(&file);
            if tally.amount.excess_over(gauge.limit).is_some() {
                return tally.amount;
            }
            if file.is_dir() && (gauge.counts_git || entry.path() != Path::new(GIT_DIRECTORY)) {
                pending.push((entry.path(), anchor.clone()));
            }
        }
    }
    tally.amount
}

/// The worker has our user id, so we can open a directory that the worker has closed.
fn make_readable(directory: &Path) -> io::Result<()> {
    match fs::metadata(directory)?.mode() {
        mode if mode & 0o500 == 0o500 => Ok(()),
        mode => fs::set_permissions(directory, Permissions::from_mode(mode | 0o500)),
    }
}

fn entries(directory: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(directory)
        .into_iter()
        .flatten()
        .map_while(Result::ok)
}
