//! The ways in which a capture fails.

use std::io;

use crate::git::error::GitError;

/// The reason that a worker's change did not become a tree.
#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    /// The change is past a limit. The text says which limit.
    #[error("{0}")]
    TooLarge(String),
    /// Git refused the change. The files are at fault, so trying again would not help.
    #[error("git cannot store the change: {0}")]
    Unstorable(GitError),
    /// Git failed, and the change is not known to be the cause.
    #[error(transparent)]
    Git(#[from] GitError),
    /// One of the daemon's own file operations failed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl CaptureError {
    /// Classifies the failure of a git command that read the worker's files or patch.
    pub(super) fn from_reading_the_change(error: GitError) -> Self {
        if error.is_about_the_data() {
            Self::Unstorable(error)
        } else {
            Self::Git(error)
        }
    }
}
