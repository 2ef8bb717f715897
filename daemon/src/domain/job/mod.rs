//! A job, and how far it has come.

pub mod gate;
pub mod held_write;
pub mod notice;
pub mod request;
pub mod token;
pub mod transition;
pub mod turns;
pub mod verification;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::{
    facts::{Pull, name_of},
    ids::{Digest, JobId, RunId, Sha, Step},
    job::{held_write::HeldWrite, verification::Verification},
    plan::inspection::Alarm,
    review::Verdict,
    text::untrusted::Untrusted,
};

/// How many denied destinations a job shows. The evidence has them all.
pub const MAX_DENIED: usize = 20;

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
        RunId {
            job: self.id,
            number: self.progress.run,
        }
    }

    /// When it may go on, if that is still to come. A wait that began in the future is over: the clock was set back.
    pub fn waits_until(&self, now: Timestamp) -> Option<Timestamp> {
        self.progress
            .wait
            .as_ref()
            .map(|wait| wait.until)
            .filter(|until| *until > now && self.updated_at <= now)
    }

    /// Of the latest run.
    pub fn verification(&self) -> Option<&Verification> {
        self.progress
            .verification
            .as_ref()
            .filter(|verification| verification.step.run == self.run())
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
    /// For a job that a label asked for.
    pub issue: Option<IssueOrigin>,
    /// For a review or a revision of a pull request.
    pub pull: Option<PullOrigin>,
    /// For a submitted review: the commit that its range starts at.
    pub range_base: Option<Sha>,
    /// Those without write access who wrote part of the request.
    pub strangers: Vec<String>,
    /// What the forge could not tell us about the request.
    pub unknowns: Vec<String>,
    /// The keys of the comments, reviews and checks that asked for it.
    #[serde(default)]
    pub commands: Vec<String>,
    /// People on the forge are told how it fares.
    #[serde(default)]
    pub notices: bool,
}

impl Origin {
    pub fn new(
        repo: &str,
        repo_identity: &str,
        kind: Kind,
        title: Untrusted,
        requested_by: &str,
    ) -> Self {
        Self {
            repo: repo.into(),
            repo_identity: repo_identity.into(),
            kind,
            title,
            requested_by: requested_by.into(),
            issue: None,
            pull: None,
            range_base: None,
            strangers: Vec::new(),
            unknowns: Vec::new(),
            commands: Vec::new(),
            notices: false,
        }
    }

    pub fn number(&self) -> Option<u64> {
        self.issue
            .as_ref()
            .map(|issue| issue.number)
            .or(self.pull.as_ref().map(|pull| pull.number))
    }

    pub fn url(&self) -> Option<&str> {
        self.issue
            .as_ref()
            .map(|issue| &issue.url)
            .or(self.pull.as_ref().map(|pull| &pull.url))?
            .as_deref()
    }

    pub fn is_fork(&self) -> bool {
        self.pull.as_ref().is_some_and(|pull| pull.fork)
    }

