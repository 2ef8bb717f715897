//! A repository, as its forge describes it.

use super::error::{Error, Result};
use crate::{config::Workflow, git::Remote};

/// What a forge says about a repository at one moment, and how git reaches the repository.
#[derive(Clone)]
pub struct Repository {
    /// A name that outlasts a rename, and that differs when another repository takes the name.
    pub identity: String,
    /// The forge's number for the repository, if it has one.
    pub id: Option<u64>,
    /// The repository's current name, which differs from the config's after a rename.
    pub name: String,
    /// The default branch. A local repository has none while its HEAD is detached.
    pub(super) default_branch: Option<String>,
    /// If nothing can be written to the repository, the reason and what to do about it.
    pub read_only: Option<&'static str>,
    /// Whether anyone can read the repository without signing in.
    pub public: bool,
    /// The address and the credential that git uses.
    pub remote: Remote,
}

impl Repository {
    /// Returns the login of the person or the organisation that owns the repository.
    pub(super) fn owner(&self) -> &str {
        let (owner, _) = self.name.split_once('/').unwrap_or_default();
        owner
    }

    /// Returns an error if nothing can be written to the repository.
    pub fn check_is_writable(&self) -> Result<()> {
        match self.read_only {
            Some(cause) => Err(Error::Unusable(cause.into())),
            None => Ok(()),
        }
    }

    /// Returns true if the forge would be asked the same questions about both descriptions.
    pub fn is_read_like(&self, other: &Self) -> bool {
        self.identity == other.identity && self.name == other.name
    }

    /// Returns the branch that work starts from: the configured one, or else the default branch.
    pub fn base_branch<'a>(&'a self, workflow: &'a Workflow) -> Result<&'a str> {
        let configured = workflow.base_branch.as_deref();
        let default = self.default_branch.as_deref();

        configured.or(default).ok_or_else(|| {
            Error::Unusable(
                "the repository's HEAD is detached. \
                 Switch to the branch that work should start from"
                    .into(),
            )
        })
    }
}
