//! Where requests come from and results go. A forge reports facts and makes writes; it decides nothing.

pub mod branch;
mod gitea;
mod github;
pub mod lfs;
mod local;

use std::sync::Arc;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::{
    config::{
        Dialect, Source, Workflow, {self},
    },
    domain::{
        facts::{Comment, FailedCheck, History, Issue, Labelling, LineComment, PeerReview, Pull},
        ids::{ForgeId, JobId, Sha, Subject},
        job::token::TokenEvent,
        plan::{Action, Receipt},
    },
    git::{GitError, PrivateGitDir, Remote},
};

#[async_trait]
pub trait Forge: Send + Sync {
    /// Returns the name of this forge. Every repository on one server has the same id.
    fn id(&self) -> ForgeId;
    /// Returns the text that links to an issue or a pull request on this forge, such as `#12`.
    fn reference(&self, subject: Subject) -> String {
        match subject {
            Subject::Issue(number) | Subject::Pull(number) => format!("#{number}"),
        }
    }

    /// The repository as it is now. The other methods take what this returns.
    async fn describe(&self) -> Result<Repository>;
    /// One of the repositories that the config allows as submodules.
    async fn submodule(&self, name: &str) -> Result<Repository> {
        Err(Error::Unusable(format!("{name} is not on this forge")))
    }

    /// The commit at the tip of a branch, if the forge can say so at less cost than git.
    async fn tip(&self, _repo: &Repository, _branch: &str) -> Option<Sha> {
        None
    }

    /// Its issues and pull requests, if it has any.
    fn tracker(&self) -> Option<&dyn Tracker>;
    /// Looks for a write that may have been made.
    async fn find(&self, repo: &Repository, action: &Action) -> Result<Option<Receipt>>;
    /// Makes a write once. `objects` holds the plan's commit.
    async fn apply(
        &self,
        repo: &Repository,
        action: &Action,
        objects: &PrivateGitDir,
    ) -> Result<Receipt>;
    /// Gives `repo` a credential for these writes, where the usual one only reads. `on_a_pull` is where comments go.
    async fn authorize(
        &self,
        _repo: &mut Repository,
        _job: JobId,
        _actions: &[Action],
        _on_a_pull: bool,
    ) -> Result<()> {
        Ok(())
    }

    /// Revokes the credentials that were minted for one job, or all.
    async fn revoke(&self, _job: Option<JobId>) -> Result<()> {
        Ok(())
    }

    /// The latest credentials that it minted.
    fn minted(&self) -> Vec<secrecy::SecretString> {
        Vec::new()
    }

    fn rate_limit_remaining(&self) -> Option<u64>;
}

/// Where a forge puts the credentials that it mints on record.
#[async_trait]
pub trait Ledger: Send + Sync {
    async fn note(&self, job: Option<JobId>, event: TokenEvent) -> Result<()>;

    fn may_mint(&self) -> bool;
}

#[async_trait]
pub trait Tracker: Send + Sync {
    /// The open issues that have this label.
    async fn labelled(&self, repo: &Repository, label: &str) -> Result<Vec<Issue>>;
    async fn labels(&self, repo: &Repository) -> Result<Vec<String>>;
    /// For `cordon init`, whose operator has agreed. It is in no plan.
    async fn create_label(&self, repo: &Repository, name: &str, meaning: &str) -> Result<()>;
    /// `None` if it was deleted or moved.
    async fn issue(&self, repo: &Repository, number: u64) -> Result<Option<Issue>>;
    /// `None` if the forge does not show it yet.
    async fn labelling(
        &self,
        repo: &Repository,
        number: u64,
        label: &str,
    ) -> Result<Option<Labelling>>;
    async fn history(&self, repo: &Repository, number: u64) -> Result<History>;
    async fn open_pulls(&self, repo: &Repository) -> Result<Vec<Pull>>;
    async fn pull(&self, repo: &Repository, number: u64) -> Result<Option<Pull>>;
    /// The comments on an issue or a pull request, oldest first.
    async fn discussion(&self, repo: &Repository, number: u64) -> Result<Vec<Comment>>;
    async fn can_write(&self, repo: &Repository, login: &str) -> Result<bool>;
    /// When an issue was last reopened.
    async fn reopened(&self, repo: &Repository, number: u64) -> Result<Option<Timestamp>>;
    /// Those that are submitted and not dismissed, oldest first.
    async fn reviews(&self, repo: &Repository, number: u64) -> Result<Vec<PeerReview>>;
    async fn unresolved(&self, repo: &Repository, number: u64) -> Result<Vec<LineComment>>;
    /// Other than Cordon's own review.
    async fn failed_checks(&self, repo: &Repository, commit: &Sha) -> Result<Vec<FailedCheck>>;
}

