//! Makes a fresh checkout for one run, with its shadow of git's metadata.
//!
//! The shadow is the `.git` that the worker sees. It holds the history of one commit, and `refs`
//! adds the base branch and the tags. It shares none of the mirror's objects.
//!
//! The shadow is read-only, unless it is a scratch repository. Either way, the host does not read
//! it once a worker has had it.

use std::{
    collections::HashSet,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use super::{
    baseline::Baseline,
    command::Git,
    error::GitError,
    git_dir,
    history::HistoryUse,
    mirror::Mirror,
    private_dir::PrivateGitDir,
    spare::Spare,
    walk::{Found, walk},
};
use crate::{
    domain::ids::Sha,
    os::files::{Owner, allow_owner, blocking, remove_any},
};

/// The shadow's config. Inode numbers and owners differ inside a container, so with the default
/// config git would read every file to see whether it has changed.
const SHADOW_CONFIG: &str = "bare = false\ncheckStat = minimal\ntrustctime = false";
/// What a scratch repository adds to that config. Git makes no commit or stash without a name.
const SCRATCH_CONFIG: &str = "[user]\nname = Worker\nemail = worker@cordon.invalid\n";

/// The files that a worker gets, with the private git directory that belongs to them.
///
/// This file makes the checkout, and `submodules` and `lfs` complete it. Once the worker is dead,
/// `capture` and `mutation_check` read what it did.
#[derive(Clone)]
pub struct Workspace {
    /// The directory that the worker gets.
    pub(super) tree: PathBuf,
    /// The git directory that the host uses for this workspace. The worker never sees it.
    pub private_git: PrivateGitDir,
}

/// What a workspace is filled with.
#[derive(Clone, Copy)]
pub struct Checkout<'a> {
    /// The commit that git shows as `HEAD`, with its history.
    pub head: &'a Sha,
    /// The commit that the files come from. Where it differs from `head`, git shows changes.
    pub files: &'a Sha,
    /// A plan's directory, which has the objects that the mirror lacks.
    pub plan: Option<&'a Path>,
    /// The hidden paths: names that are left out of the top directory. A captured commit keeps
    /// them as they were.
    pub hidden: &'a [String],
}

/// How a workspace is filled.
#[derive(Default)]
pub struct Filling {
    /// The user that the files are handed to, if that is not the daemon's own.
    pub owner: Option<Owner>,
    pub history: HistoryUse,
    /// Files that are there to start from.
    pub spare: Option<Spare>,
}

impl Workspace {
    /// Names the workspace in `tree`, whose private git directory is `private_git`.
    ///
    /// Nothing on the disk is read or changed.
    pub fn at(tree: PathBuf, private_git: PathBuf) -> Self {
        Self {
            tree,
            private_git: PrivateGitDir {
                directory: private_git,
            },
        }
    }

    /// Makes the private git directory. This is the first step of a checkout.
    pub fn begin(&self, mirror: &Mirror, checkout: Checkout<'_>) -> io::Result<()> {
        PrivateGitDir::create(self.private_git.directory.clone(), mirror, checkout.plan)?;

        let shadow = self.shadow();
        git_dir::create(&shadow, checkout.head.as_str(), SHADOW_CONFIG)?;
        git_dir::copy_shallow(&self.private_git.directory, &shadow)
    }

    /// Fills the tree and its `.git`, and records the baseline. Returns the number of files.
    pub async fn check_out(
        &self,
        mirror: &Mirror,
        checkout: Checkout<'_>,
        filling: Filling,
    ) -> Result<usize, GitError> {
        let Filling {
            owner,
            history,
            spare,
        } = filling;

        // The shadow gets packs of its own, since the mirror's packs hold other branches too.
        let shadow = self.shadow();
        let (files, ()) = tokio::try_join!(
            self.write_files(checkout, owner, spare),
            self.private_git
                .write_history(mirror, checkout.head, &shadow, history)
        )?;
        Ok(files)
    }

    /// Makes the shadow read-only, and hands it to `owner`. This is the last step of a checkout.
    pub async fn lock_shadow(&self, owner: Option<Owner>) -> io::Result<()> {
        let shadow = self.shadow();
        blocking(move || hand_over(&shadow, owner, 0o555, 0o444)).await
    }

    /// Hands the shadow to `owner` as a scratch repository, in place of [`Self::lock_shadow`].
    pub async fn release_shadow(&self, owner: Option<Owner>) -> io::Result<()> {
        self.extend_shadow_config(SCRATCH_CONFIG)?;

        let shadow = self.shadow();
        blocking(move || {
            // Programs that install hooks or exclude files expect these directories.
            for directory in ["hooks", "info"] {
                fs::create_dir_all(shadow.join(directory))?;
            }
            hand_over(&shadow, owner, 0o755, 0o644)
        })
        .await
    }

    /// Takes the workspace as it is now for the worker's starting point.
    ///
    /// Nothing may be running in the workspace. The `hidden` paths are removed again first, because
    /// `setup` runs the repository's code, which could have put them back.
    pub async fn update_baseline(&self, hidden: &[String]) -> io::Result<()> {
        let tree = self.tree.clone();
        let baseline_file = self.baseline_file();
        let hidden = hidden.to_vec();
        blocking(move || {
            allow_owner(&tree, &fs::symlink_metadata(&tree)?, 0o700)?;
            for name in hidden {
                remove_any(&tree.join(name))?;
            }
            Baseline::update(&tree, &baseline_file)
        })
        .await
    }

