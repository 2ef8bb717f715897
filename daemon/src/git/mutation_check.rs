//! Checks whether a reviewer left every tracked file as it was.
//!
//! Only a file's content, type and mode decide, and never a timestamp.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File, Metadata},
    io,
    path::{Path, PathBuf},
    thread,
};

use super::{
    baseline::Baseline,
    error::GitError,
    record::{self, Record},
    stamp::{Stamp, digest},
    walk::{Found, link_into, nul_terminated, walk},
    workspace::Workspace,
};
use crate::{
    domain::{
        ids::Digest,
        review::mutation::{How, Mutation, Mutations},
    },
    os::files::{allow_owner, blocking, remove_tree},
};

/// Mutations after this many are only counted.
const MAX_LISTED: usize = 1000;
/// The limit on each file in the diff, and also on the whole diff.
const MAX_DIFF_BYTES: u64 = 1 << 20;
const MAX_THREADS: usize = 8;
const INCOMPLETE_NOTICE: &str = "\n[cordon: this is not all. The kept workspace has the rest]\n";

/// A tracked path that is no longer as it was checked out.
struct MutatedPath {
    path: PathBuf,
    how: How,
    /// The digest of the original. A submodule has none.
    expected: Option<Digest>,
    /// The digest of what is there now, if that was read.
    found: Option<Digest>,
    /// Whether both versions are small enough for the diff. A submodule never is in the diff.
    fits_in_diff: bool,
    /// Whether a file or a link is still there.
    is_leaf: bool,
}

impl From<MutatedPath> for Mutation {
    fn from(mutated: MutatedPath) -> Self {
        Self {
            path: mutated.path.to_string_lossy().into(),
            how: mutated.how,
            expected: mutated.expected,
            found: mutated.found,
        }
    }
}

impl Workspace {
    /// Records the SHA-256 of each tracked file, for [`Self::mutations`] to compare with.
    ///
    /// The files must be as the baseline describes them, and nothing may be running among them.
    pub async fn fingerprint(&self) -> io::Result<()> {
        let workspace = self.clone();
        blocking(move || {
            let baseline = Baseline::load(&workspace.baseline_file())?;
            let files: Vec<_> = baseline.files.into_iter().collect();
            let digests = map_in_parallel(&files, |(path, stamp)| {
                digest(&workspace.tree.join(path), stamp.is_link())
            })?;

            let mut record = Record::default();
            for ((path, _), digest) in files.iter().zip(digests) {
                record.push(digest.as_str(), path);
            }
            record.write_to(&workspace.fingerprints_file())
        })
        .await
    }

    /// Returns the tracked paths that have changed since [`Self::fingerprint`], with a diff.
    ///
    /// Every process of the worker must be dead.
    pub async fn mutations(&self) -> Result<Mutations, GitError> {
        let workspace = self.clone();
        let mut mutated = blocking(move || workspace.mutated_paths()).await?;

        let count = mutated.len();
        mutated.sort_by(|one, other| one.path.cmp(&other.path));
        mutated.truncate(MAX_LISTED);

        let diff = if mutated.is_empty() {
            String::new()
        } else {
            self.diff_of(&mutated).await?
        };
        Ok(Mutations {
            files: mutated.into_iter().map(Mutation::from).collect(),
            count,
            diff,
        })
    }

    fn mutated_paths(&self) -> io::Result<Vec<MutatedPath>> {
        let baseline = Baseline::load(&self.baseline_file())?;
        let present = find_tracked_paths(&self.tree, &baseline)?;

        let record = fs::read(self.fingerprints_file())?;
        let fingerprints: Vec<_> = record::entries(&record).collect();
        let files = map_in_parallel(&fingerprints, |&(digest, path)| {
            let digest = String::from_utf8_lossy(digest).into_owned();
            let original = Original {
                path,
                digest: digest.try_into().map_err(io::Error::other)?,
                stamp: *baseline.files.get(path).ok_or(io::ErrorKind::InvalidData)?,
            };
            original.compare(&self.tree, present.get(path))
        })?;

        let submodules = baseline
            .submodules
            .iter()
            .filter_map(|path| compare_submodule(path, present.get(path)));
        Ok(files.into_iter().flatten().chain(submodules).collect())
    }

    /// Compares raw bytes, outside any work tree, so that no attribute hides a difference.
    async fn diff_of(&self, mutated: &[MutatedPath]) -> Result<String, GitError> {
        let shown: Vec<_> = mutated.iter().filter(|file| file.fits_in_diff).collect();
        let sides = self.private_git.directory.join("sides");
        self.lay_out_sides(&sides, &shown).await?;

        let patch = sides.join("patch");
        let written = self
            .private_git
            .git("diff")
            .in_directory(&sides)
            .args(["--no-index", "--no-prefix", "--no-renames", "a", "b"])
            .output_to(File::create(&patch)?)
            .max_output(MAX_DIFF_BYTES)
            .run_accepting(&[0, 1])
            .await;
        let is_complete = match written {
            Ok(_) => shown.len() == mutated.len(),
            Err(GitError::TooMuchOutput(..)) => false,
            Err(error) => return Err(error),
        };

        let mut diff = String::from_utf8_lossy(&fs::read(patch)?).into_owned();
        if !is_complete {
            diff += INCOMPLETE_NOTICE;
        }
        Ok(diff)
    }

