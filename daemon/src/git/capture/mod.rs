//! Turns a finished workspace into a git tree that holds what the worker changed, and nothing more.

mod survey;
#[cfg(test)]
mod tests;

use std::{
    collections::HashSet,
    fs::{
        File, {self},
    },
    io::{
        BufRead, BufReader, Read, {self},
    },
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use survey::{Leaf, Survey};

use super::{
    Workspace,
    baseline::Baseline,
    command::{Git, GitError},
    lfs::POINTER_START,
    walk::{link_into, readable, terminated},
};
use crate::{
    domain::ids::Sha,
    os::files::{blocking, remove_tree},
};

/// Of changed files, by apparent size: git reads every byte of a sparse file.
const MAX_BYTES: ByteSize = ByteSize::mib(256);
const MAX_FILES: usize = 20_000;
const MAX_IGNORE_FILE: u64 = 1 << 20;

pub struct Capture {
    /// `None` if the worker changed nothing.
    pub tree: Option<Sha>,
    /// What was left out, or went in differently than the worker may have meant.
    pub remarks: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error("{0}")]
    TooLarge(String),
    /// The files are at fault, not the host.
    #[error("git cannot store the change: {0}")]
    Unstorable(GitError),
    #[error(transparent)]
    Git(#[from] GitError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Workspace {
    /// Like `capture`, for a worker that could only propose a patch. Git applies it to the index, and writes no file.
    pub async fn apply(&self, patch: &str, base: &Sha) -> Result<Capture, CaptureError> {
        let git = |verb| {
            self.scratch.git(verb).env(
                "GIT_INDEX_FILE",
                self.scratch.directory.join("proposed-index"),
            )
        };
        git("read-tree").arg(base.as_str()).run().await?;
        // Models miscount a hunk's lines, and forget the last line feed.
        let patch = format!("{}\n", patch.trim_end_matches('\n'));
        let apply = git("apply")
            .args(["--cached", "--recount", "--whitespace=nowarn", "-"])
            .limited_input(patch, MAX_BYTES.as_u64());
        apply.run().await.map_err(blame_the_files)?;
        let (tree, old) = tokio::try_join!(git("write-tree").sha(), self.scratch.tree_of(base))?;
        Ok(Capture {
            tree: (tree != old).then_some(tree),
            remarks: Vec::new(),
        })
    }

    /// Every process of the worker must be dead. Calling it again gives the same answer.
    ///
    /// `continues` says that the checkout had changes of its own.
    pub async fn capture(&self, base: &Sha, continues: bool) -> Result<Capture, CaptureError> {
        let stage = Stage {
            workspace: self.clone(),
            directory: self.scratch.directory.join("stage"),
        };
        let mut survey = {
            let stage = stage.clone();
            blocking(move || {
                stage.clear()?;
                Survey::of(
                    &stage.workspace.tree,
                    Baseline::load(&stage.workspace.baseline())?,
                )
            })
            .await?
        };
        let provided: HashSet<_> = survey
            .provided
            .iter()
            .map(|leaf| leaf.path.clone())
            .collect();
        survey.new.extend(survey.provided);
        let (touched, (mut new, ignored)) = tokio::try_join!(
            stage.really_changed(survey.touched),
            stage.split_ignored(survey.new, survey.ignore_files)
        )?;
        survey.left_out.add_all(
            "ignored by .gitignore",
            ignored.iter().map(|leaf| &*leaf.path),
        );
        let made_by_setup: Vec<_> = new
            .extract_if(.., |leaf| provided.contains(&leaf.path))
            .collect();
        survey.left_out.add_all(
            "`setup` made it",
            made_by_setup.iter().map(|leaf| &*leaf.path),
        );
        let written: Vec<Leaf> = survey
            .changed
            .into_iter()
            .chain(touched)
            .chain(new)
            .collect();
        check_size(&written, survey.deleted.len())?;
        if written.is_empty() && survey.deleted.is_empty() && !continues {
            return Ok(Capture {
                tree: None,
                remarks: survey.left_out.remarks(),
            });
        }

        stage
            .link(&written, "files", |path| !is_attributes(path))
            .await?;
        let (unpointed, refused) = tokio::try_join!(
            stage.outside_lfs(&written),
            stage.update(&written, &survey.deleted)
        )?;
        survey
            .left_out
            .add_all("git refuses the name", refused.iter().map(PathBuf::as_path));
        let mut remarks = survey.left_out.remarks();
        remarks.extend(survey::remark(
            "Committed as plain files, not through Git LFS",
            unpointed.len(),
            &unpointed,
        ));

        remarks.extend(survey::remark(
            "Touched before the worker changed them, as by `setup`",
            survey.shared.len(),
            &survey.shared,
        ));

        let old = self.scratch.tree_of(base);
        let (tree, old) = tokio::try_join!(stage.git("write-tree", "files").sha(), old)?;
        Ok(Capture {
            tree: (tree != old).then_some(tree),
            remarks,
        })
    }
}

/// Clean directories, into which the chosen files are hard-linked for git to read.
#[derive(Clone)]
struct Stage {
    workspace: Workspace,
    directory: PathBuf,
}

impl Stage {
    fn clear(&self) -> io::Result<()> {
        remove_tree(&self.directory)?;
        for area in ["files", "ignores", "originals"] {
            fs::create_dir_all(self.directory.join(area))?;
        }
        fs::copy(
            self.workspace.scratch.directory.join("index"),
            self.directory.join("index"),
        )
        .map(drop)
    }

    /// Checks the files out again and compares bytes. Hashing would not do: attributes can make an
    /// untouched file hash differently from its blob.
    async fn really_changed(&self, touched: Vec<Leaf>) -> Result<Vec<Leaf>, CaptureError> {
        if touched.is_empty() {
            return Ok(touched);
        }
        let paths = terminated(touched.iter().map(|leaf| &*leaf.path), "");
        self.git("checkout-index", "originals")
            .args(["-z", "--stdin"])
            .input(paths)
            .run()
            .await?;
        let (tree, originals) = (
            self.workspace.tree.clone(),
            self.directory.join("originals"),
        );
        let changed = blocking(move || {
            let mut changed = Vec::new();
            for leaf in touched {
                if !same_content(&readable(&tree, &leaf.path)?, &originals.join(&leaf.path))? {
                    changed.push(leaf);
                }
            }
            io::Result::Ok(changed)
        });
        Ok(changed.await?)
    }

    /// Splits new files into those to commit and those that the worker's ignore rules exclude.
    async fn split_ignored(
        &self,
        new: Vec<Leaf>,
        rules: Vec<Leaf>,
    ) -> Result<(Vec<Leaf>, Vec<Leaf>), CaptureError> {
        if new.is_empty() || rules.is_empty() {
            return Ok((new, Vec::new()));
        }
        if let Some(leaf) = rules.iter().find(|leaf| leaf.size > MAX_IGNORE_FILE) {
            return Err(CaptureError::TooLarge(format!(
                "{} is larger than 1 MiB",
                leaf.path.display()
            )));
        }
        self.link(&rules, "ignores", |_| true).await?;
        // The prefix keeps git from reading a leading colon as pathspec magic.
        let paths = terminated(new.iter().map(|leaf| &*leaf.path), "./");
        let check = self
            .git("check-ignore", "ignores")
            .args(["--no-index", "-z", "--stdin"])
            .input(paths);
        let output = check
            .run_accepting(&[0, 1])
            .await
            .map_err(blame_the_files)?
            .stdout;
        let ignored: HashSet<_> = output
            .split(|&byte| byte == 0)
            .filter_map(|path| path.strip_prefix(b"./"))
            .collect();
        Ok(new
            .into_iter()
            .partition(|leaf| !ignored.contains(leaf.path.as_os_str().as_bytes())))
    }

    /// Updates the index, and returns the paths that git passed over.
    async fn update(
        &self,
        written: &[Leaf],
        deleted: &[PathBuf],
    ) -> Result<Vec<PathBuf>, CaptureError> {
        let mut complaints = Vec::new();
        // Attribute files go last, so that the base's attributes decide how the others are read.
        for attributes in [false, true] {
            if attributes {
                self.link(written, "files", is_attributes).await?;
            }
            let in_turn = |path: &&Path| is_attributes(path) == attributes;
            let removals = terminated(deleted.iter().map(PathBuf::as_path).filter(in_turn), "");
            let additions = terminated(written.iter().map(|leaf| &*leaf.path).filter(in_turn), "");
            for (flags, paths) in [
                (&["--force-remove"][..], removals),
                (&["--add", "--replace"], additions),
            ] {
                if !paths.is_empty() {
                    let update = self
                        .git("update-index", "files")
                        .args(flags)
                        .args(["-z", "--stdin"])
                        .input(paths);
                    complaints.extend(
                        update
                            .run_accepting(&[0])
                            .await
                            .map_err(blame_the_files)?
                            .stderr,
                    );
                }
            }
        }
        let complaints = String::from_utf8_lossy(&complaints);
        Ok(complaints
            .lines()
            .filter_map(|line| line.strip_prefix("Ignoring path "))
            .map(Into::into)
            .collect())
    }

    /// The written files that the base's attributes give to Git LFS, and that are not pointers.
    async fn outside_lfs(&self, written: &[Leaf]) -> Result<Vec<PathBuf>, CaptureError> {
        if !self.workspace.may_use_lfs().await? {
            return Ok(Vec::new());
        }
        let check = self
            .workspace
            .scratch
            .git("check-attr")
            .work_tree(&self.directory.join("ignores"));
        let paths = terminated(written.iter().map(|leaf| &*leaf.path), "");
        let output = check
            .args(["--cached", "-z", "--stdin", "filter"])
            .input(paths)
            .run()
            .await
            .map_err(blame_the_files)?;
        let values = output.split(|&byte| byte == 0).skip(2).step_by(3);
        let mut outside = Vec::new();
        for (leaf, _) in written
            .iter()
            .zip(values)
            .filter(|(leaf, value)| *value == b"lfs" && !leaf.is_link)
        {
            let mut start = Vec::new();
            File::open(readable(&self.workspace.tree, &leaf.path)?)?
                .take(POINTER_START.len() as u64)
                .read_to_end(&mut start)?;
            if start != POINTER_START.as_bytes() && !start.is_empty() {
                outside.push(leaf.path.clone());
            }
        }
        Ok(outside)
    }

    async fn link(&self, leaves: &[Leaf], area: &str, wanted: fn(&Path) -> bool) -> io::Result<()> {
        let paths: Vec<_> = leaves
            .iter()
            .map(|leaf| leaf.path.clone())
            .filter(|path| wanted(path))
            .collect();
        link_into(
            self.workspace.tree.clone(),
            paths,
            self.directory.join(area),
        )
        .await
    }

    fn git(&self, verb: &'static str, area: &str) -> Git {
        let git = self
            .workspace
            .scratch
            .git(verb)
            .work_tree(&self.directory.join(area));
        git.env("GIT_INDEX_FILE", self.directory.join("index"))
    }
}

fn check_size(written: &[Leaf], deleted: usize) -> Result<(), CaptureError> {
    let bytes = ByteSize(
        written
            .iter()
            .fold(0, |sum, leaf| sum.saturating_add(leaf.size)),
    );
    let files = written.len() + deleted;
    if bytes > MAX_BYTES {
        return Err(CaptureError::TooLarge(format!(
            "the changed files hold {bytes}, and the limit is {MAX_BYTES}"
        )));
    }
    if files > MAX_FILES {
        return Err(CaptureError::TooLarge(format!(
            "{files} files changed, and the limit is {MAX_FILES}"
        )));
    }
    Ok(())
}

fn blame_the_files(error: GitError) -> CaptureError {
    if error.is_about_the_data() {
        CaptureError::Unstorable(error)
    } else {
        error.into()
    }
}

fn is_attributes(path: &Path) -> bool {
    path.ends_with(".gitattributes")
}

/// Both are regular files, or both are links.
fn same_content(one: &Path, other: &Path) -> io::Result<bool> {
    if one.is_symlink() {
        return Ok(fs::read_link(one)? == fs::read_link(other)?);
    }
    let (mut one, mut other) = (
        BufReader::new(File::open(one)?),
        BufReader::new(File::open(other)?),
    );
    loop {
        let (left, right) = (one.fill_buf()?, other.fill_buf()?);
        let length = left.len().min(right.len());
        if length == 0 || left[..length] != right[..length] {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(length);
        other.consume(length);
    }
}
