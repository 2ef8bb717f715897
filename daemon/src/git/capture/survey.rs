//! Sorts a finished workspace's paths by what their metadata says happened to them.

use std::{
    collections::{HashMap, HashSet},
    fs::Metadata,
    io, mem,
    path::{Path, PathBuf},
};

use super::{error::CaptureError, left_out::LeftOut};
use crate::{
    domain::ids::Digest,
    git::{
        baseline::Baseline,
        live::LiveTree,
        stamp::{Stamp, digest},
        walk::{Found, make_readable, walk},
    },
};

/// The limit on new paths. Build output counts too, since only git can say what is ignored.
const MAX_NEW_PATHS: usize = 1_000_000;
const MAX_NEW_NAME_BYTES: usize = 128 << 20;

/// How a workspace differs from its baseline. Files that the worker left alone are not listed.
#[derive(Default)]
pub(super) struct Survey {
    /// Tracked files that have certainly changed.
    pub changed: Vec<Leaf>,
    /// Tracked files that were touched but have their old size and mode, and so may be the same.
    pub touched: Vec<Leaf>,
    /// Untracked files that the worker made. Some of them may be ignored.
    pub new: Vec<Leaf>,
    /// Untracked files that were there before the worker started, and that it touched.
    pub provided: Vec<Leaf>,
    /// Tracked paths at which there is no longer a file or a link.
    pub deleted: Vec<PathBuf>,
    /// Those of `changed` that something else had touched before the worker did.
    pub also_altered: Vec<PathBuf>,
    /// Every `.gitignore` that is a regular file, whether it has changed or not.
    pub ignore_files: Vec<Leaf>,
    /// The paths that cannot go into the tree.
    pub left_out: LeftOut,
}

/// A regular file or a symbolic link in the workspace.
#[derive(Clone)]
pub(super) struct Leaf {
    /// The path, relative to the workspace.
    pub path: PathBuf,
    /// The apparent size, in bytes.
    pub size: u64,
    pub is_link: bool,
}

impl AsRef<Path> for Leaf {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

impl Survey {
    /// Walks the workspace at `root`, in which nothing may be running. Or it walks `live` instead.
    pub fn of(
        root: &Path,
        live: Option<&LiveTree>,
        mut baseline: Baseline,
    ) -> Result<Self, CaptureError> {
        // Comparing with a digest would read the file. A preview takes such a file for changed.
        if live.is_some() {
            baseline.altered.clear();
        }

        let unseen = mem::take(&mut baseline.files);
        let provided = baseline.provided.keys();
        let mut surveyor = Surveyor {
            root,
            baseline: &baseline,
            unseen,
            provided_or_above: provided.flat_map(|path| path.ancestors()).collect(),
            submodules: baseline.submodules.iter().map(PathBuf::as_path).collect(),
            new_paths: 0,
            new_name_bytes: 0,
            survey: Self::default(),
        };
        let visit = |path: &Path, found| surveyor.visit(path, found);
        match live {
            Some(live) => live.walk(visit)?,
            None => walk(root, visit)?,
        }

        Ok(Self {
            deleted: surveyor.unseen.into_keys().collect(),
            ..surveyor.survey
        })
    }
}

/// The state of a survey during the walk.
struct Surveyor<'a> {
    root: &'a Path,
    /// The baseline, without its `files`. Those are in `unseen`.
    baseline: &'a Baseline,
    /// The tracked files that the walk has not come to yet.
    unseen: HashMap<PathBuf, Stamp>,
    /// The provided files, and the directories that hold them.
    provided_or_above: HashSet<&'a Path>,
    submodules: HashSet<&'a Path>,
    new_paths: usize,
    new_name_bytes: usize,
    survey: Survey,
}

