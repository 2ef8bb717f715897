//! Merges the base branch into one of Cordon's pull requests, with git alone.
//!
//! A merge commit only adds to the branch. So it overwrites nobody's commit, and every review
//! thread keeps its place.

use anyhow::Result;

use super::{plan_files::open_objects, repo::Repo, state::Shared};
use crate::{
    domain::{ids::Sha, job::Progress},
    forge::Repository,
    git::{GitError, Merge, PrivateGitDir},
};

/// How a pull request's head stands to the tip of its base branch.
pub enum Standing {
    /// The head has all of the base.
    UpToDate,
    /// The base has moved on, and merges with no conflict.
    Behind,
    /// The two conflict in these paths. The tree has git's markers in those files.
    Conflicts { tree: Sha, paths: Vec<String> },
    /// Git cannot merge the two, for this reason.
    Unmergeable(&'static str),
}

impl Standing {
    /// Compares `head` with `tip` in `git`, which must be able to read both.
    pub async fn in_git(git: &PrivateGitDir, head: &Sha, tip: &Sha) -> Result<Self, GitError> {
        Ok(match git.merge_base(head, tip).await? {
            None => Self::Unmergeable("it has no history in common with its base"),
            Some(common) if common == *tip => Self::UpToDate,
            Some(_) => match git.merge(tip, head).await? {
                Merge::Clean(_) => Self::Behind,
                Merge::Conflicts { tree, paths } => Self::Conflicts { tree, paths },
                Merge::GitIsTooOld => Self::Unmergeable("a merge needs git 2.38 or later"),
            },
        })
    }

    /// Compares `head` with `tip`, which the mirror must have. The head is fetched if need be.
    pub async fn of(
        shared: &Shared,
        repo: &Repo,
        repository: &Repository,
        head: &Sha,
        tip: &Sha,
    ) -> Result<Self> {
        let objects = open_objects(shared, repo, None)?;
        let missing = objects.git.missing([head]).await?;
        repo.mirror
            .fetch_objects(&repository.remote, &missing)
            .await?;
        Ok(Self::in_git(&objects.git, head, tip).await?)
    }

    /// Returns why there is nothing to merge, or no way to, if that is so.
    pub fn obstacle(&self) -> Option<&'static str> {
        match self {
            Self::UpToDate => Some("the pull request is up to date with its base"),
            Self::Unmergeable(why) => Some(why),
            Self::Behind | Self::Conflicts { .. } => None,
        }
    }
}

/// Returns the commit that a job's change is compared with, for the gate and for the alarms.
///
/// That is the job's base. For a merge it is git's own merge, with any conflicts marked. All that
/// is in that merge is on the forge already, so only what differs from it is new.
pub async fn start_of_change(git: &PrivateGitDir, job: &Progress) -> Result<Sha, GitError> {
    let head = &job.base.commit;
    let Some(merges) = &job.next_run.merges else {
        return Ok(head.clone());
    };

    let tree = git.merge(&merges.commit, head).await?.tree();
    let tree = tree.ok_or(GitError::Unreadable("merge-tree"))?;
    git.stand_in(&tree, head).await
}
