//! Whether a reviewer left every tracked file as it was. Only content decides, never a timestamp.

use std::{
    collections::{HashMap, HashSet},
    fs::{
        File, Metadata, {self},
    },
    io,
    path::{Path, PathBuf},
    thread,
};

use super::{
    Workspace,
    baseline::{Baseline, Stamp, digest, push_record, records},
    command::GitError,
    walk::{Found, link_into, terminated, walk},
};
use crate::{
    domain::{
        ids::Digest,
        review::mutation::{How, Mutation, Mutations},
    },
    os::files::{allow_owner, blocking, remove_tree},
};

const MAX_LISTED: usize = 1000;
/// Of one file in the diff, and of the whole diff.
const MAX_DIFF: u64 = 1 << 20;

struct Changed {
    path: PathBuf,
    mutation: Mutation,
    /// The larger of its two sizes, or `None` if it is a submodule.
    size: Option<u64>,
    /// Whether it is still a file or a link.
    is_leaf: bool,
}

impl Workspace {
    /// Records the SHA-256 of each file of a fresh checkout.
    pub async fn fingerprint(&self) -> io::Result<()> {
        let workspace = self.clone();
        blocking(move || {
            let files: Vec<_> = Baseline::load(&workspace.baseline())?
                .files
                .into_iter()
                .collect();
            let digests = in_parallel(&files, |(path, stamp)| {
                digest(&workspace.tree.join(path), stamp.is_link())
            })?;
            let mut record = Vec::new();
            files
                .iter()
                .zip(digests)
                .for_each(|((path, _), digest)| push_record(&mut record, digest.as_str(), path));
            fs::write(workspace.fingerprints(), record)
        })
        .await
    }

    /// Every process of the worker must be dead.
    pub async fn mutations(&self) -> Result<Mutations, GitError> {
        let workspace = self.clone();
        let mut changed = blocking(move || workspace.changed()).await?;
        let count = changed.len();
        changed.sort_by(|one, other| one.path.cmp(&other.path));
        changed.truncate(MAX_LISTED);
        let diff = if count > 0 {
            self.diff_of(&changed).await?
        } else {
            String::new()
        };
        Ok(Mutations {
            files: changed
                .into_iter()
                .map(|changed| changed.mutation)
                .collect(),
            count,
            diff,
        })
    }

    fn changed(&self) -> io::Result<Vec<Changed>> {
        let baseline = Baseline::load(&self.baseline())?;
        let mut found = self.look_at(&baseline)?;
        let record = fs::read(self.fingerprints())?;
        let files: Vec<_> = records(&record)
            .map(|(digest, path)| (digest, path, found.remove(path)))
            .collect();
        let verdicts = in_parallel(&files, |(digest, path, now)| {
            let expected = String::from_utf8_lossy(digest)
                .into_owned()
                .try_into()
                .map_err(io::Error::other)?;
            let before = *baseline
                .files
                .get(*path)
                .ok_or(io::ErrorKind::InvalidData)?;
            self.compare(path, before, expected, now.as_ref())
        })?;
        let submodules = baseline.submodules.iter().filter_map(|path| {
            let how = match found.get(path) {
                Some(Found::Directory) => return None,
                Some(_) => How::Type,
                None => How::Deleted,
            };
            Some(Changed {
                path: path.clone(),
                mutation: mutation(path, how, None, None),
                size: None,
                is_leaf: false,
            })
        });
        Ok(verdicts.into_iter().flatten().chain(submodules).collect())
    }

    /// What is at each tracked path now. Untracked directories are not entered.
    fn look_at(&self, baseline: &Baseline) -> io::Result<HashMap<PathBuf, Found>> {
        let tracked: HashSet<&Path> = baseline
            .files
            .keys()
            .chain(&baseline.submodules)
            .map(PathBuf::as_path)
            .collect();
        let parents: HashSet<&Path> = tracked.iter().filter_map(|path| path.parent()).collect();
        let directories: HashSet<&Path> = parents.into_iter().flat_map(Path::ancestors).collect();
        let mut found = HashMap::new();
        walk(&self.tree, |path, what| {
            if tracked.contains(path) {
                found.insert(path.to_owned(), what);
            }
            io::Result::Ok(directories.contains(path))
        })?;
        Ok(found)
    }