impl Surveyor<'_> {
    /// Sorts one path. For a directory, returns whether the walk should go into it.
    fn visit(&mut self, path: &Path, found: Found) -> Result<bool, CaptureError> {
        let is_known = self.unseen.contains_key(path) || self.provided_or_above.contains(path);
        if !is_known {
            self.count_new_path(path)?;
        }

        if self.baseline.hidden.iter().any(|hidden| hidden == path) {
            let why = "the harness masks it, so the worker never saw the real one";
            self.survey.left_out.add(why, path);
            return Ok(false);
        }
        if self.is_in_a_submodule(path, &found) {
            return Ok(self.visit_in_a_submodule(path, &found));
        }

        match found {
            Found::Directory => {}
            Found::Unstorable(why) => self.survey.left_out.add(why, path),
            Found::Leaf(metadata) => self.visit_leaf(path, &metadata)?,
        }
        Ok(true)
    }

    fn count_new_path(&mut self, path: &Path) -> Result<(), CaptureError> {
        self.new_paths += 1;
        self.new_name_bytes += path.as_os_str().len();

        let excess = if self.new_paths > MAX_NEW_PATHS {
            format!("more than {MAX_NEW_PATHS} new paths")
        } else if self.new_name_bytes > MAX_NEW_NAME_BYTES {
            "new paths whose names have more than 128 MiB".into()
        } else {
            return Ok(());
        };
        Err(CaptureError::TooLarge(format!("the worker left {excess}")))
    }

    /// A submodule's own directory is not in the submodule, but anything else at its path is.
    fn is_in_a_submodule(&self, path: &Path, found: &Found) -> bool {
        if self.submodules.is_empty() {
            return false;
        }
        let mut candidates = path.ancestors();
        if matches!(found, Found::Directory) {
            candidates.next();
        }
        candidates.any(|candidate| self.submodules.contains(candidate))
    }

    /// Notes any change, since none can be committed. Returns whether to go into a directory.
    fn visit_in_a_submodule(&mut self, path: &Path, found: &Found) -> bool {
        let is_as_provided = match found {
            Found::Leaf(metadata) => self.baseline.provided.get(path) == Some(&Stamp::of(metadata)),
            Found::Directory => self.provided_or_above.contains(path),
            Found::Unstorable(_) => false,
        };
        if !is_as_provided {
            let why = "in the place of a submodule";
            self.survey.left_out.add(why, path);
        }
        is_as_provided
    }

    fn visit_leaf(&mut self, path: &Path, metadata: &Metadata) -> io::Result<()> {
        let leaf = Leaf {
            path: path.to_owned(),
            size: metadata.len(),
            is_link: metadata.is_symlink(),
        };
        if path.ends_with(".gitignore") && !leaf.is_link {
            self.survey.ignore_files.push(leaf.clone());
        }

        let now = Stamp::of(metadata);
        match self.unseen.remove(path) {
            Some(before) => self.sort_tracked(leaf, before, now)?,
            None => self.sort_untracked(leaf, now),
        }
        Ok(())
    }

    fn sort_untracked(&mut self, leaf: Leaf, now: Stamp) {
        match self.baseline.provided.get(&leaf.path) {
            Some(before) if *before == now => {}
            Some(_) => self.survey.provided.push(leaf),
            None => self.survey.new.push(leaf),
        }
    }

    fn sort_tracked(&mut self, leaf: Leaf, before: Stamp, now: Stamp) -> io::Result<()> {
        if before == now {
            return Ok(());
        }
        let may_be_the_same = before.has_same_size_and_mode(now);

        match self.baseline.altered.get(&leaf.path) {
            None if may_be_the_same => self.survey.touched.push(leaf),
            None => self.survey.changed.push(leaf),
            // Git does not have the version that the worker started with, so the digest decides.
            Some(at_start) => {
                let is_the_same = may_be_the_same && self.digest_of(&leaf)? == *at_start;
                if !is_the_same {
                    self.survey.also_altered.push(leaf.path.clone());
                    self.survey.changed.push(leaf);
                }
            }
        }
        Ok(())
    }

    fn digest_of(&self, leaf: &Leaf) -> io::Result<Digest> {
        digest(&make_readable(self.root, &leaf.path)?, leaf.is_link)
    }
}
