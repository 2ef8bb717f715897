//! What a reviewer changed, though it must change nothing.

use serde::{Deserialize, Serialize};

use crate::domain::{ids::Digest, text::shorten::shorten};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mutations {
    /// The first of them, in order.
    pub files: Vec<Mutation>,
    pub count: usize,
    /// Of the tracked files, as far as it fits.
    pub diff: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mutation {
    /// Relative to the workspace, or the name of a control file.
    pub path: String,
    pub how: How,
    /// SHA-256 of the content. A submodule has none, and a file that is gone or huge is not read.
    pub expected: Option<Digest>,
    pub found: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum How {
    Content,
    Mode,
    Type,
    Deleted,
    ControlFile,
}

impl Mutations {
    /// `None` if nothing was changed.
    pub fn sentence(&self, who: &str) -> Option<String> {
        let more = if self.count > 1 {
            format!(" and {} more", self.count - 1)
        } else {
            String::new()
        };
        Some(format!(
            "{who} changed {}{more}",
            shorten(&self.files.first()?.path, 200)
        ))
    }
}
