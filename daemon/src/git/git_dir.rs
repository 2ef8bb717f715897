//! Lays out a git directory without starting git.

use std::{fs, io, path::Path};

/// Creates a bare repository whose `HEAD` names a branch that never exists.
pub(super) fn create_bare(directory: &Path) -> io::Result<()> {
    create(directory, "ref: refs/heads/none", "bare = true")
}

/// Creates a git directory. `head` is the content of `HEAD`, and `core` has the lines of the
/// config's `[core]` section.
pub(super) fn create(directory: &Path, head: &str, core: &str) -> io::Result<()> {
    for part in ["refs", "objects/info", "objects/pack"] {
        fs::create_dir_all(directory.join(part))?;
    }
    let config = format!("[core]\nrepositoryformatversion = 0\n{core}\n");
    fs::write(directory.join("config"), config)?;

    // `HEAD` comes last, since it is what makes the directory a repository.
    fs::write(directory.join("HEAD.new"), format!("{head}\n"))?;
    fs::rename(directory.join("HEAD.new"), directory.join("HEAD"))
}

/// Copies the list of commits whose parents are missing, if `from` has such a list.
///
/// A mirror of a shallow clone is shallow too, and so is all that is made from the mirror.
pub(super) fn copy_shallow(from: &Path, to: &Path) -> io::Result<()> {
    match fs::copy(from.join("shallow"), to.join("shallow")) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
