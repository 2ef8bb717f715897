//! A change that an operator has moved or amended, and the wait for its checks.

use serde::{Deserialize, Serialize};

use super::{
    base::Base,
    state::{Reason, State},
};
use crate::domain::{ids::Digest, plan::inspection::Alarm};

/// A job's change on a new base or with other files, as a plan that has been inspected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MovedChange {
    pub plan: Digest,
    pub base: Base,
    /// What the inspection found.
    pub alarms: Vec<Alarm>,
    /// A sentence that says what the operator did. `replan` gives none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub what: Option<String>,
}

/// A moved change whose checks have not ended. The job keeps its old plan until they have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recheck {
    pub change: MovedChange,
    /// Why the job needed attention before, if it did. It goes back to that if the checks are lost.
    pub reason: Option<Reason>,
    /// The sentence that went with `reason`.
    pub detail: Option<String>,
    /// The state in which the job had ended, if it had. It goes back to that too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_as: Option<State>,
}
