//! Measures what the worker keeps on the host's disk. Being in the sandbox, it goes on with the daemon dead.
//!
//! A walk costs time, so one is made when the file system has shrunk by enough to matter, and otherwise seldom.

#![allow(
    unsafe_code,
    reason = "the standard library cannot ask about a file system"
)]

use std::{
    collections::HashSet,
    ffi::{CStr, c_char, c_int},
    fs::{self, File, Metadata, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    rc::Rc,
    time::{Duration, Instant},
};

use crate::wire::{BYTES_PER_FILE, END_DISK, END_FILES};

const WORKSPACE: &CStr = c"/workspace";
const SHADOW: &str = "/workspace/.git";
const LEAST_REST: Duration = Duration::from_secs(2);
/// How many times as long as a walk took the next one waits, unless it is called for.
const REST: u32 = 20;
/// A path has at most 4,096 bytes, so what is deeper is reached through its directory's descriptor.
const DEEPEST: usize = 3000;

// SAFETY: this is the C library's signature. On 64-bit Linux a `statvfs` is 14 numbers of 64 bits.
unsafe extern "C" {
    fn statvfs(path: *const c_char, found: &mut [u64; 16]) -> c_int;
}

/// Bytes, and files.
type Amount = [u64; 2];

pub struct Gauge {
    limit: Amount,
    /// What the last walk found, and all that the file system has lost since.
    at_most: Amount,
    free: Amount,
    due: Instant,
}

impl Gauge {
    pub fn new(bytes: u64) -> Self {
        Self {
            limit: [bytes, bytes / BYTES_PER_FILE],
            at_most: [0; 2],
            free: free(),
            due: Instant::now() + LEAST_REST,
        }
    }

    /// The wire's code for the limit that is passed, if one is.
    pub fn check(&mut self) -> Option<u8> {
        let before = std::mem::replace(&mut self.free, free());
        self.at_most = [0, 1].map(|index| {
            self.at_most[index].saturating_add(before[index].saturating_sub(self.free[index]))
        });
        let start = Instant::now();
        if self.excess().is_none() && start < self.due {
            return None;
        }
        self.at_most = measure(self.limit);
        self.due = Instant::now() + LEAST_REST.max(start.elapsed() * REST);
        self.excess()
    }

    fn excess(&self) -> Option<u8> {
        (0..2)
            .find(|index| self.at_most[*index] > self.limit[*index])
            .map(|index| [END_DISK, END_FILES][index])
    }
}

fn free() -> Amount {
    let mut found = [0; 16];
    // SAFETY: the path ends with a NUL. After a failure the numbers stay 0, which only leaves the regular walks.
    unsafe { statvfs(WORKSPACE.as_ptr(), &mut found) };
    let [_, block_size, _, free_blocks, _, _, free_files, ..] = found;
    [free_blocks.saturating_mul(block_size), free_files]
}

#[derive(Default)]
struct Tally {
    amount: Amount,
    /// Files that can be met twice.
    shared: HashSet<u64>,
}

impl Tally {
    fn add(&mut self, found: &Metadata) {
        if found.is_dir() || found.nlink() == 1 || self.shared.insert(found.ino()) {
            self.amount[0] = self.amount[0].saturating_add(found.blocks().saturating_mul(512));
        }
        self.amount[1] += 1;
    }
}

/// Stops once it is past `limit`. What vanishes meanwhile is passed over.
fn measure(limit: Amount) -> Amount {
    let mut tally = Tally::default();
    let device = fs::metadata("/output").map(|found| found.dev()).ok();
    let descriptors =
        entries(Path::new("/proc")).flat_map(|process| entries(&process.path().join("fd")));
    let open = descriptors.filter_map(|descriptor| fs::metadata(descriptor.path()).ok());
    open.filter(|found| found.nlink() == 0 && Some(found.dev()) == device)
        .for_each(|deleted| tally.add(&deleted));

    let mut pending: Vec<(PathBuf, Option<Rc<File>>)> =
        vec![("/workspace".into(), None), ("/output".into(), None)];
    while let Some((mut directory, mut anchor)) = pending.pop() {
        if open_up(&directory).is_err() {
            continue;
        }
        if directory.as_os_str().len() > DEEPEST
            && let Ok(handle) = File::open(&directory)
        {
            (directory, anchor) = (
                format!("/proc/self/fd/{}", handle.as_raw_fd()).into(),
                Some(Rc::new(handle)),
            );
        }
        for entry in entries(&directory) {
            let Ok(found) = entry.metadata() else {
                continue;
            };
            tally.add(&found);
            if tally.amount[0] > limit[0] || tally.amount[1] > limit[1] {
                return tally.amount;
            }
            pending.extend(
                found
                    .is_dir()
                    .then(|| (entry.path(), anchor.clone()))
                    .filter(|(path, _)| path != Path::new(SHADOW)),
            );
        }
    }
    tally.amount
}

/// The worker has our user, so a directory that it has closed can be opened again.
fn open_up(directory: &Path) -> io::Result<()> {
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
