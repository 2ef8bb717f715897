//! The kinds of work that Cordon does.

use serde::{Deserialize, Serialize};

/// What a job is for.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    /// Change the code, and open a pull request.
    Fix,
    /// Give a verdict on a pull request or on a range of commits.
    Review,
    /// Explain an issue in a comment.
    Investigate,
    /// Push another commit to a pull request that Cordon opened.
    Revise,
}

impl Kind {
    /// Returns true if the job makes a commit. Any other job must leave every tracked file alone.
    pub fn changes_code(self) -> bool {
        matches!(self, Self::Fix | Self::Revise)
    }
}
