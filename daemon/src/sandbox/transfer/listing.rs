//! Reads the list of a volume's directory, and refuses any list that no file system could have.

use std::{
    ffi::OsStr,
    io::Read,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use cordon_helper::transfer::{FileKind, Listed, MAX_LISTED_PATH, is_git_metadata};

/// These are twice what a change or `setup` may add.
const MAX_ENTRIES: usize = 2_000_000;
const MAX_PATH_BYTES: usize = 256 << 20;
const MAX_LINK_BYTES: u64 = 4095;

/// One entry of a list. No path is listed twice, and each one's parent is a listed directory.
pub(super) struct Entry {
    /// The path, relative to the top of the volume.
    pub path: PathBuf,
    /// The index of the directory that has this entry, unless that is the list's own directory.
    pub parent: Option<usize>,
    pub kind: FileKind,
    pub mode: u32,
    pub size: u64,
}

/// Reads the list of the directory `top`. It may have no `.git` down to `git_depth`.
pub(super) fn read_list(
    replies: &mut impl Read,
    top: &Path,
    git_depth: usize,
) -> Result<Vec<Entry>> {
    let mut entries: Vec<Entry> = Vec::new();
    // The index of the latest entry at each depth, down to the depth of the very latest.
    let mut latest: Vec<usize> = Vec::new();
    let mut path_bytes = 0;

    while let Some(listed) = Listed::read_from(replies)? {
        check(&listed, git_depth)?;
        let name = OsStr::from_bytes(&listed.name);

        let sibling = latest.get(listed.depth - 1).map(|&index| &entries[index]);
        let is_in_order = sibling.is_none_or(|it| it.path.file_name() < Some(name));
        ensure!(is_in_order, "their list has a name twice, or out of order");

        latest.truncate(listed.depth - 1);
        let parent = latest.last().copied();
        let is_in_a_directory = parent.is_none_or(|it| entries[it].kind == FileKind::Directory);
        let has_a_parent = latest.len() == listed.depth - 1 && is_in_a_directory;
        ensure!(has_a_parent, "one of them is in no directory");

        let path = parent.map_or(top, |it| &entries[it].path).join(name);
        let length = path.as_os_str().len() - top.as_os_str().len() - 1;
        path_bytes += length;
        ensure!(length <= MAX_LISTED_PATH, "a path is too long");
        ensure!(
            entries.len() < MAX_ENTRIES && path_bytes <= MAX_PATH_BYTES,
            "they have more than two million paths, or 256 MiB of names"
        );

        latest.push(entries.len());
        entries.push(Entry {
            path,
            parent,
            kind: listed.kind,
            mode: listed.mode & 0o777,
            size: listed.size,
        });
    }
    Ok(entries)
}

fn check(listed: &Listed, git_depth: usize) -> Result<()> {
    let name = &listed.name[..];
    let is_special =
        matches!(name, b"" | b"." | b"..") || name.contains(&b'/') || name.contains(&0);
    ensure!(!is_special, "one has a name that no file can have");
    ensure!(
        !(listed.depth <= git_depth && is_git_metadata(name)),
        "their list has git's own metadata"
    );

    let is_possible = match listed.kind {
        FileKind::File => true,
        FileKind::Directory => listed.size == 0,
        FileKind::Link => (1..=MAX_LINK_BYTES).contains(&listed.size),
        FileKind::HardLink => false,
    };
    ensure!(is_possible, "one is a special file");
    Ok(())
}