#[derive(Clone)]
pub struct Repository {
    /// Stays the same through a rename, and differs when another repository takes the name.
    pub identity: String,
    /// The forge's number for it, if it has one.
    pub id: Option<u64>,
    /// Today's name.
    pub name: String,
    /// A local repository has none while its HEAD is detached.
    default_branch: Option<String>,
    /// Why nothing can be written to it, and what to do about that.
    pub read_only: Option<&'static str>,
    pub public: bool,
    pub remote: Remote,
}

impl Repository {
    /// The branch that work starts from.
    pub fn base_branch<'a>(&'a self, workflow: &'a Workflow) -> Result<&'a str> {
        let detached = "its HEAD is detached. Switch to the branch that work should start from";
        workflow
            .base_branch
            .as_deref()
            .or(self.default_branch.as_deref())
            .ok_or_else(|| Error::Unusable(detached.into()))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It should pass by itself. A write may or may not have been made.
    #[error("{cause}")]
    Unavailable {
        cause: String,
        until: Option<Timestamp>,
    },
    /// Git failed. Like `Unavailable`, this should pass, and a push may or may not have been made.
    #[error(transparent)]
    Git(#[from] GitError),
    /// It lasts until a person acts.
    #[error("{0}")]
    Unusable(String),
    /// The forge will not make this write.
    #[error("{0}")]
    Refused(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn unavailable(cause: impl Into<String>) -> Self {
        Self::Unavailable {
            cause: cause.into(),
            until: None,
        }
    }

    pub fn no_base(workflow: &Workflow) -> Self {
        match &workflow.base_branch {
            Some(branch) => Self::Unusable(format!(
                "the repository has no branch {branch}. Make it, or correct `base_branch`"
            )),
            None => Self::empty(),
        }
    }

    fn empty() -> Self {
        Self::Unusable(
            "the repository is empty, or its HEAD names no branch. Give that branch a commit"
                .into(),
        )
    }
}

/// The accounts at forges. Repositories with the same one share its rate limit and its pace, also across a reload.
#[derive(Clone, Default)]
pub struct Accounts(Vec<(config::GitHubApi, github::Api)>);

impl Accounts {
    pub fn connect(
        &mut self,
        repo: &config::Repo,
        ledger: &Arc<dyn Ledger>,
    ) -> anyhow::Result<Arc<dyn Forge>> {
        let settings = match &repo.source {
            Source::Local(path) => return Ok(Arc::new(local::Local::at(path.clone()))),
            Source::GitHub { api, .. } => api,
        };
        let api =
            match self.0.iter().find(|(other, _)| {
                (&other.url, &other.identity) == (&settings.url, &settings.identity)
            }) {
                Some((_, api)) => api.signed_in(&settings.identity),
                None => self
                    .0
                    .push_mut((settings.clone(), github::Api::new(settings)?))
                    .1
                    .clone(),
            };
        let forge = github::GitHub::new(&api, settings, repo, ledger);
        Ok(match settings.dialect() {
            Dialect::GitHub => Arc::new(forge),
            Dialect::Gitea => Arc::new(gitea::Gitea(forge)),
        })
    }
}
