//! Shows git the chosen files of a workspace, by hard-linking them into clean directories.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{error::CaptureError, survey::Leaf};
use crate::{
    domain::ids::Sha,
    git::{
        command::Git,
        error::GitError,
        lfs::POINTER_START,
        walk::{link_into, make_readable, nul_terminated},
        workspace::Workspace,
    },
    os::files::{blocking, remove_tree},
};

const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;

/// The directories and the index with which git builds a tree, out of the worker's reach.
#[derive(Clone)]
pub(super) struct Stage {
    workspace: Workspace,
    directory: PathBuf,
}

/// One of the stage's directories. Each serves as the work tree for a different question.
#[derive(Clone, Copy)]
enum Area {
    /// The files that go into the tree.
    Files,
    /// The workspace's `.gitignore` files.
    Ignores,
    /// Fresh copies of the tracked files that the worker touched.
    Originals,
}

impl Stage {
    /// Names the workspace's stage. Call [`Self::clear`] before anything else.
    pub fn of(workspace: &Workspace) -> Self {
        Self {
            workspace: workspace.clone(),
            directory: workspace.private_git.directory.join("stage"),
        }
    }

    /// Empties the stage, and gives it a copy of the checkout's index. This call blocks.
    pub fn clear(&self) -> io::Result<()> {
        remove_tree(&self.directory)?;
        for area in [Area::Files, Area::Ignores, Area::Originals] {
            fs::create_dir_all(self.path_of(area))?;
        }
        fs::copy(self.workspace.private_git.index_file(), self.index_file())?;
        Ok(())
    }

    /// Returns those of the `touched` files whose content differs from a fresh checkout's.
    ///
    /// It checks the files out again and compares bytes. Hashing would not do, because attributes
    /// can make an untouched file hash differently from its blob.
    pub async fn files_with_new_content(
        &self,
        touched: Vec<Leaf>,
    ) -> Result<Vec<Leaf>, CaptureError> {
        if touched.is_empty() {
            return Ok(touched);
        }
        self.git("checkout-index", Area::Originals)
            .args(["-z", "--stdin"])
            .input(nul_terminated(&touched))
            .run()
            .await?;

        let tree = self.workspace.tree.clone();
        let originals = self.path_of(Area::Originals);
        blocking(move || {
            let mut changed = Vec::new();
            for leaf in touched {
                let present = make_readable(&tree, &leaf.path)?;
                if !have_same_content(&present, &originals.join(&leaf.path))? {
                    changed.push(leaf);
                }
            }
            Ok(changed)
        })
        .await
    }

    /// Splits untracked files into those to commit and those that `ignore_files` exclude.
    pub async fn split_off_ignored(
        &self,
        untracked: Vec<Leaf>,
        ignore_files: Vec<Leaf>,
    ) -> Result<(Vec<Leaf>, Vec<Leaf>), CaptureError> {
        if untracked.is_empty() || ignore_files.is_empty() {
            return Ok((untracked, Vec::new()));
        }
        check_ignore_files(&ignore_files)?;
        self.link(Area::Ignores, &ignore_files, |_| true).await?;
        self.split_by_the_staged_rules(untracked).await
    }

    /// Does the same with copies of `ignore_files`, since a hard link would change their stamps.
    pub async fn split_off_ignored_untouched(
        &self,
        untracked: Vec<Leaf>,
        ignore_files: Vec<Leaf>,
    ) -> Result<(Vec<Leaf>, Vec<Leaf>), CaptureError> {
        check_ignore_files(&ignore_files)?;
        let stage = self.clone();
        blocking(move || {
            stage.clear()?;
            for file in ignore_files {
                let copy = stage.path_of(Area::Ignores).join(&file.path);
                fs::create_dir_all(copy.with_file_name(""))?;
                fs::copy(make_readable(&stage.workspace.tree, &file.path)?, copy)?;
            }
            io::Result::Ok(())
        })
        .await?;
        self.split_by_the_staged_rules(untracked).await
    }

    async fn split_by_the_staged_rules(
        &self,
        untracked: Vec<Leaf>,
    ) -> Result<(Vec<Leaf>, Vec<Leaf>), CaptureError> {
        // The leading `./` keeps git from reading a leading colon as pathspec magic.
        let paths = nul_terminated(untracked.iter().map(|leaf| Path::new(".").join(leaf)));
        let output = self
            .git("check-ignore", Area::Ignores)
            .args(["--no-index", "-z", "--stdin"])
            .input(paths)
            .run_accepting(&[0, 1])
            .await
            .map_err(CaptureError::from_reading_the_change)?;

        let ignored: HashSet<_> = output
            .stdout
            .split(|&byte| byte == 0)
            .filter_map(|path| path.strip_prefix(b"./"))
            .collect();
        let is_committed = |leaf: &Leaf| !ignored.contains(leaf.path.as_os_str().as_bytes());
        Ok(untracked.into_iter().partition(is_committed))
    }

    /// Links the written files where git can read them. [`Self::update_index`] links the rest.
    pub async fn link_all_but_attributes(&self, written: &[Leaf]) -> io::Result<()> {
        self.link(Area::Files, written, is_ordinary_file).await
    }

