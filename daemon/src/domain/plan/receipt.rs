//! The record of a write that was made.

use serde::{Deserialize, Serialize};

/// What a write made on the forge.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// A branch name or an address.
    pub made: String,
    /// The number of the pull request, if the write opened one.
    pub pull_request: Option<u64>,
    /// The forge refused the write, and the plan goes on without it.
    #[serde(default)]
    pub forgone: bool,
}

impl Receipt {
    /// Returns the receipt of a write that landed, and that opened no pull request.
    pub fn of(made: String) -> Self {
        Self {
            made,
            pull_request: None,
            forgone: false,
        }
    }
}
