//! Reads a workspace that is in quarantine.
//!
//! A worker made its files, so this follows no link, and opens only directories and regular files.

use std::{fs::File, io, ops::Range, os::fd::OwnedFd, path::Path};

use rustix::fs::{AtFlags, Dir, FileType, Mode, openat, readlinkat, statat};

use crate::os::beneath::{READING, open_directory, open_parent};

const PAGE_BYTES: u64 = 1 << 20;
const PAGE_ENTRIES: usize = 2000;
/// The most names that are read from one directory, since they are sorted in memory.
const MAX_ENTRIES: usize = 200_000;

/// One page of what is at a path.
pub struct Page {
    /// What the path itself names.
    pub node: Node,
    /// A directory's entries: directories first, and then by name.
    pub entries: Vec<Node>,
    /// A regular file's bytes.
    pub content: Vec<u8>,
    /// The offset of the next page, if there is one.
    pub next: Option<u64>,
}

/// An entry of a directory.
pub struct Node {
    /// Its name, which need not be UTF-8.
    pub name: Vec<u8>,
    pub kind: NodeKind,
    /// Its size in bytes.
    pub size: u64,
    /// Where a link points. It is empty for any other kind.
    pub target: Vec<u8>,
}

/// The type of a node. It is displayed as the API spells it.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum NodeKind {
    Directory,
    /// A regular file that its owner cannot execute.
    File,
    /// A regular file that its owner can execute.
    Executable,
    /// A symbolic link.
    Link,
    /// A pipe, a socket or a device.
    Other,
}

/// Reads one page of what is at `path` under `root`. This blocks.
///
/// `offset` counts entries in a directory, and bytes in a file. `read_content` reads a range of a
/// regular file, so that the caller can mask secrets.
pub fn read(
    root: &Path,
    path: &[u8],
    offset: u64,
    read_content: impl FnOnce(&File, Range<u64>) -> io::Result<Vec<u8>>,
) -> io::Result<Page> {
    let (parent, name) = open_parent(root, path)?;
    let mut page = Page {
        node: node(&parent, name)?,
        entries: Vec::new(),
        content: Vec::new(),
        next: None,
    };

    match page.node.kind {
        NodeKind::Directory => {
            let directory = open_directory(&parent, name)?;
            let names = sorted_names(&directory)?;
            let skipped = offset.try_into().unwrap_or(usize::MAX);
            for name in names.iter().skip(skipped).take(PAGE_ENTRIES) {
                page.entries.push(node(&directory, name)?);
            }

            let end = offset.saturating_add(PAGE_ENTRIES as u64);
            page.next = (end < names.len() as u64).then_some(end);
        }
        NodeKind::File | NodeKind::Executable => {
            let file = File::from(openat(parent, name, READING, Mode::empty())?);
            let size = page.node.size;
            let end = offset.saturating_add(PAGE_BYTES).min(size);
            page.content = read_content(&file, offset.min(size)..end)?;
            page.next = (end < size).then_some(end);
        }
        NodeKind::Link | NodeKind::Other => {}
    }
    Ok(page)
}

fn sorted_names(directory: &OwnedFd) -> io::Result<Vec<Vec<u8>>> {
    let mut directories = Vec::new();
    let mut others = Vec::new();
    for entry in Dir::read_from(directory)?.take(MAX_ENTRIES) {
        let entry = entry?;
        match entry.file_name().to_bytes() {
            b"." | b".." => {}
            name if entry.file_type() == FileType::Directory => directories.push(name.to_vec()),
            name => others.push(name.to_vec()),
        }
    }

    directories.sort();
    others.sort();
    Ok(directories.into_iter().chain(others).collect())
}

fn node(parent: &OwnedFd, name: &[u8]) -> io::Result<Node> {
    let stat = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let kind = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => NodeKind::Directory,
        FileType::RegularFile if stat.st_mode & 0o100 != 0 => NodeKind::Executable,
        FileType::RegularFile => NodeKind::File,
        FileType::Symlink => NodeKind::Link,
        _ => NodeKind::Other,
    };
    let target = match kind {
        NodeKind::Link => readlinkat(parent, name, Vec::new())?.into_bytes(),
        _ => Vec::new(),
    };

    Ok(Node {
        name: name.into(),
        kind,
        size: stat.st_size.unsigned_abs(),
        target,
    })
}
