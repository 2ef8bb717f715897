//! The ways in which a forge fails, sorted by what the caller should do next.

use jiff::Timestamp;

use crate::{config::Workflow, git::GitError};

/// A failure to read from a forge or to write to it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The failure should pass by itself. A write may or may not have been made.
    #[error("{cause}")]
    Unavailable {
        cause: String,
        /// The time before which another try is useless, if that is known.
        until: Option<Timestamp>,
    },
    /// Git failed. Like `Unavailable`, this should pass, and a push may or may not have been made.
    #[error(transparent)]
    Git(#[from] GitError),
    /// The failure lasts until a person acts.
    #[error("{0}")]
    Unusable(String),
    /// The forge will not make this write.
    #[error("{0}")]
    Refused(String),
}

/// The result of a call to a forge.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Returns a failure that should pass by itself, at no known time.
    pub fn unavailable(cause: impl Into<String>) -> Self {
        Self::Unavailable {
            cause: cause.into(),
            until: None,
        }
    }

    /// Returns the error for a repository that lacks the branch which work starts from.
    pub fn no_base(workflow: &Workflow) -> Self {
        match &workflow.base_branch {
            Some(branch) => Self::Unusable(format!(
                "the repository has no branch {branch}. Make it, or correct `base_branch`"
            )),
            None => Self::empty_repository(),
        }
    }

    /// Returns the error for a repository whose default branch has no commit.
    pub(super) fn empty_repository() -> Self {
        Self::Unusable(
            "the repository is empty, or its HEAD names no branch. Give that branch a commit"
                .into(),
        )
    }

    /// Returns the error for a submodule that the config does not allow.
    pub(super) fn unlisted_submodule(name: &str) -> Self {
        Self::Unusable(format!("{name} is not in `submodules`"))
    }
}
