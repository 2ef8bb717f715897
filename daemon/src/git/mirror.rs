//! Caches a repository's objects on this host. Only a fetch adds to them.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::sync::{Mutex, watch};

use super::{
    command::Git,
    error::{GitError, one_line},
    git_dir,
    progress::Progress,
    remote::Remote,
};
use crate::{
    domain::ids::{JobId, Sha},
    os::{
        files::{blocking, names_in, remove_any},
        silence::Silence,
    },
};

/// The ref that every branch is fetched to. Branches cannot keep their own names, since `a` and a
/// later `a/b` cannot both be refs.
const TIP: &str = "refs/cordon/tip";
/// The directory of the pins. A pin is a ref that keeps a job's commit in the mirror.
const PINS: &str = "refs/cordon/jobs";
/// The directories in which a killed fetch leaves locks and half-made packs.
const WRITTEN_BY_FETCH: [&str; 5] = [
    "",
    "refs/cordon",
    "objects/pack",
    "objects/info",
    "objects/info/commit-graphs",
];
const FETCH_OPTIONS: [&str; 3] = ["--no-tags", "--no-write-fetch-head", "--update-shallow"];
/// The directory of the cached Git LFS files.
const LFS_OBJECTS: &str = "lfs";
/// The directory of the submodules' mirrors.
const SUBMODULE_MIRRORS: &str = "modules";
/// A remote that keeps git waiting for this long is reported.
const PATIENCE: Duration = Duration::from_secs(10);

/// A bare repository that caches a remote's objects for all of the remote's jobs.
pub struct Mirror {
    directory: PathBuf,
    /// Held while the objects are fetched, checked or removed.
    write_lock: Mutex<()>,
    /// Held while the pack that `history` keeps is used or replaced.
    pub(super) history_lock: Mutex<()>,
    /// The questions that git has put to the remote, apart from the first fetch.
    pub silence: Silence,
    /// The first fetch holds the sender, so the reports end when that fetch does, for any reason.
    clone_progress: std::sync::Mutex<watch::Receiver<Option<Progress>>>,
}

impl Mirror {
    /// Opens the mirror in `directory`, and removes what a killed git left there.
    ///
    /// Nothing else may be using the directory. If it is missing, the first fetch creates it.
    pub fn open(directory: PathBuf) -> io::Result<Self> {
        let (_, no_reports) = watch::channel(None);
        let mirror = Self {
            directory,
            write_lock: Mutex::default(),
            history_lock: Mutex::default(),
            silence: Silence::new(PATIENCE),
            clone_progress: no_reports.into(),
        };

        mirror.remove_leftovers(&WRITTEN_BY_FETCH)?;
        // Pins are made without the write lock, so only now is it sure that none is being made.
        mirror.remove_leftovers(&[PINS])?;
        Ok(mirror)
    }

    /// Returns the mirror's git directory, which may not exist before the first fetch.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the directory of the cached Git LFS files. Each is named by its checked digest.
    pub fn lfs_objects(&self) -> PathBuf {
        self.directory.join(LFS_OBJECTS)
    }

    /// Fetches a branch and returns its tip, or `None` if there is no such branch.
    pub async fn fetch(&self, remote: &Remote, branch: &str) -> Result<Option<Sha>, GitError> {
        let _writing = self.write_lock.lock().await;

        let refspec = format!("+refs/heads/{branch}:{TIP}");
        match self.fetch_refspec(remote, refspec).await {
            Ok(()) => {}
            Err(error) if error.says("couldn't find remote ref") => return Ok(None),
            Err(error) => return Err(error),
        }

        let tip = self.last_fetched().ok_or(GitError::Unreadable("fetch"))?;
        Ok(Some(tip))
    }

