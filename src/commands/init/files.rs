//! Reads the paths that people type, and writes files without losing what was there.

use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cordon_daemon::config;
use tempfile::NamedTempFile;

use crate::output;

/// The mode with which [`replace`] gives an existing file the permissions that it had.
pub const SAME_MODE: u32 = 0o777;

/// Returns the absolute form of a path that a person typed. A leading `~` is their home directory.
pub fn absolute_path(text: &str) -> Result<PathBuf> {
    Ok(std::path::absolute(config::expand_home(text)?)?)
}

/// Writes a file atomically, with no more permissions than `mode`.
///
/// If the file had other content, that is kept under the first free name of `FILE.old`,
/// `FILE.old.2` and so on.
pub fn replace(file: &Path, content: &[u8], mode: u32) -> Result<()> {
    // If the file is a symbolic link, its target is replaced and the link stays.
    let target = file.canonicalize().unwrap_or(file.into());

    write_atomically(&target, content, mode).with_context(|| {
        format!(
            "cannot write {}. Check its directory's permissions",
            file.display()
        )
    })
}

fn write_atomically(file: &Path, content: &[u8], mut mode: u32) -> Result<()> {
    let directory = file.parent().context("that path does not name a file")?;
    fs::create_dir_all(directory)?;

    let mut new = NamedTempFile::new_in(directory)?;
    new.write_all(content)?;
    if let Ok(old) = file.metadata() {
        // A file that its owner has made private stays private.
        mode &= old.permissions().mode();
        // The service may read the file through its group. Only root can give a file away, and
        // anybody else keeps the new file as their own.
        fchown(new.as_file(), Some(old.uid()), Some(old.gid())).ok();
    }
    new.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    new.as_file().sync_all()?;

    let is_unchanged = fs::read(file).is_ok_and(|old| old == content);
    if file.exists() && !is_unchanged {
        let backup = free_backup_path(file);
        fs::hard_link(file, &backup)?;
        output::line(format!("Kept the old one as {}.", backup.display()))?;
    }

    new.persist(file)?;
    Ok(())
}

fn free_backup_path(file: &Path) -> PathBuf {
    let mut path = file.with_added_extension("old");
    let mut count = 1;
    while path.exists() {
        count += 1;
        path = file.with_added_extension(format!("old.{count}"));
    }
    path
}
