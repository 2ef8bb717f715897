//! Turns the entries of an engine's tar archive into records. Nothing is unpacked on the host.

use std::{
    io::{self, Read},
    os::unix::ffi::OsStringExt,
    path::{Component, Path, PathBuf},
};

use cordon_helper::transfer::{FileKind, FileRecord};
use tar::{Archive, Entry, EntryType};

use super::channel::Channel;

/// Returns the record of an entry, and the target if it is a link. A device or a pipe has no
/// record.
///
/// `place` says where a path of the archive belongs.
pub fn record_of(
    entry: &Entry<'_, impl Read>,
    place: impl Fn(&Path) -> PathBuf,
) -> io::Result<Option<(FileRecord, Vec<u8>)>> {
    let header = entry.header();
    let target = entry.link_name()?.unwrap_or_default();
    let (kind, target) = match header.entry_type() {
        EntryType::Directory => (FileKind::Directory, PathBuf::new()),
        EntryType::Regular => (FileKind::File, PathBuf::new()),
        EntryType::Symlink => (FileKind::Link, target.into_owned()),
        EntryType::Link => (FileKind::HardLink, place(&target)),
        _ => return Ok(None),
    };

    let target = target.into_os_string().into_vec();
    let record = FileRecord {
        kind,
        mode: header.mode()? & 0o7777,
        uid: header.uid()? as u32,
        gid: header.gid()? as u32,
        modified: header.mtime()?.saturating_mul(1_000_000_000),
        path: place(&entry.path()?).into_os_string().into_vec(),
        length: target.len() as u64 + entry.size(),
    };
    Ok(Some((record, target)))
}

/// Has the other end unpack the archive of a root file system, with its owners, modes and links.
pub fn send_archive(channel: &mut Channel, archive: impl Read) -> io::Result<()> {
    let below_the_top = |path: &Path| {
        let parts = path.components();
        parts
            .filter(|part| matches!(part, Component::Normal(_)))
            .collect()
    };
    for entry in Archive::new(archive).entries()? {
        let entry = entry?;
        if let Some((record, target)) = record_of(&entry, below_the_top)? {
            channel.put(record, target.chain(entry))?;
        }
    }
    Ok(())
}
