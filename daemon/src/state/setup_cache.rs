//! Keeps what a `setup` left, and gives each later step a copy of its own.
//!
//! No sandbox ever sees a cache itself, and a cache never changes once it is filled.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use crate::{
    os::{
        copy::{Choice, Copier},
        files::{Owner, allow_owner, names_in, remove_any, remove_tree},
    },
    sandbox::{RESULT_FILE, RunDirs, TEST_REPORT_FILE},
};

/// How many caches one repository has at most. Those that were used last are kept.
const MAX_CACHES: usize = 3;
/// The file that lists the paths of the checkout on which the cache was filled, with NULs between.
const CHECKED_OUT: &str = "checked-out";
/// The file that is written last, and removed first. Without it, a cache is not whole.
const FILLED: &str = "filled";

/// The cache for one key. Its directory's time says when it was last used.
#[derive(Clone)]
pub struct SetupCache {
    directory: PathBuf,
}

/// How much of a cache a step got.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restored {
    Nothing,
    /// The step's checkout lacks a file of the base's. What was built from that file could hide
    /// this, so the step got nothing in its workspace.
    OnlyTheOutput,
    All,
}

/// The files of a step in which nothing is running.
#[derive(Clone)]
pub struct StepFiles {
    pub dirs: RunDirs,
    /// The paths that came with the checkout, and the directories above them.
    pub checked_out: Arc<HashSet<PathBuf>>,
    /// The user who must own the step's files, if that is not the daemon's user.
    pub owner: Option<Owner>,
}

impl SetupCache {
    /// Names the cache in `directory`, which need not exist.
    pub fn at(directory: PathBuf) -> Self {
        Self { directory }
    }

    /// Copies the cache into a step's `files`, if it was filled before `time`.
    pub fn restore(&self, files: &StepFiles, time: SystemTime) -> io::Result<Restored> {
        // The lock keeps the cache from being removed during the copy.
        let Ok(lock) = File::open(&self.directory) else {
            return Ok(Restored::Nothing);
        };
        if lock.try_lock_shared().is_err() || self.filled_at().is_none_or(|at| at >= time) {
            return Ok(Restored::Nothing);
        }
        lock.set_modified(SystemTime::now())?;

        let cached = RunDirs {
            root: self.directory.clone(),
        };
        let mut copier = Copier::new(files.owner, u64::MAX);
        copier.copy(&cached.output(), &files.dirs.output(), |_| Choice::Copy)?;

        let of_the_base = fs::read(self.directory.join(CHECKED_OUT))?;
        let mut of_the_base = of_the_base.split(|byte| *byte == 0).map(OsStr::from_bytes);
        if !of_the_base.all(|path| files.checked_out.contains(Path::new(path))) {
            return Ok(Restored::OnlyTheOutput);
        }
        copier.copy(&cached.workspace(), &files.dirs.workspace(), |_| {
            Choice::Copy
        })?;
        Ok(Restored::All)
    }

    /// Keeps what `setup` added to a step's `files`, in place of any older cache. Returns its
    /// size in bytes.
    ///
    /// `draft` is a path on the same file system. Whatever is left there is the caller's to remove.
    pub fn fill(&self, files: &StepFiles, draft: &Path, max_bytes: u64) -> io::Result<u64> {
        remove_tree(draft)?;
        let cached = RunDirs { root: draft.into() };
        fs::create_dir_all(cached.output())?;
        fs::create_dir_all(cached.workspace())?;

        let mut copier = Copier::new(None, max_bytes);
        copier.copy(&files.dirs.output(), &cached.output(), choose_from_output)?;
        copier.copy(&files.dirs.workspace(), &cached.workspace(), |path| {
            files.choose_from_workspace(path)
        })?;

        let paths = files.checked_out.iter().map(|it| it.as_os_str().as_bytes());
        fs::write(draft.join(CHECKED_OUT), Vec::from_iter(paths).join(&0))?;

        // After a power cut, a cache must not seem whole and hold empty files.
        rustix::fs::syncfs(File::open(draft)?)?;
        File::create(draft.join(FILLED))?;

        self.remove()?;
        let siblings = self.directory.with_file_name("");
        fs::create_dir_all(&siblings)?;
        match fs::rename(draft, &self.directory) {
            // A step is copying the old cache, which then stays.
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {}
            renamed => renamed?,
        }

        remove_surplus(&siblings)?;
        Ok(copier.bytes)
    }

    /// Removes the cache, unless a step is copying it right now.
    pub fn remove(&self) -> io::Result<()> {
        let Ok(lock) = File::open(&self.directory) else {
            return Ok(());
        };
        if lock.try_lock().is_err() {
            return Ok(());
        }

        remove_any(&self.directory.join(FILLED))?;
        remove_tree(&self.directory)
    }

