//! A git repository on this host. Work is submitted, and the result is a new branch there.

use std::{os::unix::fs::MetadataExt, path::PathBuf};

use async_trait::async_trait;
use rustix::process::geteuid;

use super::{Error, Forge, Repository, Result, Tracker, branch};
use crate::{
    domain::{
        ids::ForgeId,
        plan::{Action, Receipt},
    },
    git::{GitError, PrivateGitDir, Remote},
};

pub struct Local {
    path: PathBuf,
}

impl Local {
    pub fn at(path: PathBuf) -> Self {
        Self { path }
    }
}

#[async_trait]
impl Forge for Local {
    fn id(&self) -> ForgeId {
        ForgeId::local()
    }

    async fn describe(&self) -> Result<Repository> {
        let unusable = |cause: String| Error::Unusable(format!("{}: {cause}", self.path.display()));
        let found = self
            .path
            .canonicalize()
            .and_then(|path| Ok((path.metadata()?, path)));
        let (metadata, path) = found.map_err(|error| {
            unusable(format!("{error}. Correct `path`, and run `cordon reload`"))
        })?;
        if metadata.uid() != geteuid().as_raw() {
            return Err(unusable(
                "it belongs to another user, who could not change what Cordon writes there. \
                                 Run the daemon as its owner"
                    .into(),
            ));
        }
        let remote = Remote::Local(path.clone());
        let head = remote.head().await.map_err(|error| match error {
            GitError::Failed { message, .. } if message.contains("does not appear to be") => {
                unusable("`path` must be the top of a repository".into())
            }
            other => unusable(other.to_string()),
        })?;
        Ok(Repository {
            identity: format!("local:{}", path.display()),
            id: None,
            name: path.display().to_string(),
            default_branch: head.ok_or_else(Error::empty)?,
            read_only: None,
            public: false,
            remote,
        })
    }

    fn tracker(&self) -> Option<&dyn Tracker> {
        None
    }

    async fn find(&self, repo: &Repository, action: &Action) -> Result<Option<Receipt>> {
        match action {
            Action::Push { branch, commit, .. } => branch::find(repo, branch, commit).await,
            _ => Ok(None),
        }
    }

    async fn apply(
        &self,
        repo: &Repository,
        action: &Action,
        objects: &PrivateGitDir,
    ) -> Result<Receipt> {
        match action {
            Action::Push {
                branch,
                commit,
                onto,
                ..
            } => branch::push(repo, branch, commit, onto.as_ref(), objects).await,
            _ => Err(Error::Refused(
                "a local repository has no issues or pull requests".into(),
            )),
        }
    }

    fn rate_limit_remaining(&self) -> Option<u64> {
        None
    }
}
