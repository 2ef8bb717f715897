//! The paths that people type, and writing without losing what was there.

use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cordon_daemon::config;

use crate::output;

pub fn path(text: &str) -> Result<PathBuf> {
    Ok(std::path::absolute(config::expand_home(text)?)?)
}

/// What was there, if it differs, stays under the first free name of `FILE.old`, `FILE.old.2` and so on.
pub fn replace(file: &Path, content: &[u8], mode: u32) -> Result<()> {
    let write = || {
        // A link stays one, and a file that its owner has closed stays so.
        let file = &file.canonicalize().unwrap_or(file.into());
        let mode = file
            .metadata()
            .map_or(mode, |old| old.permissions().mode() & mode);
        let directory = file.parent().context("it is no file")?;
        fs::create_dir_all(directory)?;
        let mut new = tempfile::NamedTempFile::new_in(directory)?;
        new.write_all(content)?;
        new.as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        new.as_file().sync_all()?;
        if file.exists() && !fs::read(file).is_ok_and(|old| old == content) {
            let name = |count| {
                file.with_added_extension(if count == 1 {
                    "old".into()
                } else {
                    format!("old.{count}")
                })
            };
            let old = (1..)
                .map(name)
                .find(|old| !old.exists())
                .context("no name is free")?;
            fs::hard_link(file, &old)?;
            output::line(format!("Kept the old one as {}.", old.display()))?;
        }
        anyhow::Ok(new.persist(file).map(drop)?)
    };
    write().with_context(|| {
        format!(
            "cannot write {}. Check its directory's permissions",
            file.display()
        )
    })
}
