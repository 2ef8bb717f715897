//! The states of a job, and the words that say more about two of them.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// The job waits for a slot.
    Queued,
    /// The workspace is being made, and `setup` runs.
    Preparing,
    /// The agent runs.
    Running,
    /// The daemon reads what the agent left, and runs the checks.
    Inspecting,
    /// A plan waits for an operator.
    AwaitingApproval,
    /// The job cannot go on without an operator. Its `Reason` says why.
    NeedsAttention,
    /// The writes of an approved plan are being made.
    Publishing,
    /// The job has ended well. Its `Outcome` says how.
    Done,
    /// Every attempt failed.
    Failed,
    /// An operator stopped the job.
    Killed,
    /// An operator threw the job's result away.
    Discarded,
    /// A newer job has taken its place.
    Superseded,
    /// The request no longer stands on the forge.
    Withdrawn,
}

impl State {
    /// The states in which a job holds a slot.
    pub const IN_A_RUN: [Self; 3] = [Self::Preparing, Self::Running, Self::Inspecting];

    /// The states in which the daemon works on a job.
    pub const MOVING: [Self; 4] = [
        Self::Preparing,
        Self::Running,
        Self::Inspecting,
        Self::Publishing,
    ];

    /// The states in which a job waits for an operator's decision.
    pub const AT_THE_GATE: [Self; 2] = [Self::AwaitingApproval, Self::NeedsAttention];

    /// The states of a job that has not ended.
    pub const OPEN: [Self; 7] = [
        Self::Queued,
        Self::Preparing,
        Self::Running,
        Self::Inspecting,
        Self::AwaitingApproval,
        Self::NeedsAttention,
        Self::Publishing,
    ];

    /// Returns true if a job in this state holds a slot.
    pub fn is_in_a_run(self) -> bool {
        Self::IN_A_RUN.contains(&self)
    }

    /// Returns true if a job in this state has not ended.
    pub fn is_open(self) -> bool {
        Self::OPEN.contains(&self)
    }
}

/// Why a job needs attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// A worker that must only read changed a file.
    MutationViolation,
    /// The run spent its `max_tokens_per_run`.
    BudgetExceeded,
    /// The worker asks the operator something.
    Question,
    /// The change is larger than the config allows.
    OversizedChange,
    /// A stranger wrote part of the request, and the repository has no sandbox.
    StrangerOnHost,
    /// The commit cannot be fetched, compared or checked out.
    UnusableCommit,
    /// The infrastructure lost too many runs.
    RunsLost,
    /// The forge refused a write.
    PublishRefused,
    /// The repository has changed so that the plan no longer fits.
    Stale,
    /// The change or its text has a secret in it.
    SecretFound,
    /// The change touches a path that the config protects.
    ProtectedPath,
    /// The change adds a symbolic link that leads out of the tree.
    UnsafeLink,
    /// The change adds or moves a submodule.
    NewSubmodule,
    /// The repository's tier no longer allows publishing.
    TierLowered,
    /// The run failed after it wrote through a credential route.
    WroteOutside,
    /// The change fails `verify`, and no automatic attempt is left.
    VerifyFailed,
}

impl Reason {
    /// Returns true if this reason puts the run's workspace in quarantine.
    pub fn keeps_the_workspace(self) -> bool {
        match self {
            Self::OversizedChange
            | Self::MutationViolation
            | Self::BudgetExceeded
            | Self::SecretFound
            | Self::ProtectedPath
            | Self::UnsafeLink
            | Self::NewSubmodule => true,

            Self::Question
            | Self::StrangerOnHost
            | Self::UnusableCommit
            | Self::RunsLost
            | Self::PublishRefused
            | Self::Stale
            | Self::TierLowered
            | Self::WroteOutside
            | Self::VerifyFailed => false,
        }
    }
}

/// How a job that is done ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// Every write of the plan was made.
    Published,
    /// The worker changed nothing, or there was nothing to review.
    NoChange,
    /// The result is for the operator only.
    Delivered,
}
