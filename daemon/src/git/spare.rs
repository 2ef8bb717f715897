//! A checkout that is made before any job needs it, and that one workspace then takes over.
//!
//! No worker has had a spare. A workspace that takes one writes only the files that differ.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{error::GitError, mirror::Mirror, private_dir::PrivateGitDir, walk::walk};
use crate::{
    domain::ids::Sha,
    os::files::{Owner, blocking},
};

/// The name of a spare in the private git directory of the workspace that has taken it.
const TAKEN: &str = "spare";
const TREE: &str = "tree";
const GIT: &str = "git";

/// The files of one commit, with their index. Nothing is synced, so a restart must drop it.
pub struct Spare {
    pub directory: PathBuf,
    commit: Sha,
}

impl Spare {
    /// Checks `commit` out below `directory`, and hands the files to `owner`.
    pub async fn make(
        directory: PathBuf,
        mirror: &Mirror,
        commit: Sha,
        owner: Option<Owner>,
    ) -> Result<Self, GitError> {
        let git = PrivateGitDir::create(directory.join(GIT), mirror, None)?;
        let tree = directory.join(TREE);
        fs::create_dir(&tree)?;

        // Nothing waits for a spare, so it gets one core.
        git.git("read-tree")
            .work_tree(&tree)
            .args(["--reset", "-u", commit.as_str()])
            .run()
            .await?;
        if let Some(owner) = owner {
            let hand_over = move || {
                walk(&tree, |path, _| {
                    owner.chown(&tree.join(path)).map(|()| true)
                })
            };
            blocking(hand_over).await?;
        }
        Ok(Self { directory, commit })
    }

    /// Moves the spare into `git`, so that it is removed with that directory whatever happens.
    pub fn give_to(&mut self, git: &PrivateGitDir) -> io::Result<()> {
        let taken = git.directory.join(TAKEN);
        fs::rename(&self.directory, &taken)?;
        self.directory = taken;
        Ok(())
    }

    /// Moves the files into the empty `tree`, and the index into `git`, and returns their commit.
    ///
    /// Returns `None` and moves nothing if they are of no use for a checkout of `wanted`.
    pub(super) async fn move_into(
        self,
        tree: &Path,
        git: &PrivateGitDir,
        wanted: &Sha,
    ) -> io::Result<Option<Sha>> {
        // With other attributes, even a file that has not changed may be written differently.
        // The comparison fails if the mirror has lost the spare's commit.
        if self.commit != *wanted {
            let compared = git.differ_in(&self.commit, wanted, "*.gitattributes");
            if compared.await.unwrap_or(true) {
                // The checkout then has nothing as old as the spare.
                fs::remove_file(self.directory.join(GIT).join("HEAD"))?;
                return Ok(None);
            }
        }

        fs::rename(self.directory.join(GIT).join("index"), git.index_file())?;
        let from = self.directory.join(TREE);
        let to = tree.to_owned();
        blocking(move || {
            for entry in fs::read_dir(&from)?.collect::<io::Result<Vec<_>>>()? {
                fs::rename(entry.path(), to.join(entry.file_name()))?;
            }
            Ok(Some(self.commit))
        })
        .await
    }
}

impl PrivateGitDir {
    /// Returns when the spare that this directory's workspace took was begun, if it took one.
    pub fn spare_begun_at(&self) -> Option<SystemTime> {
        let head = self.directory.join(TAKEN).join(GIT).join("HEAD");
        head.metadata().and_then(|head| head.modified()).ok()
    }
}
