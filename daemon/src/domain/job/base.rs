//! The commit that a job starts from.

use serde::{Deserialize, Serialize};

use crate::domain::ids::Sha;

/// The commit that a job checks out, and the branch that the change is meant for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub branch: String,
    pub commit: Sha,
}
