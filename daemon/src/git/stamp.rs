//! Two ways to tell whether a file has changed: a stamp of its metadata, and a digest.

use std::{
    fmt,
    fs::{self, File, Metadata},
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

use crate::domain::ids::Digest;

/// The bits of a mode that give the file's type.
const TYPE_BITS: u32 = 0o170_000;
const LINK_TYPE: u32 = 0o120_000;
const OWNER_MAY_EXECUTE: u32 = 0o100;

/// The metadata that shows whether a file was touched.
///
/// A worker can restore a file's size and modification time, but not its change time.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp {
    inode: u64,
    /// The change time, in nanoseconds.
    pub changed_at: i128,
    mode: u32,
    /// The apparent size, in bytes.
    pub size: u64,
}

impl Stamp {
    /// Takes the stamp of a file or a link. `metadata` must not come from following the link.
    pub fn of(metadata: &Metadata) -> Self {
        let seconds = i128::from(metadata.ctime());
        let nanoseconds = i128::from(metadata.ctime_nsec());
        Self {
            inode: metadata.ino(),
            changed_at: seconds * 1_000_000_000 + nanoseconds,
            mode: metadata.mode(),
            size: metadata.len(),
        }
    }

    /// Reads a stamp as `Display` writes it. Also returns the word after it, which may be empty.
    pub fn parse(text: &[u8]) -> Option<(Self, &str)> {
        let mut words = str::from_utf8(text).ok()?.split(' ');
        let stamp = Self {
            inode: words.next()?.parse().ok()?,
            changed_at: words.next()?.parse().ok()?,
            mode: words.next()?.parse().ok()?,
            size: words.next()?.parse().ok()?,
        };
        Some((stamp, words.next().unwrap_or_default()))
    }

    /// Returns true for a symbolic link, and false for a regular file.
    pub fn is_link(self) -> bool {
        self.mode & TYPE_BITS == LINK_TYPE
    }

    /// Returns true if only their content could tell the two files apart.
    pub fn has_same_size_and_mode(self, other: Self) -> bool {
        self.size == other.size && self.has_same_mode(other)
    }

    /// Returns true if git would give both files the same mode.
    pub fn has_same_mode(self, other: Self) -> bool {
        let stored_by_git = TYPE_BITS | OWNER_MAY_EXECUTE;
        self.mode & stored_by_git == other.mode & stored_by_git
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            inode,
            changed_at,
            mode,
            size,
        } = self;
        write!(formatter, "{inode} {changed_at} {mode} {size}")
    }
}

/// Returns the SHA-256 of a regular file's content, or of the path that a link holds.
pub(super) fn digest(path: &Path, is_link: bool) -> io::Result<Digest> {
    if is_link {
        Ok(Digest::of(fs::read_link(path)?.as_os_str().as_bytes()))
    } else {
        Digest::of_reader(File::open(path)?)
    }
}
