//! A git repository on this host. Work is submitted by hand, and the result is a new branch there.

use std::{fmt::Display, io, os::unix::fs::MetadataExt, path::PathBuf};

use async_trait::async_trait;
use rustix::process::geteuid;
use tokio::fs;

use crate::{
    domain::{
        ids::ForgeId,
        plan::{Action, Receipt},
    },
    forge::{
        branch,
        error::{Error, Result},
        repository::Repository,
        traits::{Forge, Tracker},
    },
    git::{PrivateGitDir, Remote},
};

/// The forge of a repository on the daemon's own disk. Its only write is a push.
pub struct Local {
    path: PathBuf,
}

impl Local {
    /// Returns the forge of the repository at `path`. The path is not checked until it is used.
    pub fn at(path: PathBuf) -> Self {
        Self { path }
    }

    /// Resolves the configured path, and checks that the daemon's user owns the directory.
    async fn owned_path(&self) -> Result<PathBuf> {
        let unreadable = |error: io::Error| {
            self.unusable(format!("{error}. Correct `path`, and run `cordon reload`"))
        };
        let path = fs::canonicalize(&self.path).await.map_err(unreadable)?;
        let metadata = fs::metadata(&path).await.map_err(unreadable)?;

        if metadata.uid() != geteuid().as_raw() {
            return Err(self.unusable(
                "it belongs to another user, who could not change what Cordon writes there. \
                 Run the daemon as its owner",
            ));
        }
        Ok(path)
    }

    fn unusable(&self, cause: impl Display) -> Error {
        Error::Unusable(format!("{}: {cause}", self.path.display()))
    }
}

#[async_trait]
impl Forge for Local {
    fn id(&self) -> ForgeId {
        ForgeId::local()
    }

    async fn describe(&self) -> Result<Repository> {
        let path = self.owned_path().await?;
        let remote = Remote::Local(path.clone());

        let default_branch = match remote.head().await {
            Ok(Some(branch)) => branch,
            Ok(None) => return Err(Error::empty_repository()),
            Err(error) if error.is_not_a_repository() => {
                return Err(self.unusable("`path` must be the top of a repository"));
            }
            Err(error) => return Err(self.unusable(error)),
        };

        Ok(Repository {
            identity: format!("local:{}", path.display()),
            id: None,
            name: path.display().to_string(),
            default_branch,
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
}
