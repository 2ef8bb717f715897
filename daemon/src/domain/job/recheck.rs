//! A change that was moved to another base, and the wait for its checks.

use serde::{Deserialize, Serialize};

use super::{base::Base, state::Reason};
use crate::domain::{ids::Digest, plan::inspection::Alarm};

/// A job's change on a new base, as a plan that has been inspected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovedChange {
    pub plan: Digest,
    pub base: Base,
    /// What the inspection found.
    pub alarms: Vec<Alarm>,
}

/// A moved change whose checks have not ended. The job keeps its old plan until they have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    pub change: MovedChange,
    /// Why the job needed attention before, if it did. It goes back to that if the checks are lost.
    pub reason: Option<Reason>,
    /// The sentence that went with `reason`.
    pub detail: Option<String>,
}
