//! A job, and how far it has come.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{
    ids::{Digest, JobId, RunId, Sha},
    request::Untrusted,
};

#[derive(Clone, Debug)]
pub struct Job {
    pub id: JobId,
    pub origin: Origin,
    pub progress: Progress,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Job {
    pub fn run(&self) -> RunId {
        RunId { job: self.id, number: self.progress.run }
    }
}

/// Where a job came from. This never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub repo: String,
    /// The forge's own name for the repository, which outlasts a rename.
    pub repo_identity: String,
    pub kind: Kind,
    pub title: Untrusted,
    pub requested_by: String,
    /// Absent for submitted work.
    pub issue: Option<IssueOrigin>,
    /// Those without write access who wrote part of the request.
    pub strangers: Vec<String>,
    /// What the forge could not tell us about the request.
    pub unknowns: Vec<String>,
}

impl Origin {
    pub fn number(&self) -> Option<u64> {
        self.issue.as_ref().map(|issue| issue.number)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IssueOrigin {
    pub number: u64,
    pub label: String,
    /// The id of the event that applied the label.
    pub labelling: u64,
    pub url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Fix,
}

/// The part of a job that `transition` changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub state: State,
    pub reason: Option<Reason>,
    pub outcome: Option<Outcome>,
    /// A sentence about the state. While inspecting, it is how the worker failed, if it did.
    pub detail: Option<String>,
    pub wait: Option<Wait>,
    pub base: Base,
    /// The operator asked for a retry, which starts from the branch as it is by then.
    pub renew_base: bool,
    /// The number of the latest run, or 0 before the first.
    pub run: u32,
    pub attempts_spent: u32,
    /// Started runs that the infrastructure lost.
    pub runs_lost: u32,
    /// Infrastructure failures in a row, which lengthen the wait.
    pub setbacks: u32,
    /// What the operator added when retrying.
    pub note: Option<String>,
    /// Why the worker failed last time, for the next prompt.
    pub last_failure: Option<Untrusted>,
    /// What the worker says that it did.
    pub summary: Option<Untrusted>,
    pub plan: Option<Digest>,
    pub approval: Option<Approval>,
    /// Writes to the forge that were made, or may have been.
    pub writes: u32,
}

impl Progress {
    pub fn queued(base: Base) -> Self {
        Self {
            state: State::Queued,
            reason: None,
            outcome: None,
            detail: None,
            wait: None,
            base,
            renew_base: false,
            run: 0,
            attempts_spent: 0,
            runs_lost: 0,
            setbacks: 0,
            note: None,
            last_failure: None,
            summary: None,
            plan: None,
            approval: None,
            writes: 0,
        }
    }

    /// Whether the latest run's workspace is kept for the operator to look at.
    pub fn is_quarantined(&self) -> bool {
        self.reason == Some(Reason::OversizedChange)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Queued,
    Preparing,
    Running,
    Inspecting,
    AwaitingApproval,
    NeedsAttention,
    Publishing,
    Done,
    Failed,
    Killed,
    Discarded,
    Superseded,
    Withdrawn,
}

impl State {
    /// The states in which a job holds a worker slot.
    pub const IN_A_RUN: [Self; 3] = [Self::Preparing, Self::Running, Self::Inspecting];
    pub const AT_THE_GATE: [Self; 2] = [Self::AwaitingApproval, Self::NeedsAttention];
    pub const OPEN: [Self; 7] = [
        Self::Queued,
        Self::Preparing,
        Self::Running,
        Self::Inspecting,
        Self::AwaitingApproval,
        Self::NeedsAttention,
        Self::Publishing,
    ];

    pub fn is_in_a_run(self) -> bool {
        Self::IN_A_RUN.contains(&self)
    }

    pub fn is_open(self) -> bool {
        Self::OPEN.contains(&self)
    }
}

/// Why a job needs attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Question,
    OversizedChange,
    StrangerOnHost,
    UnusableCommit,
    RunsLost,
    PublishRefused,
    Stale,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Published,
    NoChange,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub until: Timestamp,
    pub cause: String,
}

/// The commit that a job starts from, and the branch that its result is meant for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    pub branch: String,
    pub commit: Sha,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    Automatic,
    ByAPerson,
}
