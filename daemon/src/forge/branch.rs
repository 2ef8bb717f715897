//! The write that every forge makes in the same way: a push.

use super::{Error, Repository, Result};
use crate::{
    domain::{ids::Sha, plan::Receipt},
    git::PrivateGitDir,
};

pub async fn find(repo: &Repository, branch: &str, commit: &Sha) -> Result<Option<Receipt>> {
    Ok((repo.remote.tip(branch).await?.as_ref() == Some(commit)).then(|| receipt(branch)))
}

pub async fn push(
    repo: &Repository,
    branch: &str,
    commit: &Sha,
    onto: Option<&Sha>,
    objects: &PrivateGitDir,
) -> Result<Receipt> {
    repo.remote
        .push(objects, branch, commit, onto)
        .await?
        .map_err(Error::Refused)?;
    Ok(receipt(branch))
}

pub fn receipt(branch: &str) -> Receipt {
    Receipt::of(format!("branch {branch}"))
}