    /// Puts the originals of `files` into `sides/a`, and their present versions into `sides/b`.
    async fn lay_out_sides(&self, sides: &Path, files: &[&MutatedPath]) -> Result<(), GitError> {
        let old_side = sides.join("a");
        let new_side = sides.join("b");
        remove_tree(sides)?;
        fs::create_dir_all(&old_side)?;
        fs::create_dir_all(&new_side)?;

        let paths = nul_terminated(files.iter().map(|file| &file.path));
        self.private_git
            .git("checkout-index")
            .work_tree(&old_side)
            .args(["-z", "--stdin"])
            .input(paths)
            .run()
            .await?;

        let leaves = files
            .iter()
            .filter(|file| file.is_leaf)
            .map(|file| file.path.clone())
            .collect();
        link_into(self.tree.clone(), leaves, new_side).await?;
        Ok(())
    }

    fn fingerprints_file(&self) -> PathBuf {
        self.private_git.directory.join("fingerprints")
    }
}

/// A tracked file or link, as it was when its fingerprint was taken.
struct Original<'a> {
    path: &'a Path,
    digest: Digest,
    stamp: Stamp,
}

impl Original<'_> {
    /// Compares the file with what is at its path in `tree` now. Returns `None` if they match.
    fn compare(self, tree: &Path, now: Option<&Found>) -> io::Result<Option<MutatedPath>> {
        match now {
            Some(Found::Leaf(metadata)) => self.compare_with_leaf(tree, metadata),
            Some(Found::Directory | Found::Unstorable(_)) => Ok(Some(self.gone(How::Type))),
            None => Ok(Some(self.gone(How::Deleted))),
        }
    }

    fn compare_with_leaf(self, tree: &Path, now: &Metadata) -> io::Result<Option<MutatedPath>> {
        // A file that grew has changed, and a sparse one could take hours to read.
        let is_worth_reading = now.len() <= self.stamp.size.max(MAX_DIFF_BYTES);
        let found = if is_worth_reading {
            let full_path = tree.join(self.path);
            allow_owner(&full_path, now, 0o400)?;
            Some(digest(&full_path, now.is_symlink())?)
        } else {
            None
        };

        let how = if now.is_symlink() != self.stamp.is_link() {
            How::Type
        } else if found.as_ref() != Some(&self.digest) {
            How::Content
        } else if !self.stamp.has_same_mode(Stamp::of(now)) {
            How::Mode
        } else {
            return Ok(None);
        };
        Ok(Some(MutatedPath {
            path: self.path.to_owned(),
            how,
            expected: Some(self.digest),
            found,
            fits_in_diff: self.stamp.size.max(now.len()) <= MAX_DIFF_BYTES,
            is_leaf: true,
        }))
    }

    /// Describes the mutation when there is no longer a file or a link at the path.
    fn gone(self, how: How) -> MutatedPath {
        MutatedPath {
            path: self.path.to_owned(),
            how,
            expected: Some(self.digest),
            found: None,
            fits_in_diff: self.stamp.size <= MAX_DIFF_BYTES,
            is_leaf: false,
        }
    }
}

/// Returns a mutation unless a submodule's path is still a directory.
fn compare_submodule(path: &Path, now: Option<&Found>) -> Option<MutatedPath> {
    let how = match now {
        Some(Found::Directory) => return None,
        Some(Found::Leaf(_) | Found::Unstorable(_)) => How::Type,
        None => How::Deleted,
    };
    Some(MutatedPath {
        path: path.to_owned(),
        how,
        expected: None,
        found: None,
        fits_in_diff: false,
        is_leaf: false,
    })
}

/// Returns what is at each tracked path now. Untracked directories are not entered.
fn find_tracked_paths(tree: &Path, baseline: &Baseline) -> io::Result<HashMap<PathBuf, Found>> {
    let tracked: HashSet<&Path> = baseline
        .files
        .keys()
        .chain(&baseline.submodules)
        .map(PathBuf::as_path)
        .collect();
    let parents: HashSet<&Path> = tracked.iter().filter_map(|path| path.parent()).collect();
    let directories: HashSet<&Path> = parents.into_iter().flat_map(Path::ancestors).collect();

    let mut present = HashMap::new();
    walk(tree, |path, found| {
        if tracked.contains(path) {
            present.insert(path.to_owned(), found);
        }
        io::Result::Ok(directories.contains(path))
    })?;
    Ok(present)
}

/// Calls `work` on each item, on several threads, and returns the results in the items' order.
fn map_in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> io::Result<R> + Sync,
) -> io::Result<Vec<R>> {
    let cores = thread::available_parallelism().map_or(1, |cores| cores.get());
    let items_per_thread = items.len().div_ceil(cores.min(MAX_THREADS)).max(1);

    thread::scope(|scope| {
        let threads: Vec<_> = items
            .chunks(items_per_thread)
            .map(|chunk| scope.spawn(|| chunk.iter().map(&work).collect::<Vec<_>>()))
            .collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().expect("hashing does not panic"))
            .collect()
    })
}