    /// Lists the checked-out files that match any of these patterns, each with its mode and its id.
    ///
    /// A pattern is a path from the top, with `*` and `**`. A directory matches all that it holds.
    pub async fn listing_of(&self, patterns: &[String]) -> Result<Vec<u8>, GitError> {
        let pathspecs = patterns.iter().map(|it| format!(":(top,glob){it}"));
        self.private_git
            .git("ls-files")
            .work_tree(&self.tree)
            .args(["--stage", "--full-name", "-z", "--"])
            .args(pathspecs)
            .run()
            .await
    }

    /// Returns each path of the worker's starting point, and each directory above such a path.
    pub async fn checked_out_paths(&self) -> io::Result<HashSet<PathBuf>> {
        let baseline_file = self.baseline_file();
        blocking(move || {
            let baseline = Baseline::load(&baseline_file)?;
            let leaves = baseline.files.keys().chain(baseline.provided.keys());
            let leaves = leaves.chain(&baseline.submodules).chain(&baseline.hidden);
            Ok(leaves
                .flat_map(|path| path.ancestors())
                .map(Into::into)
                .collect())
        })
        .await
    }

    /// Keeps the worker's `git status` from reporting that `paths` differ from the commit.
    ///
    /// Each path ends with a NUL.
    pub(super) async fn omit_from_status(&self, paths: Vec<u8>) -> Result<(), GitError> {
        self.git_on_shadow_index("update-index")
            .args(["--skip-worktree", "-z", "--stdin"])
            .input(paths)
            .run()
            .await?;
        Ok(())
    }

    /// Returns the path of the file that holds this workspace's [`Baseline`].
    pub(super) fn baseline_file(&self) -> PathBuf {
        self.private_git.directory.join("baseline")
    }

    /// Returns the path of the `.git` that the worker sees.
    pub(super) fn shadow(&self) -> PathBuf {
        self.tree.join(".git")
    }

    /// Appends sections to the config of a shadow that no worker has had.
    pub(super) fn extend_shadow_config(&self, sections: &str) -> io::Result<()> {
        let config = self.shadow().join("config");
        let mut config = File::options().append(true).open(config)?;
        config.write_all(sections.as_bytes())
    }

    /// Writes the files, the shadow's index and the baseline. Returns the number of files.
    async fn write_files(
        &self,
        checkout: Checkout<'_>,
        owner: Option<Owner>,
        spare: Option<Spare>,
    ) -> Result<usize, GitError> {
        let private_git = &self.private_git;
        let present = match spare {
            Some(spare) => {
                spare
                    .move_into(&self.tree, private_git, checkout.files)
                    .await?
            }
            None => None,
        };
        if present.as_ref() != Some(checkout.files) {
            // Given two commits, git writes only what differs between them.
            private_git
                .git("read-tree")
                .work_tree(&self.tree)
                .setting("checkout.workers", "0")
                .args(["--reset", "-u"])
                .args(present.iter().chain([checkout.files]).map(Sha::as_str))
                .run()
                .await?;
        }

        fs::copy(private_git.index_file(), self.shadow_index())?;
        if checkout.files != checkout.head {
            private_git
                .git("read-tree")
                .index_file(&self.shadow_index())
                .arg(checkout.head.as_str())
                .run()
                .await?;
        }

        let hidden = self.hide(checkout.hidden).await?;
        let tree = self.tree.clone();
        let baseline_file = self.baseline_file();
        Ok(blocking(move || Baseline::record(&tree, owner, &hidden, &baseline_file)).await?)
    }

    /// Removes these names from the top directory, and returns the names that were there.
    async fn hide(&self, names: &[String]) -> Result<Vec<String>, GitError> {
        let mut hidden = Vec::new();
        for name in names {
            let path = self.tree.join(name);
            if fs::symlink_metadata(&path).is_err() {
                continue;
            }

            let tracked = self
                .git_on_shadow_index("ls-files")
                .args(["-z", "--", name])
                .run()
                .await?;
            self.omit_from_status(tracked).await?;
            blocking(move || remove_any(&path)).await?;
            hidden.push(name.clone());
        }
        Ok(hidden)
    }

    fn git_on_shadow_index(&self, verb: &'static str) -> Git {
        self.private_git
            .git(verb)
            .work_tree(&self.tree)
            .index_file(&self.shadow_index())
    }

    fn shadow_index(&self) -> PathBuf {
        self.shadow().join("index")
    }
}

/// Sets the modes of all that is in the shadow, and hands the shadow to `owner`.
///
/// Git trusts only a repository that its user owns. The modes matter on the host, where no mount
/// makes the shadow read-only.
fn hand_over(
    shadow: &Path,
    owner: Option<Owner>,
    directory_mode: u32,
    file_mode: u32,
) -> io::Result<()> {
    // The modes are set after the walk, which makes each directory that it enters writable.
    let mut modes = vec![(shadow.to_owned(), directory_mode)];
    walk(shadow, |path, found| {
        let mode = match found {
            Found::Directory => directory_mode,
            // This is the kept history, which other shadows have too. Anybody can read it.
            Found::Leaf(metadata) if metadata.nlink() > 1 => return Ok(true),
            Found::Leaf(_) | Found::Unstorable(_) => file_mode,
        };
        modes.push((shadow.join(path), mode));
        io::Result::Ok(true)
    })?;

    for (path, mode) in modes {
        if let Some(owner) = owner {
            owner.chown(&path)?;
        }
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    Ok(())
}
