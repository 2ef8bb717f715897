//! A private git directory that borrows the mirror's objects, and keeps what it writes to itself.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::{command::Git, error::GitError, git_dir, mirror::Mirror};
use crate::domain::ids::Sha;

/// The name on a commit that only serves a merge or a check, and that is never kept.
pub(super) const NOBODY: &str = "Cordon <>";
/// The file that lists the directories from which git borrows objects.
const ALTERNATES: &str = "objects/info/alternates";

/// A bare git directory that no worker sees. Nothing that is written to it reaches the mirror.
///
/// This file makes and stores commits. The methods that read a commit's content are in `patch`,
/// `secrets`, `links`, `findings` and `text_files`.
#[derive(Clone)]
pub struct PrivateGitDir {
    pub directory: PathBuf,
}

impl PrivateGitDir {
    /// Creates a git directory that can read the objects of `mirror`, and those of `plan`.
    ///
    /// `plan` is a directory that [`Self::save`] filled.
    pub fn create(directory: PathBuf, mirror: &Mirror, plan: Option<&Path>) -> io::Result<Self> {
        git_dir::create_bare(&directory)?;
        fs::write(directory.join(ALTERNATES), "")?;

        // A repository must not be able to mark its text as binary, and so keep it out of the diff.
        fs::create_dir_all(directory.join("info"))?;
        fs::write(directory.join("info/attributes"), "* !diff\n")?;
        git_dir::copy_shallow(mirror.directory(), &directory)?;

        let private_git = Self { directory };
        private_git.borrow(mirror.directory())?;
        if let Some(plan) = plan {
            private_git.borrow(plan)?;
        }
        Ok(private_git)
    }

    /// Creates a bare repository whose `main` has one empty commit, for the doctor's probe run.
    pub async fn create_probe_repository(directory: PathBuf) -> Result<(), GitError> {
        git_dir::create(&directory, "ref: refs/heads/main", "bare = true")?;
        Git::new(&directory, "fast-import")
            .arg("--quiet")
            .input("commit refs/heads/main\ncommitter Cordon <> 0 +0000\ndata 0\n")
            .run()
            .await?;
        Ok(())
    }

    /// Lets git read the objects of `lender` too, such as a directory that [`Self::save`] filled.
    pub fn borrow(&self, lender: &Path) -> io::Result<()> {
        let line = [lender.as_os_str().as_bytes(), b"/objects\n"].concat();
        File::options()
            .append(true)
            .open(self.directory.join(ALTERNATES))?
            .write_all(&line)
    }

    /// Stores a commit and returns its id. `text` is what [`commit_text`] gave.
    pub async fn commit(&self, text: &str, signature: Option<&str>) -> Result<Sha, GitError> {
        let object = match signature {
            Some(signature) => with_signature(text, signature),
            None => text.to_owned(),
        };
        self.git("hash-object")
            .args(["-t", "commit", "-w", "--stdin"])
            .input(object)
            .sha()
            .await
    }

    /// Returns true if two commits differ in the file or directory at `path`.
    pub async fn differ_in(&self, one: &Sha, other: &Sha, path: &str) -> Result<bool, GitError> {
        let compared = self
            .git("diff-tree")
            .args(["-r", "--quiet", one.as_str(), other.as_str(), "--", path])
            .run_accepting(&[0, 1])
            .await?;
        Ok(!compared.status.success())
    }

    /// Returns true if any line of any file in `commit` has this text.
    pub async fn has_text(&self, commit: &Sha, text: &str) -> Result<bool, GitError> {
        let found = self
            .git("grep")
            .args(["--quiet", "--fixed-strings", "-e", text, commit.as_str()])
            .run_accepting(&[0, 1])
            .await?;
        Ok(found.status.success())
    }

    /// Returns the id of a commit's tree. Two commits with the same tree have the same files.
    pub async fn tree_of(&self, commit: &Sha) -> Result<Sha, GitError> {
        self.git("rev-parse")
            .arg(format!("{commit}^{{tree}}"))
            .sha()
            .await
    }

    /// Returns the best common ancestor of two commits, or `None` if they share no history.
    pub async fn merge_base(&self, one: &Sha, other: &Sha) -> Result<Option<Sha>, GitError> {
        let found = self
            .git("merge-base")
            .args([one.as_str(), other.as_str()])
            .sha()
            .await;
        match found {
            Ok(base) => Ok(Some(base)),
            Err(GitError::Failed {
                status: Some(1), ..
            }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Packs what `commit` adds to `parent` into `directory/objects`. The pack is not synced.
    pub async fn save(&self, parent: &Sha, commit: &Sha, directory: &Path) -> Result<(), GitError> {
        let revisions = format!("{commit}\n^{parent}\n");
        self.pack(&revisions, directory).await
    }

    /// Packs the objects of `revisions`, which has one on each line, into `directory/objects`.
    pub(super) async fn pack(&self, revisions: &str, directory: &Path) -> Result<(), GitError> {
        let packs = directory.join("objects/pack");
        fs::create_dir_all(&packs)?;

        // Existing deltas are reused, and no time goes into finding new ones. Callers sync what
        // must last.
        self.git("pack-objects")
            .setting("core.fsync", "none")
            .args(["--quiet", "--revs", "--window=0", "--delta-base-offset"])
            .arg(packs.join("pack"))
            .input(revisions)
            .run()
            .await?;
        Ok(())
    }

    /// Returns the path of the index, which exists once a commit has been checked out.
    pub(super) fn index_file(&self) -> PathBuf {
        self.directory.join("index")
    }

    /// Prepares a git command that works on this directory.
    pub(super) fn git(&self, verb: &'static str) -> Git {
        Git::new(&self.directory, verb)
    }
}

/// Returns the text of a commit, as git stores it and as it is signed.
///
/// The author and the committer each have the form `Name <address>`.
pub fn commit_text(
    tree: &Sha,
    parents: &[&Sha],
    author: &str,
    committer: &str,
    at: Timestamp,
    message: &str,
) -> String {
    let at = at.as_second();
    let parents: String = parents.iter().map(|it| format!("parent {it}\n")).collect();
    format!(
        "tree {tree}\n\
         {parents}\
         author {author} {at} +0000\n\
         committer {committer} {at} +0000\n\
         \n\
         {message}\n"
    )
}

/// Adds the signature as the commit's last header. Git indents a header's later lines.
fn with_signature(commit_text: &str, signature: &str) -> String {
    let indented = signature.trim_end().replace('\n', "\n ");
    commit_text.replacen("\n\n", &format!("\ngpgsig {indented}\n\n"), 1)
}
