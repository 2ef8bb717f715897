//! A repository's objects, cached on this host. Only fetch adds to them.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use tokio::sync::{Mutex, watch};

use super::{
    Remote,
    command::{Git, GitError, sentence},
    private_dir::create_git_dir,
    progress::Progress,
};
use crate::{
    domain::ids::{JobId, Sha},
    os::files::{blocking, names_in, remove_any},
};

/// One name for any branch, since `a` and a later `a/b` cannot both be refs.
const TIP: &str = "refs/cordon/tip";

pub struct Mirror {
    directory: PathBuf,
    writing: Mutex<()>,
    /// The fetch holds the sender, so a report ends with it, however that is.
    cloning: std::sync::Mutex<watch::Receiver<Option<Progress>>>,
}

impl Mirror {
    pub fn open(directory: PathBuf) -> io::Result<Self> {
        let mirror = Self {
            directory,
            writing: Mutex::default(),
            cloning: watch::channel(None).1.into(),
        };
        // Nothing else uses it yet, so no pin is being made either.
        mirror.tidy(&["refs/cordon/jobs"])?;
        Ok(mirror)
    }

    /// Removes the locks and half-made packs that git left when it was killed.
    fn tidy(&self, also: &[&str]) -> io::Result<()> {
        for part in ["", "refs/cordon", "objects/pack", "objects/info"]
            .iter()
            .chain(also)
        {
            let is_left = |name: &String| {
                name.ends_with(".lock") || name.starts_with("tmp_") || name.starts_with(".tmp-")
            };
            let directory = self.directory.join(part);
            names_in(&directory)?
                .into_iter()
                .filter(is_left)
                .try_for_each(|name| remove_any(&directory.join(name)))?;
        }
        Ok(())
    }

    /// Reads every object, and follows every ref. Returns git's complaint, if it has one.
    pub async fn damage(&self) -> Result<Option<String>, GitError> {
        let _writing = self.writing.lock().await;
        if !self.directory.join("HEAD").exists() {
            return Ok(None);
        }
        let read = self
            .git("cat-file")
            .args(["--batch-all-objects", "--batch", "--unordered"])
            .max_output(u64::MAX);
        let read = read
            .output_to(fs::File::create("/dev/null")?)
            .run_accepting(&[0]);
        match tokio::try_join!(
            read,
            self.git("rev-list")
                .args(["--objects", "--all", "--quiet"])
                .run()
        ) {
            // It goes on past an object that it cannot read.
            Ok((read, _)) => {
                Ok(Some(sentence(&read.stderr)).filter(|complaint| complaint.contains("error: ")))
            }
            Err(error) if error.is_about_the_data() => Ok(Some(error.to_string())),
            Err(error) => Err(error),
        }
    }

