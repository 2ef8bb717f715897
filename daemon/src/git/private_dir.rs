//! A private git directory that borrows the mirror's objects, and keeps what it writes to itself.

use std::{
    fs::{
        File, {self},
    },
    io::{
        Write, {self},
    },
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;

use super::{
    Mirror,
    command::{Git, GitError},
};
use crate::domain::ids::Sha;

/// A commit as git stores it and as it is signed. Each name is `Name <address>`.
pub fn commit_text(
    (tree, parent): (&Sha, &Sha),
    [author, committer]: [&str; 2],
    at: Timestamp,
    message: &str,
) -> String {
    let at = at.as_second();
    format!(
        "tree {tree}\nparent {parent}\nauthor {author} {at} +0000\ncommitter {committer} {at} +0000\n\n{message}\n"
    )
}

#[derive(Clone)]
pub struct PrivateGitDir {
    pub(super) directory: PathBuf,
}

impl PrivateGitDir {
    /// `plan` is a directory that `save` filled.
    pub fn create(directory: PathBuf, mirror: &Mirror, plan: Option<&Path>) -> io::Result<Self> {
        create_git_dir(&directory, "ref: refs/heads/none", "bare = true")?;
        fs::write(directory.join("objects/info/alternates"), "")?;
        // A repository must not be able to mark its text as binary, and so keep it out of the diff.
        fs::create_dir_all(directory.join("info"))?;
        fs::write(directory.join("info/attributes"), "* !diff\n")?;
        copy_shallow(mirror.directory(), &directory)?;
        let scratch = Self { directory };
        [mirror.directory()]
            .into_iter()
            .chain(plan)
            .try_for_each(|lender| scratch.borrow(lender))?;
        Ok(scratch)
    }

    /// Also borrows the objects of a directory that `save` filled.
    pub fn borrow(&self, plan: &Path) -> io::Result<()> {
        let mut lenders = File::options()
            .append(true)
            .open(self.directory.join("objects/info/alternates"))?;
        lenders.write_all(&[plan.as_os_str().as_bytes(), b"/objects\n"].concat())
    }

    /// `text` is what `commit_text` gave.
    pub async fn commit(&self, text: &str, signature: Option<&str>) -> Result<Sha, GitError> {
        let header = signature
            .map(|signature| format!("\ngpgsig {}", signature.trim_end().replace('\n', "\n ")));
        let whole = text.replacen("\n\n", &format!("{}\n\n", header.unwrap_or_default()), 1);
        self.git("hash-object")
            .args(["-t", "commit", "-w", "--stdin"])
            .input(whole)
            .sha()
            .await
    }

    /// The paths that merging the two would leave in conflict, or `None` if this git is too old to say.
    pub async fn conflicts(&self, one: &Sha, other: &Sha) -> Result<Option<Vec<String>>, GitError> {
        let merge = self.git("merge-tree").args([
            "--write-tree",
            "--name-only",
            "--no-messages",
            "-z",
            one.as_str(),
            other.as_str(),
        ]);
        let output = match merge.run_accepting(&[0, 1]).await {
            Err(error) if error.says("usage:") => return Ok(None),
            other => other?.stdout,
        };
        Ok(Some(
            String::from_utf8_lossy(&output)
                .split_terminator('\0')
                .skip(1)
                .map(Into::into)
                .collect(),
        ))
    }

    /// Makes a bare repository with one empty commit, for a rehearsal.
    pub async fn rehearsal(directory: PathBuf) -> Result<(), GitError> {
        create_git_dir(&directory, "ref: refs/heads/main", "bare = true")?;
        let import = "commit refs/heads/main\ncommitter Cordon <> 0 +0000\ndata 0\n";
        Self { directory }
            .git("fast-import")
            .arg("--quiet")
            .input(import)
            .run()
            .await
            .map(drop)
    }

    pub async fn tree_of(&self, commit: &Sha) -> Result<Sha, GitError> {
        self.git("rev-parse")
            .arg(format!("{commit}^{{tree}}"))
            .sha()
            .await
    }

    /// `None` if they have no history in common.
    pub async fn merge_base(&self, one: &Sha, other: &Sha) -> Result<Option<Sha>, GitError> {
        match self
            .git("merge-base")
            .args([one.as_str(), other.as_str()])
            .sha()
            .await
        {
            Err(GitError::Failed {
                status: Some(1), ..
            }) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Packs what `commit` adds to `parent` into `directory/objects`.
    pub async fn save(&self, parent: &Sha, commit: &Sha, directory: &Path) -> Result<(), GitError> {
        self.pack(&format!("{commit}\n^{parent}\n"), directory)
            .await
    }

    pub(super) async fn pack(&self, revisions: &str, directory: &Path) -> Result<(), GitError> {
        let packs = directory.join("objects/pack");
        fs::create_dir_all(&packs)?;
        // Existing deltas are reused, and no time goes into finding new ones. Callers sync what must last.
        let git = self.git("pack-objects").setting("core.fsync", "none");
        git.args(["--quiet", "--revs", "--window=0", "--delta-base-offset"])
            .arg(packs.join("pack"))
            .input(revisions)
            .run()
            .await?;
        Ok(())
    }

    pub(super) fn git(&self, verb: &'static str) -> Git {
        Git::new(&self.directory, verb)
    }
}

/// `HEAD` comes last, since it is what makes the directory a repository.
pub(super) fn create_git_dir(directory: &Path, head: &str, core: &str) -> io::Result<()> {
    for part in ["refs", "objects/info", "objects/pack"] {
        fs::create_dir_all(directory.join(part))?;
    }
    fs::write(
        directory.join("config"),
        format!("[core]\nrepositoryformatversion = 0\n{core}\n"),
    )?;
    fs::write(directory.join("HEAD.new"), format!("{head}\n"))?;
    fs::rename(directory.join("HEAD.new"), directory.join("HEAD"))
}

/// A mirror of a shallow clone is shallow too, and so is all that is made from it.
pub(super) fn copy_shallow(from: &Path, to: &Path) -> io::Result<()> {
    match fs::copy(from.join("shallow"), to.join("shallow")) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}