    /// Nobody knows who can push to a fork, so its code is a stranger's whoever opened the pull request.
    pub fn involves_strangers(&self) -> bool {
        !self.strangers.is_empty() || self.is_fork()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PullOrigin {
    pub number: u64,
    pub author: String,
    pub fork: bool,
    pub url: Option<String>,
}

impl PullOrigin {
    pub fn of(pull: &Pull) -> Self {
        Self {
            number: pull.issue.number,
            author: name_of(&pull.issue.author).into(),
            fork: pull.fork,
            url: pull.issue.url.clone(),
        }
    }

    /// Jobs of one lane run one after another. So results arrive in order, and a fork's author holds one slot at most.
    pub fn lane(&self, repo: &str) -> String {
        if self.fork {
            format!("fork:{}", self.author)
        } else {
            format!("pull:{repo}#{}", self.number)
        }
        .to_lowercase()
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

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Fix,
    Review,
    Investigate,
    Revise,
}

impl Kind {
    /// A job of any other kind must leave every tracked file as it was.
    pub fn changes_code(self) -> bool {
        matches!(self, Self::Fix | Self::Revise)
    }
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
    /// What was wrong with the model's provider when the latest run ended.
    pub outage: Option<String>,
    /// What the worker says that it did.
    pub summary: Option<Untrusted>,
    /// For a review, fixed when its run starts.
    pub merge_base: Option<Sha>,
    /// The digests of the run's control files, by name.
    #[serde(default)]
    pub controls: BTreeMap<String, Digest>,
    /// Destinations that the proxy has denied, and those that an operator has since allowed. Both outlast a retry.
    #[serde(default)]
    pub denied: Vec<String>,
    #[serde(default)]
    pub allowed: Vec<String>,
    /// Only a run that succeeded has one.
    pub verdict: Option<Verdict>,
    /// Why the operator let a reviewer's mutations pass. It is stated in the comment.
    pub override_reason: Option<String>,
    pub plan: Option<Digest>,
    pub approval: Option<Approval>,
    /// Writes to the forge that were made, or may have been.
    pub writes: u32,
    /// What inspection has found in the plan. The job goes on only by an override of all of it.
    #[serde(default)]
    pub alarms: Vec<Alarm>,
    /// The workspace was let go before the latest reason came up.
    #[serde(default)]
    pub cleared: bool,
    #[serde(default)]
    pub held: Vec<HeldWrite>,
    /// An operator let a write on a credential route through, so only an operator starts another run.
    #[serde(default)]
    pub wrote_outside: bool,
    /// The latest step to begin in this state, unless that is the agent.
    pub step: Option<Step>,
    /// The latest, which may be an earlier run's.
    pub verification: Option<Verification>,
    /// The plan that has the latest changes of any run.
    pub work: Option<Digest>,
    /// That plan touched no boundary, so a run may go on from it.
    #[serde(default)]
    pub may_continue: bool,
    /// The plan whose changes a run finds in its workspace.
    pub starts_from: Option<Digest>,
    /// What the worker asked, once an operator has answered.
    pub question: Option<Untrusted>,
    /// What the plan's commit has in conflict with its branch, as that is now.
    pub conflict: Option<String>,
    /// Retention has cleared the files of the runs up to this one.
    #[serde(default)]
    pub expired_runs: u32,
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
            outage: None,
            summary: None,
            merge_base: None,
            controls: BTreeMap::new(),
            denied: Vec::new(),
            allowed: Vec::new(),
            verdict: None,
            override_reason: None,
            plan: None,
            approval: None,
            writes: 0,
            alarms: Vec::new(),
            cleared: false,
            held: Vec::new(),
            wrote_outside: false,
            step: None,
            verification: None,
            work: None,
            may_continue: false,
            starts_from: None,
            question: None,
            conflict: None,
            expired_runs: 0,
        }
    }

    /// Whether no decision is awaited. One that was killed while publishing can still be approved again.
    pub fn is_settled(&self) -> bool {
        !(self.state.is_open() || self.state == State::Killed && self.plan.is_some())
    }

    /// Whether the latest run's workspace is kept for the operator to look at.
    pub fn is_quarantined(&self) -> bool {
        use Reason::*;
        !self.cleared
            && matches!(
                self.reason,
                Some(
                    OversizedChange
                        | MutationViolation
                        | BudgetExceeded
                        | SecretFound
                        | ProtectedPath
                        | UnsafeLink
                        | NewSubmodule
                )
            )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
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
    pub const MOVING: [Self; 4] = [
        Self::Preparing,
        Self::Running,
        Self::Inspecting,
        Self::Publishing,
    ];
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
    MutationViolation,
    BudgetExceeded,
    Question,
    OversizedChange,
    StrangerOnHost,
    UnusableCommit,
    RunsLost,
    PublishRefused,
    Stale,
    SecretFound,
    ProtectedPath,
    UnsafeLink,
    NewSubmodule,
    TierLowered,
    WroteOutside,
    VerifyFailed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Published,
    NoChange,
    /// The result is for the operator only.
    Delivered,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub until: Timestamp,
    pub cause: String,
}

/// The commit that a job checks out, and the branch that the change is meant for.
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
