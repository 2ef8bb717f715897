//! A state directory as one tar archive: the database, the plans and the logs. Mirrors and workspaces are left out.

use std::{
    fs::{
        File, {self},
    },
    io::{
        BufReader, BufWriter, Read, {self},
    },
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use tar::{Archive, Builder, EntryType, Header};
use tempfile::NamedTempFile;

use super::{AuditLog, Head};
use crate::{
    os::files::{Owner, names_in, remove_tree, sync_tree},
    state::layout::Layout,
    store::{
        Actor, Selection, Store, {self},
    },
};

const DATABASE: &str = "db/cordon.db";

/// The database is copied first, and what it names is never changed afterwards. So a daemon may be running.
pub fn back_up(state_dir: &Path, file: &Path) -> Result<u64> {
    ensure!(
        !file.exists(),
        "{} exists\nName another file, or remove it.",
        file.display()
    );
    let beside = std::path::absolute(file)?.with_file_name("");
    let unwritable = || format!("cannot write in {}", beside.display());
    let (draft, scratch) = (
        NamedTempFile::new_in(&beside).with_context(unwritable)?,
        tempfile::tempdir_in(&beside)?,
    );
    let copy = scratch.path().join("copy.db");
    store::snapshot(&state_dir.join(DATABASE), &copy).with_context(|| {
        format!(
            "cannot copy {}. Run this as the daemon's user or as root, with its config",
            state_dir.join(DATABASE).display()
        )
    })?;
    let mut archive = Builder::new(BufWriter::new(draft.as_file()));
    append(&mut archive, File::open(copy)?, DATABASE.as_ref())?;
    let mut pending = vec![PathBuf::from("logs"), "plans".into()];
    while let Some(name) = pending.pop() {
        match File::open(state_dir.join(&name)) {
            Ok(found) if found.metadata()?.is_dir() => pending.extend(
                names_in::<PathBuf>(&state_dir.join(&name))?
                    .into_iter()
                    .map(|inner| name.join(inner)),
            ),
            // Retention has cleared it meanwhile.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            found => append(&mut archive, found?, &name).with_context(unwritable)?,
        }
    }
    archive
        .into_inner()?
        .into_inner()
        .map_err(io::Error::from)?
        .sync_all()?;
    Ok(draft.persist_noclobber(file)?.metadata()?.len())
}

/// A log may grow meanwhile, so no more is taken than the header says.
fn append(archive: &mut Builder<impl io::Write>, file: File, name: &Path) -> io::Result<()> {
    let (found, mut header) = (file.metadata()?, Header::new_gnu());
    header.set_size(found.len());
    header.set_mode(0o600);
    header.set_mtime(found.mtime().unsigned_abs());
    archive.append_data(&mut header, name, file.take(found.len()))
}

/// Fills an empty state directory, and pauses its queue. Returns the head of its audit log.
pub async fn restore(state_dir: &Path, file: &Path) -> Result<Head> {
    let archive = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    let layout = Layout::claim(state_dir)?;
    for part in ["db", "logs", "plans"] {
        ensure!(
            names_in::<PathBuf>(&state_dir.join(part))?.is_empty(),
            "{} is in use, and nothing is overwritten\nMove all that is in it away first, and keep the directory, whose owner gets the files.",
            state_dir.display()
        );
    }
    let draft = tempfile::tempdir_in(layout.publishing())?;
    let check = async {
        unpack(archive, draft.path())?;
        anyhow::Ok(AuditLog::open(draft.path())?.verify(None).await?.head)
    };
    let head = check
        .await
        .with_context(|| format!("{} is not a whole backup", file.display()))?;

    let staged = Layout::offline(draft.path());
    let store = Store::open(&staged.database())?;
    store
        .audit(Actor::Daemon, None, crate::store::AuditEvent::Restored)
        .await?;
    store.set_paused(Actor::Daemon, None, true).await?;
    let (newest, _) = store
        .page(
            Selection {
                before: None,
                after: None,
                states: Vec::new(),
                search: String::new(),
            },
            1,
        )
        .await?;
    fs::write(
        layout.restored(),
        newest.first().map_or(0, |job| job.id).to_string(),
    )?;
    // No workspace of a run that was going on is here.
    fs::write(layout.boot(), "a backup")?;
    for part in ["logs", "plans"]
        .into_iter()
        .filter(|part| draft.path().join(part).exists())
    {
        sync_tree(&draft.path().join(part))?;
        remove_tree(&state_dir.join(part))?;
        fs::rename(draft.path().join(part), state_dir.join(part))?;
    }
    store::snapshot(&staged.database(), &layout.database())?;
    draft.close()?;
    let owner = state_dir.metadata()?;
    hand_over(
        state_dir,
        Owner {
            uid: owner.uid(),
            gid: owner.gid(),
        },
    )?;
    Ok(head)
}

fn unpack(archive: File, into: &Path) -> Result<()> {
    let mut reader = Archive::new(BufReader::new(archive));
    for entry in reader.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.into_owned();
        let is_ours =
            name == Path::new(DATABASE) || name.starts_with("logs") || name.starts_with("plans");
        ensure!(
            is_ours
                && entry.header().entry_type() == EntryType::Regular
                && entry.unpack_in(into)?,
            "it has {}",
            name.display()
        );
    }
    // An archive ends with two empty blocks, and one that was cut between two files has none.
    ensure!(reader.into_inner().read(&mut [0])? > 0, "it is cut short");
    Ok(())
}

/// For when root restores a service's state.
fn hand_over(state_dir: &Path, owner: Owner) -> io::Result<()> {
    let mut pending: Vec<_> = Layout::OWN
        .iter()
        .map(|part| state_dir.join(part))
        .chain([state_dir.join("daemon.lock")])
        .collect();
    while let Some(path) = pending
        .pop()
        .filter(|_| rustix::process::geteuid().is_root())
    {
        owner.chown(&path)?;
        if fs::symlink_metadata(&path)?.is_dir() {
            pending.extend(
                names_in::<PathBuf>(&path)?
                    .into_iter()
                    .map(|name| path.join(name)),
            );
        }
    }
    Ok(())
}
