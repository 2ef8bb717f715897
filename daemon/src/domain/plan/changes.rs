//! The description of a plan's commit that an operator sees beside the plan.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::domain::review::{finding::Review, opinion::Opinion};

const SYMLINK_MODE: &str = "120000";
const EXECUTABLE_MODE: &str = "100755";
const SUBMODULE_MODE: &str = "160000";

/// What the plan's commit changes, or what was reviewed, as read from the commits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    pub files: Vec<ChangedFile>,
    /// What the worker left that is not in the commit, or is there in a surprising form.
    pub remarks: Vec<String>,
    #[serde(default)]
    pub adds_a_secret: bool,
    /// For a worker's change: true if the change touched no boundary.
    pub clean: Option<bool>,
    /// How the change differs from the attempt before it, if that attempt had the same base.
    pub since: Option<Vec<ChangedFile>>,
    /// For a review: the verdict and every finding.
    pub review: Option<Review>,
    /// For a worker's change: what came of asking a reviewer about it, if one was asked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second_opinion: Option<Opinion>,
}

/// One file of a diff.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangedFile {
    pub path: String,
    /// The path before a rename.
    pub old_path: Option<String>,
    pub change: Change,
    /// The numbers of added and of removed lines. A binary file has none.
    pub lines: Option<(u64, u64)>,
    /// Where the file's bytes are in the plan's patch.
    pub patch: Range<u64>,
    /// Git's mode before the change, in octal. It is empty for an added file.
    #[serde(default)]
    pub old_mode: String,
    /// Git's mode after the change, in octal. It is empty for a deleted file.
    #[serde(default)]
    pub new_mode: String,
    /// An added line has characters that take no room, or that reorder text.
    #[serde(default)]
    pub invisible: bool,
}

/// What a diff does to a file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Change {
    Added,
    Modified,
    Deleted,
    Renamed,
    /// The path has another type now. For example, a file became a symbolic link.
    Retyped,
}

impl ChangedFile {
    /// Returns true if the file has new content that a diff does not show.
    ///
    /// One NUL byte is enough to hide a script in this way.
    pub fn is_unreadable(&self) -> bool {
        self.lines.is_none() && self.change != Change::Deleted
    }

    /// Returns true if the path is a symbolic link after the change.
    pub fn is_symlink(&self) -> bool {
        self.new_mode == SYMLINK_MODE
    }

    /// Returns true if the file is executable after the change, and was not before.
    pub fn becomes_executable(&self) -> bool {
        self.new_mode == EXECUTABLE_MODE && self.old_mode != self.new_mode
    }

    /// Returns true if the change adds or moves a submodule, or may change a submodule's address.
    pub fn sets_a_submodule(&self) -> bool {
        let writes_gitmodules =
            self.path.eq_ignore_ascii_case(".gitmodules") && self.change != Change::Deleted;
        self.new_mode == SUBMODULE_MODE || writes_gitmodules
    }
}