    fn compare(
        &self,
        path: &Path,
        before: Stamp,
        expected: Digest,
        now: Option<&Found>,
    ) -> io::Result<Option<Changed>> {
        let (how, found, metadata): (_, _, Option<&Metadata>) = match now {
            None => (How::Deleted, None, None),
            Some(Found::Directory | Found::Unfit(_)) => (How::Type, None, None),
            Some(Found::Leaf(metadata)) => {
                // A file that grew has changed, and a sparse one could take hours to read.
                let worth_reading = metadata.len() <= before.size.max(MAX_DIFF);
                let whole = self.tree.join(path);
                let read = || {
                    allow_owner(&whole, metadata, 0o400)
                        .and_then(|()| digest(&whole, metadata.is_symlink()))
                };
                let found = worth_reading.then(read).transpose()?;
                let how = match () {
                    () if metadata.is_symlink() != before.is_link() => How::Type,
                    () if found.as_ref() != Some(&expected) => How::Content,
                    () if !before.same_mode(Stamp::of(metadata)) => How::Mode,
                    () => return Ok(None),
                };
                (how, found, Some(metadata))
            }
        };
        Ok(Some(Changed {
            path: path.to_owned(),
            mutation: mutation(path, how, Some(expected), found),
            size: Some(before.size.max(metadata.map_or(0, Metadata::len))),
            is_leaf: metadata.is_some(),
        }))
    }

    /// Compares raw bytes, outside any work tree, so that no attribute hides a difference.
    async fn diff_of(&self, changed: &[Changed]) -> Result<String, GitError> {
        let shown: Vec<_> = changed
            .iter()
            .filter(|changed| changed.size.is_some_and(|size| size <= MAX_DIFF))
            .collect();
        let sides = self.scratch.directory.join("sides");
        remove_tree(&sides)?;
        ["a", "b"]
            .iter()
            .try_for_each(|side| fs::create_dir_all(sides.join(side)))?;
        let originals = self
            .scratch
            .git("checkout-index")
            .work_tree(&sides.join("a"))
            .args(["-z", "--stdin"]);
        originals
            .input(terminated(shown.iter().map(|changed| &*changed.path), ""))
            .run()
            .await?;
        let leaves = shown
            .iter()
            .filter(|changed| changed.is_leaf)
            .map(|changed| changed.path.clone())
            .collect();
        link_into(self.tree.clone(), leaves, sides.join("b")).await?;

        let file = sides.join("patch");
        let diff = self.scratch.git("diff").in_directory(&sides).args([
            "--no-index",
            "--no-prefix",
            "--no-renames",
            "a",
            "b",
        ]);
        let whole = match diff
            .output_to(File::create(&file)?)
            .max_output(MAX_DIFF)
            .run_accepting(&[0, 1])
            .await
        {
            Err(GitError::TooMuchOutput(_)) => false,
            other => other.map(|_| shown.len() == changed.len())?,
        };
        let notice = if whole {
            ""
        } else {
            "\n[cordon: this is not all. The kept workspace has the rest]\n"
        };
        Ok(String::from_utf8_lossy(&fs::read(file)?).into_owned() + notice)
    }

    fn fingerprints(&self) -> PathBuf {
        self.scratch.directory.join("fingerprints")
    }
}

fn mutation(path: &Path, how: How, expected: Option<Digest>, found: Option<Digest>) -> Mutation {
    Mutation {
        path: path.to_string_lossy().into(),
        how,
        expected,
        found,
    }
}

fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> io::Result<R> + Sync,
) -> io::Result<Vec<R>> {
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(8));
    thread::scope(|scope| {
        let parts = items.chunks(items.len().div_ceil(threads).max(1));
        let parts: Vec<_> = parts
            .map(|part| scope.spawn(|| part.iter().map(&work).collect::<Vec<_>>()))
            .collect();
        parts
            .into_iter()
            .flat_map(|part| part.join().expect("hashing does not panic"))
            .collect()
    })
}
