//! What a worker changed, though it must change nothing.

use serde::{Deserialize, Serialize};

use crate::domain::{ids::Digest, text::shorten::shorten};

const MAX_PATH: usize = 200;

/// All that a worker changed in a workspace that it must only read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mutations {
    /// The first of the changed files, in order.
    pub files: Vec<Mutation>,
    /// How many files were changed in all.
    pub count: usize,
    /// The diff of the tracked files, as far as it fits.
    pub diff: String,
}

/// One file that a worker changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mutation {
    /// The path relative to the workspace, or the name of a control file.
    pub path: String,
    pub how: How,
    /// The digest of the content before the run. A submodule has none.
    pub expected: Option<Digest>,
    /// The digest of the content after the run. A file that is gone or huge is not read.
    pub found: Option<Digest>,
}

/// What about a file was changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum How {
    Content,
    Mode,
    /// The path has another type now. For example, a file became a symbolic link.
    Type,
    Deleted,
    /// The file is one that Cordon gave the worker, outside the workspace.
    ControlFile,
}

impl Mutations {
    /// Returns a sentence that says what `who` changed, or `None` if nothing was changed.
    pub fn sentence(&self, who: &str) -> Option<String> {
        let first = self.files.first()?;
        let mut sentence = format!("{who} changed {}", shorten(&first.path, MAX_PATH));
        if self.count > 1 {
            sentence += &format!(" and {} more", self.count - 1);
        }
        Some(sentence)
    }
}
