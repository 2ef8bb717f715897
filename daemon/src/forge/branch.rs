//! Pushes a branch. Every forge makes this write in the same way, with git.

use super::{
    error::{Error, Result},
    repository::Repository,
};
use crate::{
    domain::{ids::Sha, plan::Receipt},
    git::PrivateGitDir,
};

/// Returns the receipt of a push if the branch is already at `commit`.
pub async fn find(repo: &Repository, branch: &str, commit: &Sha) -> Result<Option<Receipt>> {
    let tip = repo.remote.tip(branch).await?;
    let is_pushed = tip.as_ref() == Some(commit);

    Ok(is_pushed.then(|| receipt(branch)))
}

/// Pushes `commit` to a branch whose tip is `onto`. Without `onto`, the branch must be new.
pub async fn push(
    repo: &Repository,
    branch: &str,
    commit: &Sha,
    onto: Option<&Sha>,
    objects: &PrivateGitDir,
) -> Result<Receipt> {
    let answer = repo.remote.push(objects, branch, commit, onto).await?;
    answer.map_err(Error::Refused)?;

    Ok(receipt(branch))
}

/// Returns the receipt of a push to this branch.
pub fn receipt(branch: &str) -> Receipt {
    Receipt::of(format!("branch {branch}"))
}
