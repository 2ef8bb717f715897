//! A fresh checkout for one run, with its read-only shadow of git's metadata.

use std::{
    fs::{
        Permissions, {self},
    },
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::{
    Mirror, PrivateGitDir,
    baseline::Baseline,
    command::{Git, GitError},
    private_dir::{copy_shallow, create_git_dir},
    walk::{Found, walk},
};
use crate::{
    domain::ids::Sha,
    os::files::{Owner, allow_owner, blocking, remove_any},
};

/// Inode numbers and owners differ inside a container, and git would read every file to be sure.
const SHADOW_CONFIG: &str = "bare = false\ncheckStat = minimal\ntrustctime = false";

#[derive(Clone)]
pub struct Workspace {
    /// What the worker gets.
    pub(super) tree: PathBuf,
    /// Never shown to the worker.
    pub scratch: PrivateGitDir,
}

/// What a workspace is filled with.
#[derive(Clone, Copy)]
pub struct Checkout<'a> {
    /// What git shows as `HEAD`, with its history.
    pub head: &'a Sha,
    /// The files' commit. Where it is not `head`, they show as changes.
    pub files: &'a Sha,
    /// Has the objects that the mirror lacks.
    pub plan: Option<&'a Path>,
    /// These names are left out of the top directory. The commit keeps them as they are.
    pub masked: &'a [String],
}

impl Workspace {
    pub fn at(tree: PathBuf, private: PathBuf) -> Self {
        Self {
            tree,
            scratch: PrivateGitDir { directory: private },
        }
    }

    /// Fills `tree` and `tree/.git`, which exist and are empty.
    pub async fn check_out(
        &self,
        mirror: &Mirror,
        checkout: Checkout<'_>,
        owner: Option<Owner>,
    ) -> Result<(), GitError> {
        let Checkout {
            head: commit,
            files,
            plan,
            masked,
        } = checkout;
        let scratch = PrivateGitDir::create(self.scratch.directory.clone(), mirror, plan)?;
        let shadow = self.tree.join(".git");
        create_git_dir(&shadow, commit.as_str(), SHADOW_CONFIG)?;
        copy_shallow(&scratch.directory, &shadow)?;

        let files = async {
            let git = scratch
                .git("read-tree")
                .work_tree(&self.tree)
                .setting("checkout.workers", "0");
            git.args(["--reset", "-u", files.as_str()]).run().await?;
            fs::copy(scratch.directory.join("index"), shadow.join("index"))?;
            if files != commit {
                scratch
                    .git("read-tree")
                    .env("GIT_INDEX_FILE", shadow.join("index"))
                    .arg(commit.as_str())
                    .run()
                    .await?;
            }
            let masked = self.mask(masked).await?;
            let (tree, baseline) = (self.tree.clone(), self.baseline());
            Ok(blocking(move || Baseline::record(&tree, owner, &masked, &baseline)).await?)
        };
        // A pack of its own, since the mirror's packs hold other branches too.
        let history = format!("{commit}\n");
        tokio::try_join!(files, scratch.pack(&history, &shadow))?;

        Ok(())
    }

    /// The last thing that is done to a checkout.
    pub async fn seal(&self, owner: Option<Owner>) -> io::Result<()> {
        let shadow = self.tree.join(".git");
        blocking(move || seal(&shadow, owner)).await
    }

    /// Keeps the worker's `git status` from reporting that these differ from the commit.
    pub(super) async fn hide(&self, paths: Vec<u8>) -> Result<(), GitError> {
        self.shadow_git("update-index")
            .args(["--skip-worktree", "-z", "--stdin"])
            .input(paths)
            .run()
            .await
            .map(drop)
    }

    fn shadow_git(&self, verb: &'static str) -> Git {
        self.scratch
            .git(verb)
            .work_tree(&self.tree)
            .env("GIT_INDEX_FILE", self.tree.join(".git/index"))
    }

    /// Returns the names that were there.
    async fn mask(&self, names: &[String]) -> Result<Vec<String>, GitError> {
        let mut masked = Vec::new();
        for name in names {
            let path = self.tree.join(name);
            if fs::symlink_metadata(&path).is_err() {
                continue;
            }
            self.hide(
                self.shadow_git("ls-files")
                    .args(["-z", "--", name])
                    .run()
                    .await?,
            )
            .await?;
            blocking(move || remove_any(&path)).await?;
            masked.push(name.clone());
        }
        Ok(masked)
    }

    /// Takes the workspace as it is now for the worker's starting point. Nothing may be running in it.
    ///
    /// `setup` runs the repository's code, which could put a masked name back.
    pub async fn settle(&self, masked: &[String]) -> io::Result<()> {
        let (tree, baseline, masked) = (self.tree.clone(), self.baseline(), masked.to_vec());
        blocking(move || {
            allow_owner(&tree, &fs::symlink_metadata(&tree)?, 0o700)?;
            masked
                .iter()
                .try_for_each(|name| remove_any(&tree.join(name)))?;
            Baseline::settle(&tree, &baseline)
        })
        .await
    }

    pub(super) fn baseline(&self) -> PathBuf {
        self.scratch.directory.join("baseline")
    }
}

/// Git trusts only a repository that its user owns. The modes matter on the host, where no mount
/// makes the shadow read-only.
fn seal(shadow: &Path, owner: Option<Owner>) -> io::Result<()> {
    let mut paths = vec![(shadow.to_owned(), 0o555)];
    walk(shadow, |path, found| {
        paths.push((
            shadow.join(path),
            if matches!(found, Found::Directory) {
                0o555
            } else {
                0o444
            },
        ));
        io::Result::Ok(true)
    })?;
    paths.into_iter().try_for_each(|(path, mode)| {
        owner.map_or(Ok(()), |owner| owner.take(&path))?;
        fs::set_permissions(path, Permissions::from_mode(mode))
    })
}
