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
    /// What was left out of the write, or the whole write if it was forgone, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
}

impl Receipt {
    /// Returns the receipt of a write that landed, and that opened no pull request.
    pub fn of(made: String) -> Self {
        Self {
            made,
            pull_request: None,
            forgone: false,
            skipped: None,
        }
    }

    /// Returns the receipt of a write that the plan goes on without. `noun` names the write.
    pub fn forgone(noun: &str, refusal: &str) -> Self {
        Self {
            forgone: true,
            skipped: Some(format!("the {noun} ({refusal})")),
            ..Self::of(format!("no {noun}: {refusal}"))
        }
    }

    /// Returns the receipt with a note that the write was made without a part of it.
    pub fn without(self, noun: &str, refusal: &str) -> Self {
        Self {
            made: format!("{}, without the {noun}: {refusal}", self.made),
            skipped: Some(format!("the {noun} ({refusal})")),
            ..self
        }
    }
}