    /// Puts the change into the index, and returns the paths whose names git refused.
    ///
    /// Call [`Self::link_all_but_attributes`] first.
    pub async fn update_index(
        &self,
        written: &[Leaf],
        deleted: &[PathBuf],
    ) -> Result<Vec<PathBuf>, CaptureError> {
        let mut stderr = self.update_some(written, deleted, is_ordinary_file).await?;

        // Attribute files go last, so that the base's attributes decide how the others are read.
        self.link(Area::Files, written, is_attribute_file).await?;
        let last = self.update_some(written, deleted, is_attribute_file);
        stderr.extend(last.await?);

        let stderr = String::from_utf8_lossy(&stderr);
        let refused = stderr
            .lines()
            .filter_map(|line| line.strip_prefix("Ignoring path "));
        Ok(refused.map(PathBuf::from).collect())
    }

    /// Returns the written files that the base's attributes give to Git LFS, and that are not
    /// pointers.
    pub async fn files_outside_lfs(&self, written: &[Leaf]) -> Result<Vec<PathBuf>, CaptureError> {
        if !self.workspace.may_use_lfs().await? {
            return Ok(Vec::new());
        }
        // This reads the checkout's index, which has the base's attributes, and not the stage's.
        let output = self
            .workspace
            .private_git
            .git("check-attr")
            .work_tree(&self.path_of(Area::Ignores))
            .args(["--cached", "-z", "--stdin", "filter"])
            .input(nul_terminated(written))
            .run()
            .await
            .map_err(CaptureError::from_reading_the_change)?;

        // Git prints three fields for each file: its path, the attribute's name and the value.
        let filters = output.split(|&byte| byte == 0).skip(2).step_by(3);
        let mut outside = Vec::new();
        for (leaf, filter) in written.iter().zip(filters) {
            if filter != b"lfs" || leaf.is_link {
                continue;
            }
            let file = make_readable(&self.workspace.tree, &leaf.path)?;
            if !is_pointer_or_empty(&file)? {
                outside.push(leaf.path.clone());
            }
        }
        Ok(outside)
    }

    /// Stores the index as a tree in the private git directory, and returns the tree's id.
    pub async fn write_tree(&self) -> Result<Sha, GitError> {
        self.git("write-tree", Area::Files).sha().await
    }

    /// Removes and then adds the wanted paths in the index, and returns git's standard error.
    async fn update_some(
        &self,
        written: &[Leaf],
        deleted: &[PathBuf],
        is_wanted: fn(&Path) -> bool,
    ) -> Result<Vec<u8>, CaptureError> {
        let removals = nul_terminated(deleted.iter().filter(|path| is_wanted(path)));
        let additions = nul_terminated(written.iter().filter(|leaf| is_wanted(&leaf.path)));

        let mut stderr = self.run_update(&["--force-remove"], removals).await?;
        stderr.extend(self.run_update(&["--add", "--replace"], additions).await?);
        Ok(stderr)
    }

    /// Runs `git update-index` if there are any paths, and returns its standard error.
    async fn run_update(&self, flags: &[&str], paths: Vec<u8>) -> Result<Vec<u8>, CaptureError> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let output = self
            .git("update-index", Area::Files)
            .args(flags)
            .args(["-z", "--stdin"])
            .input(paths)
            .run_accepting(&[0])
            .await
            .map_err(CaptureError::from_reading_the_change)?;
        Ok(output.stderr)
    }

    async fn link(
        &self,
        area: Area,
        leaves: &[Leaf],
        is_wanted: fn(&Path) -> bool,
    ) -> io::Result<()> {
        let paths = leaves
            .iter()
            .filter(|leaf| is_wanted(&leaf.path))
            .map(|leaf| leaf.path.clone())
            .collect();
        link_into(self.workspace.tree.clone(), paths, self.path_of(area)).await
    }

    fn git(&self, verb: &'static str, area: Area) -> Git {
        self.workspace
            .private_git
            .git(verb)
            .work_tree(&self.path_of(area))
            .index_file(&self.index_file())
    }

    fn path_of(&self, area: Area) -> PathBuf {
        self.directory.join(match area {
            Area::Files => "files",
            Area::Ignores => "ignores",
            Area::Originals => "originals",
        })
    }

    fn index_file(&self) -> PathBuf {
        self.directory.join("index")
    }
}

fn is_attribute_file(path: &Path) -> bool {
    path.ends_with(".gitattributes")
}

fn is_ordinary_file(path: &Path) -> bool {
    !is_attribute_file(path)
}

fn is_pointer_or_empty(file: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(file)?
        .take(POINTER_START.len() as u64)
        .read_to_end(&mut start)?;
    Ok(start.is_empty() || start == POINTER_START.as_bytes())
}

/// Compares two regular files, or the targets of two links.
fn have_same_content(one: &Path, other: &Path) -> io::Result<bool> {
    if one.is_symlink() {
        return Ok(fs::read_link(one)? == fs::read_link(other)?);
    }

    let mut one = BufReader::new(File::open(one)?);
    let mut other = BufReader::new(File::open(other)?);
    loop {
        let left = one.fill_buf()?;
        let right = other.fill_buf()?;
        let length = left.len().min(right.len());
        if length == 0 {
            return Ok(left.is_empty() && right.is_empty());
        }
        if left[..length] != right[..length] {
            return Ok(false);
        }
        one.consume(length);
        other.consume(length);
    }
}

fn check_ignore_files(files: &[Leaf]) -> Result<(), CaptureError> {
    match files.iter().find(|file| file.size > MAX_IGNORE_FILE_BYTES) {
        Some(file) => {
            let why = format!("{} is larger than 1 MiB", file.path.display());
            Err(CaptureError::TooLarge(why))
        }
        None => Ok(()),
    }
}