    /// Fetches one commit and pins it for the job. Returns false if the remote has lost the commit.
    ///
    /// The commit must be the repository's own, and never a fork's.
    pub async fn fetch_commit(
        &self,
        remote: &Remote,
        job: JobId,
        commit: &Sha,
    ) -> Result<bool, GitError> {
        let _writing = self.write_lock.lock().await;

        let refspec = format!("+{commit}:{}", pin_name(job));
        match self.fetch_refspec(remote, refspec).await {
            Ok(()) => Ok(true),
            Err(error) if error.is_missing_commit() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Fetches annotated tags or the repository's own commits. No ref keeps them, so git may drop
    /// them again.
    pub async fn fetch_objects(
        &self,
        remote: &Remote,
        objects: &HashSet<Sha>,
    ) -> Result<(), GitError> {
        if objects.is_empty() {
            return Ok(());
        }
        let _writing = self.write_lock.lock().await;
        self.remove_leftovers(&WRITTEN_BY_FETCH)?;

        // There may be too many for a command line.
        let ids: String = objects.iter().map(|id| format!("{id}\n")).collect();
        let fetch = self
            .git("fetch")
            .args(FETCH_OPTIONS)
            .args(["--quiet", "--stdin"]);
        self.silence
            .watch(remote.add_to(fetch).input(ids).run())
            .await?;
        Ok(())
    }

    /// Returns the progress of the first fetch while it runs, and `None` at any other time.
    pub fn clone_progress(&self) -> Option<Progress> {
        let reports = self.clone_progress.lock().expect("no holder panics");
        let has_ended = reports.has_changed().is_err();
        if has_ended { None } else { *reports.borrow() }
    }

    /// Returns true if the latest [`Self::fetch`] gave this commit.
    pub fn was_last_fetched(&self, commit: &Sha) -> bool {
        self.exists() && self.last_fetched().as_ref() == Some(commit)
    }

    /// Keeps a job's base through force pushes and garbage collection.
    ///
    /// Returns false if the mirror does not have the commit.
    pub async fn pin(&self, job: JobId, commit: &Sha) -> Result<bool, GitError> {
        if !self.exists() {
            return Ok(false);
        }

        let pinned = self
            .git("update-ref")
            .arg(pin_name(job))
            .arg(commit.as_str())
            .run()
            .await;
        match pinned {
            Ok(_) => Ok(true),
            Err(error) if error.says("nonexistent object") => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Drops the pins of all jobs but those that `keep` returns.
    ///
    /// `keep` is awaited after the pins are listed, so a job that begins meanwhile keeps its pin.
    pub async fn unpin_all_but<E: From<GitError>>(
        &self,
        keep: impl Future<Output = Result<Vec<JobId>, E>>,
    ) -> Result<(), E> {
        let pinned: Vec<JobId> = names_in(&self.directory.join(PINS)).map_err(GitError::from)?;
        if pinned.is_empty() {
            return Ok(());
        }

        let keep = keep.await?;
        let deletions: String = pinned
            .into_iter()
            .filter(|job| !keep.contains(job))
            .map(|job| format!("delete {}\n", pin_name(job)))
            .collect();
        if deletions.is_empty() {
            return Ok(());
        }

        self.git("update-ref")
            .arg("--stdin")
            .input(deletions)
            .run()
            .await?;
        Ok(())
    }

    /// Returns true if `commit` is `of` or is in its history. An unknown commit gives false.
    pub async fn is_ancestor(&self, commit: &Sha, of: &Sha) -> Result<bool, GitError> {
        if commit == of {
            return Ok(true);
        }

        let answer = self
            .git("merge-base")
            .args(["--is-ancestor", commit.as_str(), of.as_str()])
            .run_accepting(&[0, 1])
            .await;
        match answer {
            Ok(output) => Ok(output.status.success()),
            Err(error) if error.says("Not a valid commit name") => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Returns git's message if the mirror is damaged.
    ///
    /// This reads every object and follows every ref, and no fetch can run meanwhile.
    pub async fn find_damage(&self) -> Result<Option<String>, GitError> {
        let _writing = self.write_lock.lock().await;
        if !self.exists() {
            return Ok(None);
        }

        let reading_objects = self
            .git("cat-file")
            .args(["--batch-all-objects", "--batch", "--unordered"])
            .max_output(u64::MAX)
            .output_to(fs::File::create("/dev/null")?)
            .run_accepting(&[0]);
        let following_refs = self
            .git("rev-list")
            // The graph would stand in for a commit that is lost.
            .setting("core.commitGraph", "false")
            .args(["--objects", "--all", "--quiet"])
            .run();

        match tokio::try_join!(reading_objects, following_refs) {
            Ok((read, _)) => {
                // `cat-file` goes on past an object that it cannot read, and still succeeds.
                let message = one_line(&read.stderr);
                Ok(message.contains("error: ").then_some(message))
            }
            Err(error) if error.is_about_the_data() => Ok(Some(error.to_string())),
            Err(error) => Err(error),
        }
    }

    /// Removes all objects and refs. The submodules' mirrors and the Git LFS files stay.
    pub async fn empty(&self) -> io::Result<()> {
        let _writing = self.write_lock.lock().await;
        let _no_history_is_lent = self.history_lock.lock().await;

        let directory = self.directory.clone();
        blocking(move || {
            let names: Vec<String> = names_in(&directory)?;

            // `HEAD` goes first, so that a half-emptied mirror does not count as a repository.
            remove_any(&directory.join("HEAD"))?;
            for name in names {
                if name != SUBMODULE_MIRRORS && name != LFS_OBJECTS {
                    remove_any(&directory.join(name))?;
                }
            }
            Ok(())
        })
        .await
    }

    /// The caller must hold the write lock.
    async fn fetch_refspec(&self, remote: &Remote, refspec: String) -> Result<(), GitError> {
        self.remove_leftovers(&WRITTEN_BY_FETCH)?;
        if !self.exists() {
            git_dir::create_bare(&self.directory)?;
        }

        let fetch = self
            .git("fetch")
            // With the graph, a walk through a long history reads no commit.
            .setting("fetch.writeCommitGraph", "true")
            .args(FETCH_OPTIONS);
        let is_first_fetch = !self.directory.join(TIP).exists();
        if is_first_fetch {
            let (watcher, reports) = watch::channel(Some(Progress::default()));
            *self.clone_progress.lock().expect("no holder panics") = reports;
            remote
                .add_to(fetch.reporting_to(watcher))
                .arg(refspec)
                .run()
                .await?;
        } else {
            let fetching = remote.add_to(fetch.arg("--quiet")).arg(refspec).run();
            self.silence.watch(fetching).await?;
        }
        Ok(())
    }

    /// Removes the locks and half-made packs that a killed git left in these directories.
    fn remove_leftovers(&self, directories: &[&str]) -> io::Result<()> {
        for directory in directories {
            let directory = self.directory.join(directory);
            for name in names_in::<String>(&directory)? {
                let is_lock = name.ends_with(".lock");
                let is_temporary = name.starts_with("tmp_") || name.starts_with(".tmp-");
                if is_lock || is_temporary {
                    remove_any(&directory.join(name))?;
                }
            }
        }
        Ok(())
    }

    /// Returns what the latest [`Self::fetch`] gave. Refs are never packed here, so no git starts.
    pub(super) fn last_fetched(&self) -> Option<Sha> {
        let tip = fs::read_to_string(self.directory.join(TIP)).ok()?;
        tip.trim_end().to_owned().try_into().ok()
    }

    fn exists(&self) -> bool {
        self.directory.join("HEAD").exists()
    }

    fn git(&self, verb: &'static str) -> Git {
        Git::new(&self.directory, verb)
            // Pins that are never packed can be listed without starting git.
            .setting("gc.packRefs", "false")
            // Thousands of tags that no ref keeps would otherwise each become a file.
            .setting("gc.cruftPacks", "true")
    }
}

fn pin_name(job: JobId) -> String {
    format!("{PINS}/{job}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::private_dir::PrivateGitDir;

    #[tokio::test]
    async fn a_clone_passes_on_gits_own_reports_until_it_ends() {
        let directory = tempfile::tempdir().unwrap();
        let source = directory.path().join("source");
        PrivateGitDir::create_probe_repository(source.clone())
            .await
            .unwrap();
        let mirror = Mirror::open(directory.path().join("mirror")).unwrap();

        let tip = mirror.fetch(&Remote::Local(source), "main").await.unwrap();
        assert!(tip.is_some());

        let last_report = *mirror.clone_progress.lock().unwrap().borrow();
        assert_eq!(last_report.map(|report| report.percent), Some(100));
        assert_eq!(mirror.clone_progress(), None);
    }
}
