//! Merges commits, and applies a commit's change to another commit, with no work tree.

use jiff::Timestamp;

use super::{
    error::GitError,
    private_dir::{NOBODY, PrivateGitDir, commit_text},
};
use crate::domain::ids::Sha;

/// What comes of a merge, or of applying a change to another commit.
pub enum Merge {
    /// The change applies, and gives this tree.
    Clean(Sha),
    /// The change conflicts in these paths. The tree has git's markers in those files.
    Conflicts { tree: Sha, paths: Vec<String> },
    /// The host's git is older than 2.38, and cannot merge without a work tree.
    GitIsTooOld,
}

impl Merge {
    /// Returns the merged tree, with or without markers, if git could make one.
    pub fn tree(self) -> Option<Sha> {
        match self {
            Self::Clean(tree) | Self::Conflicts { tree, .. } => Some(tree),
            Self::GitIsTooOld => None,
        }
    }
}

impl PrivateGitDir {
    /// Applies to `onto` what `commit` changes in its `parent`, as `git cherry-pick` would.
    ///
    /// `onto` need not have `parent` in its history.
    pub async fn apply_change(
        &self,
        parent: &Sha,
        commit: &Sha,
        onto: &Sha,
    ) -> Result<Merge, GitError> {
        // Only git 2.40 can be told a merge's base. A sibling of `commit` has the same effect.
        let files = self.tree_of(onto).await?;
        let sibling = self.stand_in(&files, parent).await?;
        self.merge(&sibling, commit).await
    }

    /// Returns a commit of `tree` on top of `parent`. It only serves a comparison, and is not kept.
    pub async fn stand_in(&self, tree: &Sha, parent: &Sha) -> Result<Sha, GitError> {
        let at = Timestamp::UNIX_EPOCH;
        let text = commit_text(tree, &[parent], NOBODY, NOBODY, at, "Onto");
        self.commit(&text, None).await
    }

    /// Merges two commits that share some history. In a conflict, the part of `one` comes first.
    pub async fn merge(&self, one: &Sha, other: &Sha) -> Result<Merge, GitError> {
        let merged = self
            .git("merge-tree")
            .args(["--write-tree", "--name-only", "--no-messages", "-z"])
            .args([one.as_str(), other.as_str()])
            .run_accepting(&[0, 1])
            .await;
        let output = match merged {
            Ok(output) => output,
            Err(error) if error.says("usage:") => return Ok(Merge::GitIsTooOld),
            Err(error) => return Err(error),
        };

        // The id of the merged tree comes first, and then each path that is in conflict.
        let report = String::from_utf8_lossy(&output.stdout);
        let mut fields = report.split_terminator('\0').map(String::from);
        let tree = fields.next().and_then(|id| Sha::try_from(id).ok());
        let tree = tree.ok_or(GitError::Unreadable("merge-tree"))?;
        if output.status.success() {
            Ok(Merge::Clean(tree))
        } else {
            Ok(Merge::Conflicts {
                tree,
                paths: fields.collect(),
            })
        }
    }
}
