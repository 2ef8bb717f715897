//! Backs up a state directory as one tar archive, and restores it.
//!
//! The archive has the database, the plans and the logs. Mirrors and workspaces are left out.

use std::{
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tar::{Archive, Builder, EntryType, Header};
use tempfile::NamedTempFile;

use super::audit::{AuditLog, Head};
use crate::{
    os::files::{Owner, names_in, remove_tree, sync_tree},
    state::layout::{LOCK_FILE, Layout},
    store::{self, Actor, AuditEvent, Selection, Store},
};

const DATABASE: &str = "db/cordon.db";
/// The directories that are archived whole.
const DIRECTORIES: [&str; 2] = ["logs", "plans"];

/// Writes a backup to `file`, which must not exist, and returns its size in bytes.
///
/// A daemon may be running: the database is copied first, and the files that the copy names are
/// never changed afterwards.
pub fn back_up(state_dir: &Path, file: &Path) -> Result<u64> {
    ensure!(
        !file.exists(),
        "{} exists\nName another file, or remove it.",
        file.display()
    );
    let directory = std::path::absolute(file)?.with_file_name("");
    let unwritable = || format!("cannot write in {}", directory.display());
    let draft = NamedTempFile::new_in(&directory).with_context(unwritable)?;

    let scratch = tempfile::tempdir_in(&directory)?;
    let database = state_dir.join(DATABASE);
    let copy = scratch.path().join("copy.db");
    store::snapshot(&database, &copy).with_context(|| {
        format!(
            "cannot copy {}. Run this as the daemon's user or as root, with its config",
            database.display()
        )
    })?;

    let mut archive = Builder::new(BufWriter::new(draft.as_file()));
    append(&mut archive, File::open(copy)?, DATABASE.as_ref())?;
    let mut pending = Vec::from(DIRECTORIES.map(PathBuf::from));
    while let Some(name) = pending.pop() {
        let path = state_dir.join(&name);
        let opened = match File::open(&path) {
            // Retention has cleared it meanwhile.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            opened => opened?,
        };
        if opened.metadata()?.is_dir() {
            for child in names_in::<PathBuf>(&path)? {
                pending.push(name.join(child));
            }
        } else {
            append(&mut archive, opened, &name).with_context(unwritable)?;
        }
    }

    archive.into_inner()?.flush()?;
    draft.as_file().sync_all()?;
    Ok(draft.persist_noclobber(file)?.metadata()?.len())
}

/// A log may grow meanwhile, so no more is taken than the header says.
fn append(archive: &mut Builder<impl Write>, file: File, name: &Path) -> io::Result<()> {
    let metadata = file.metadata()?;
    let mut header = Header::new_gnu();
    header.set_size(metadata.len());
    header.set_mode(0o600);
    header.set_mtime(metadata.mtime().unsigned_abs());
    archive.append_data(&mut header, name, file.take(metadata.len()))
}

/// Fills an empty state directory from a backup, and pauses its queue.
///
/// The backup is verified before anything is moved into place. Returns the head of its audit log.
pub async fn restore(state_dir: &Path, file: &Path) -> Result<Head> {
    let archive = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    let layout = Layout::claim(state_dir)?;
    check_is_unused(state_dir)?;

    let draft = tempfile::tempdir_in(layout.publishing())?;
    let head = unpack_and_verify(archive, draft.path())
        .await
        .with_context(|| format!("{} is not a whole backup", file.display()))?;

    let draft_database = Layout::offline(draft.path()).database();
    let store = Store::open(&draft_database)?;
    mark_as_restored(&store, &layout).await?;

    for name in DIRECTORIES {
        let unpacked = draft.path().join(name);
        if unpacked.exists() {
            sync_tree(&unpacked)?;
            remove_tree(&state_dir.join(name))?;
            fs::rename(unpacked, state_dir.join(name))?;
        }
    }
    store::snapshot(&draft_database, &layout.database())?;
    draft.close()?;

    if rustix::process::geteuid().is_root() {
        give_to_owner(state_dir)?;
    }
    Ok(head)
}

fn check_is_unused(state_dir: &Path) -> Result<()> {
    for name in ["db", "logs", "plans"] {
        ensure!(
            names_in::<PathBuf>(&state_dir.join(name))?.is_empty(),
            "{} is in use, and nothing is overwritten\n\
             Move all that is in it away first, and keep the directory, whose owner gets the \
             files.",
            state_dir.display()
        );
    }
    Ok(())
}

async fn unpack_and_verify(archive: File, into: &Path) -> Result<Head> {
    unpack(archive, into)?;
    let verified = AuditLog::open(into)?.verify(None).await?;
    Ok(verified.head)
}

fn unpack(archive: File, into: &Path) -> Result<()> {
    let mut reader = Archive::new(BufReader::new(archive));
    for entry in reader.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        let is_in_a_directory = DIRECTORIES.iter().any(|known| name.starts_with(known));
        let is_expected = name == Path::new(DATABASE) || is_in_a_directory;
        let is_regular = entry.header().entry_type() == EntryType::Regular;
        ensure!(is_expected && is_regular, "it has {}", name.display());

        // This skips a path that leads out of the directory.
        let is_unpacked = entry.unpack_in(into)?;
        ensure!(is_unpacked, "it has {}", name.display());
    }

    // An archive ends with two empty blocks, and one that was cut between two files has none.
    let bytes_left = reader.into_inner().read(&mut [0])?;
    ensure!(bytes_left > 0, "it is cut short");
    Ok(())
}

/// Pauses the queue, and tells the next daemon which jobs came from the backup.
async fn mark_as_restored(store: &Store, layout: &Layout) -> Result<()> {
    store
        .audit(Actor::Daemon, None, AuditEvent::Restored)
        .await?;
    store.set_paused(Actor::Daemon, None, true).await?;

    let all_jobs = Selection {
        before: None,
        after: None,
        states: Vec::new(),
        search: String::new(),
        conflicting: false,
    };
    let (newest, _cursor) = store.page(all_jobs, 1).await?;
    let last_id = newest.first().map_or(0, |job| job.id);
    fs::write(layout.restored(), last_id.to_string())?;

    // A backup has no workspaces. This looks like a reboot, after which runs start again.
    fs::write(layout.boot(), "a backup")?;
    Ok(())
}

/// Gives Cordon's files to the directory's owner, for when root restores a service's state.
fn give_to_owner(state_dir: &Path) -> io::Result<()> {
    let metadata = state_dir.metadata()?;
    let owner = Owner {
        uid: metadata.uid(),
        gid: metadata.gid(),
    };

    let mut pending = Vec::from(Layout::DIRECTORIES.map(|name| state_dir.join(name)));
    pending.push(state_dir.join(LOCK_FILE));
    while let Some(path) = pending.pop() {
        owner.chown(&path)?;
        if fs::symlink_metadata(&path)?.is_dir() {
            for child in names_in::<PathBuf>(&path)? {
                pending.push(path.join(child));
            }
        }
    }
    Ok(())
}