    fn filled_at(&self) -> Option<SystemTime> {
        modified(&self.directory.join(FILLED))
    }
}

impl StepFiles {
    /// Removes all that a cache or `setup` has added.
    pub fn remove_all_but_the_checkout(&self) -> io::Result<()> {
        remove_chosen(&self.dirs.output(), |_| Choice::Copy)?;
        remove_chosen(&self.dirs.workspace(), |path| {
            self.choose_from_workspace(path)
        })
    }

    fn choose_from_workspace(&self, path: &Path) -> Choice {
        if path == Path::new(".git") {
            Choice::Skip
        } else if self.checked_out.contains(path) {
            Choice::LookInside
        } else {
            Choice::Copy
        }
    }
}

/// A result or a report must be a later step's own.
fn choose_from_output(path: &Path) -> Choice {
    if [RESULT_FILE, TEST_REPORT_FILE]
        .map(Path::new)
        .contains(&path)
    {
        Choice::Skip
    } else {
        Choice::Copy
    }
}

/// Removes each path below `root` that `choose` would copy. No link is followed.
fn remove_chosen(root: &Path, choose: impl Fn(&Path) -> Choice) -> io::Result<()> {
    let mut pending = vec![PathBuf::new()];
    while let Some(directory) = pending.pop() {
        let listed = root.join(&directory);
        allow_owner(&listed, &fs::symlink_metadata(&listed)?, 0o700)?;

        for entry in fs::read_dir(listed)? {
            let entry = entry?;
            let path = directory.join(entry.file_name());
            match choose(&path) {
                Choice::Copy => remove_any(&entry.path())?,
                Choice::LookInside if entry.file_type()?.is_dir() => pending.push(path),
                Choice::LookInside | Choice::Skip => {}
            }
        }
    }
    Ok(())
}

fn remove_surplus(caches: &Path) -> io::Result<()> {
    let names = names_in::<PathBuf>(caches)?;
    let mut directories: Vec<_> = names.iter().map(|name| caches.join(name)).collect();
    directories.sort_by_cached_key(|directory| modified(directory));

    let mut surplus = directories.into_iter().rev().skip(MAX_CACHES);
    surplus.try_for_each(|directory| SetupCache::at(directory).remove())
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tempfile::TempDir;

    use super::*;

    /// Returns the files of a step whose checkout has `src/lib`.
    fn step(root: &TempDir, name: &str) -> StepFiles {
        let dirs = RunDirs {
            root: root.path().join(name),
        };
        fs::create_dir_all(dirs.workspace().join("src")).unwrap();
        fs::write(dirs.workspace().join("src/lib"), name).unwrap();
        fs::create_dir_all(dirs.output()).unwrap();
        StepFiles {
            dirs,
            checked_out: Arc::new(["src".into(), "src/lib".into()].into()),
            owner: None,
        }
    }

    fn filled(root: &TempDir, key: &str) -> SetupCache {
        let base = step(root, "base");
        fs::write(base.dirs.workspace().join("src/built"), key).unwrap();
        let cache = SetupCache::at(root.path().join("caches").join(key));
        cache.fill(&base, &root.path().join("draft"), 100).unwrap();
        cache
    }

    fn soon() -> SystemTime {
        SystemTime::now() + Duration::from_secs(1)
    }

    #[test]
    fn a_cache_that_is_newer_than_the_checkout_is_not_used() {
        let root = TempDir::new().unwrap();
        let checked_out_at = SystemTime::now() - Duration::from_secs(1);
        let cache = filled(&root, "a");

        let later = step(&root, "later");
        assert_eq!(
            cache.restore(&later, checked_out_at).unwrap(),
            Restored::Nothing
        );
        assert_eq!(cache.restore(&later, soon()).unwrap(), Restored::All);

        let read = |path| fs::read_to_string(later.dirs.workspace().join(path)).unwrap();
        assert_eq!([read("src/lib"), read("src/built")], ["later", "a"]);
    }

    #[test]
    fn only_the_caches_that_were_used_last_are_kept() {
        let root = TempDir::new().unwrap();
        let caches = ["a", "b", "c"].map(|key| filled(&root, key));
        for (age, cache) in (1..).zip(caches.iter().rev()) {
            let used_at = SystemTime::now() - Duration::from_secs(age);
            let directory = File::open(&cache.directory).unwrap();
            directory.set_modified(used_at).unwrap();
        }
        caches[0].restore(&step(&root, "later"), soon()).unwrap();

        filled(&root, "d");
        let mut kept = names_in::<String>(&root.path().join("caches")).unwrap();
        kept.sort();
        assert_eq!(kept, ["a", "c", "d"]);
    }
}