    /// Leaves the mirrors of its submodules, and its Git LFS files.
    pub async fn empty(&self) -> io::Result<()> {
        let (_writing, directory) = (self.writing.lock().await, self.directory.clone());
        blocking(move || {
            let names = names_in::<String>(&directory)?
                .into_iter()
                .filter(|name| name != "modules" && name != "lfs");
            ["HEAD".into()]
                .into_iter()
                .chain(names)
                .try_for_each(|name: String| remove_any(&directory.join(name)))
        })
        .await
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Fetches a branch and returns its tip, or `None` if there is no such branch.
    pub async fn fetch(&self, remote: &Remote, branch: &str) -> Result<Option<Sha>, GitError> {
        let _writing = self.writing.lock().await;
        match self
            .fetch_refspec(remote, format!("+refs/heads/{branch}:{TIP}"))
            .await
        {
            Err(error) if error.says("couldn't find remote ref") => Ok(None),
            Err(error) => Err(error),
            Ok(()) => self
                .git("rev-parse")
                .args(["--verify", TIP])
                .sha()
                .await
                .map(Some),
        }
    }

    /// `Some` while it is being filled for the first time.
    pub fn cloning(&self) -> Option<Progress> {
        let reports = self.cloning.lock().expect("no holder panics");
        reports.has_changed().ok().and(*reports.borrow())
    }

    /// Whether the latest `fetch` gave this commit.
    pub fn was_last_fetched(&self, commit: &Sha) -> bool {
        self.directory.join("HEAD").exists()
            && fs::read_to_string(self.directory.join(TIP))
                .is_ok_and(|tip| tip.trim_end() == commit.as_str())
    }

    /// Fetches one commit of the repository's own, and pins it for the job. False if the remote has lost it.
    pub async fn fetch_commit(
        &self,
        remote: &Remote,
        job: JobId,
        commit: &Sha,
    ) -> Result<bool, GitError> {
        let _writing = self.writing.lock().await;
        match self
            .fetch_refspec(remote, format!("+{commit}:{}", pin_name(job)))
            .await
        {
            Err(error) if error.is_missing_commit() => Ok(false),
            other => other.map(|()| true),
        }
    }

    async fn fetch_refspec(&self, remote: &Remote, refspec: String) -> Result<(), GitError> {
        self.tidy(&[])?;
        if !self.directory.join("HEAD").exists() {
            create_git_dir(&self.directory, "ref: refs/heads/none", "bare = true")?;
        }
        let fetch =
            self.git("fetch")
                .args(["--no-tags", "--no-write-fetch-head", "--update-shallow"]);
        let fetch = if self.directory.join(TIP).exists() {
            fetch.arg("--quiet")
        } else {
            let (watcher, reports) = watch::channel(Some(Progress::default()));
            *self.cloning.lock().expect("no holder panics") = reports;
            fetch.reporting_to(watcher)
        };
        remote.address(fetch).arg(refspec).run().await.map(drop)
    }

    /// Keeps a job's base through force pushes and garbage collection. False if the commit is not here.
    pub async fn pin(&self, job: JobId, commit: &Sha) -> Result<bool, GitError> {
        if !self.directory.join("HEAD").exists() {
            return Ok(false);
        }
        match self
            .git("update-ref")
            .arg(pin_name(job))
            .arg(commit.as_str())
            .run()
            .await
        {
            Err(error) if error.says("nonexistent object") => Ok(false),
            other => other.map(|_| true),
        }
    }

    /// Drops the pins of all jobs but those that `keep` returns. It is asked after the pins are listed.
    pub async fn unpin_all_but<E: From<GitError>>(
        &self,
        keep: impl Future<Output = Result<Vec<JobId>, E>>,
    ) -> Result<(), E> {
        let pins: Vec<JobId> =
            names_in(&self.directory.join("refs/cordon/jobs")).map_err(GitError::from)?;
        if pins.is_empty() {
            return Ok(());
        }
        let keep = keep.await?;
        let deletions: String = pins
            .into_iter()
            .filter(|job| !keep.contains(job))
            .map(|job| format!("delete {}\n", pin_name(job)))
            .collect();
        if !deletions.is_empty() {
            self.git("update-ref")
                .arg("--stdin")
                .input(deletions)
                .run()
                .await?;
        }
        Ok(())
    }

    pub async fn is_ancestor(&self, commit: &Sha, of: &Sha) -> Result<bool, GitError> {
        if commit == of {
            return Ok(true);
        }
        let question = self
            .git("merge-base")
            .args(["--is-ancestor", commit.as_str(), of.as_str()]);
        match question.run_accepting(&[0, 1]).await {
            Err(error) if error.says("Not a valid commit name") => Ok(false),
            other => other.map(|output| output.status.success()),
        }
    }

    fn git(&self, verb: &'static str) -> Git {
        // Loose pins can be listed without starting git.
        Git::new(&self.directory, verb).setting("gc.packRefs", "false")
    }
}

fn pin_name(job: JobId) -> String {
    format!("refs/cordon/jobs/{job}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::PrivateGitDir;

    #[tokio::test]
    async fn a_clone_passes_on_gits_own_reports_until_it_ends() {
        let directory = tempfile::tempdir().unwrap();
        let [source, mirror] = ["source", "mirror"].map(|name| directory.path().join(name));
        PrivateGitDir::rehearsal(source.clone()).await.unwrap();
        let mirror = Mirror::open(mirror).unwrap();
        mirror
            .fetch(&Remote::Local(source), "main")
            .await
            .unwrap()
            .unwrap();
        let last = *mirror.cloning.lock().unwrap().borrow();
        assert_eq!(
            (last.map(|last| last.percent), mirror.cloning()),
            (Some(100), None)
        );
    }
}
