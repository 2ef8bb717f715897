//! Reads a workspace that is kept in quarantine. It follows no link, and opens only directories and regular files.

use std::{fs::File, io, ops::Range, os::fd::OwnedFd, path::Path};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, open, openat, readlinkat, statat};

const PAGE_BYTES: u64 = 1 << 20;
const PAGE_ENTRIES: usize = 2000;
/// A directory's names are sorted in memory.
const MAX_ENTRIES: usize = 200_000;
const READING: OFlags = OFlags::RDONLY
    .union(OFlags::NOFOLLOW)
    .union(OFlags::NONBLOCK)
    .union(OFlags::CLOEXEC);

pub struct Found {
    pub node: Node,
    pub entries: Vec<Node>,
    pub content: Vec<u8>,
    pub next: Option<u64>,
}

pub struct Node {
    pub name: Vec<u8>,
    pub kind: &'static str,
    pub size: u64,
    pub target: Vec<u8>,
}

pub fn read(
    root: &Path,
    path: &[u8],
    offset: u64,
    content: impl FnOnce(&File, Range<u64>) -> io::Result<Vec<u8>>,
) -> io::Result<Found> {
    let mut names: Vec<&[u8]> = path
        .split(|&byte| byte == b'/')
        .filter(|name| !name.is_empty())
        .collect();
    if names.contains(&&b".."[..]) {
        return Err(io::Error::other("it has `..` in it"));
    }
    let name = names.pop().unwrap_or(b".");
    let enter = |parent: OwnedFd, name: &[u8]| {
        openat(parent, name, READING | OFlags::DIRECTORY, Mode::empty())
    };
    let parent = names.into_iter().try_fold(
        open(root, READING | OFlags::DIRECTORY, Mode::empty())?,
        enter,
    )?;
    let mut found = Found {
        node: node(&parent, name)?,
        entries: Vec::new(),
        content: Vec::new(),
        next: None,
    };
    match found.node.kind {
        "directory" => {
            let directory = enter(parent, name)?;
            let mut names = Vec::new();
            for entry in Dir::read_from(&directory)?.take(MAX_ENTRIES) {
                let entry = entry?;
                names.push((
                    entry.file_type() != FileType::Directory,
                    entry.file_name().to_bytes().to_vec(),
                ));
            }
            names.retain(|(_, name)| name != b"." && name != b"..");
            names.sort();
            let page = names
                .iter()
                .skip(offset.try_into().unwrap_or(usize::MAX))
                .take(PAGE_ENTRIES);
            found.entries = page
                .map(|(_, name)| node(&directory, name))
                .collect::<io::Result<_>>()?;
            found.next = Some(offset.saturating_add(PAGE_ENTRIES as u64))
                .filter(|next| *next < names.len() as u64);
        }
        "file" | "executable" => {
            let [start, end] =
                [offset, offset.saturating_add(PAGE_BYTES)].map(|at| at.min(found.node.size));
            found.content = content(
                &openat(parent, name, READING, Mode::empty())?.into(),
                start..end,
            )?;
            found.next =
                Some(offset.saturating_add(PAGE_BYTES)).filter(|next| *next < found.node.size);
        }
        _ => {}
    }
    Ok(found)
}

fn node(parent: &OwnedFd, name: &[u8]) -> io::Result<Node> {
    let stat = statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let (kind, target) = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Directory => ("directory", Vec::new()),
        FileType::RegularFile if stat.st_mode & 0o100 != 0 => ("executable", Vec::new()),
        FileType::RegularFile => ("file", Vec::new()),
        FileType::Symlink => ("link", readlinkat(parent, name, Vec::new())?.into_bytes()),
        _ => ("other", Vec::new()),
    };
    Ok(Node {
        name: name.into(),
        kind,
        size: stat.st_size.unsigned_abs(),
        target,
    })
}
