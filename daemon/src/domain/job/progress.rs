//! How far a job has come.
//!
//! The groups in `Progress` are for the reader. The stored form is one flat JSON object, and SQL
//! reads some of its fields by name.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    base::Base,
    held_write::HeldWrite,
    question::Asking,
    recheck::Recheck,
    request::RequestComment,
    state::{Outcome, Reason, State},
    verification::Verification,
};
use crate::domain::{
    ids::{Digest, Sha, Step},
    plan::inspection::Alarm,
    review::{finding::Verdict, opinion::OpinionVerdict},
    text::untrusted::Untrusted,
};

/// The part of a job that changes. Only `transition` changes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub state: State,
    /// Why the job needs attention. It is set in that state only.
    pub reason: Option<Reason>,
    /// How the job ended. It is set when the job is done.
    pub outcome: Option<Outcome>,
    /// A sentence about the state, for people to read. No decision depends on it.
    pub detail: Option<String>,
    pub wait: Option<Wait>,
    pub base: Base,
    /// The number of the latest run, or 0 before the first run.
    pub run: u32,
    #[serde(flatten)]
    pub counts: Counts,
    #[serde(flatten)]
    pub latest_run: LatestRun,
    #[serde(flatten)]
    pub next_run: NextRun,
    #[serde(flatten)]
    pub gateway: GatewayUse,
    #[serde(flatten)]
    pub gate: Gate,
}

/// How often things have happened to a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// The runs that failed through the worker's fault.
    pub attempts_spent: u32,
    /// The runs that had started when the infrastructure failed.
    pub runs_lost: u32,
    /// The infrastructure failures in a row. Each one doubles the wait.
    pub setbacks: u32,
    /// Retention has cleared the files of the runs up to this number.
    #[serde(default)]
    pub expired_runs: u32,
}

/// What is known about the latest run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LatestRun {
    /// The latest step to begin in the current state, unless that step is the agent.
    pub step: Option<Step>,
    /// The commit that a review's diff starts from. It is fixed when the run starts.
    pub merge_base: Option<Sha>,
    /// The digest of each control file, by name.
    #[serde(default)]
    pub controls: BTreeMap<String, Digest>,
    /// Each attachment of the request that the worker did not get, with the reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments_left_out: Vec<String>,
    /// How the worker's process failed, if it did. It is set only while the run is inspected.
    pub worker_failure: Option<String>,
    /// What was wrong with the model's provider or the host's proxy when the worker ended.
    pub outage: Option<String>,
    /// What the worker says that it did.
    pub summary: Option<Untrusted>,
    /// The verdict of a review that succeeded.
    pub verdict: Option<Verdict>,
    /// The latest result of the checks. It is an earlier run's until this run has its own.
    pub verification: Option<Verification>,
    /// The second opinion on the run's change. Its findings are stored with the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second_opinion: Option<OpinionVerdict>,
    /// The run merged the base with no conflict, and so started no agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_no_agent: bool,
}

/// What the next run starts from, and what its prompt says about earlier runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NextRun {
    /// The operator asked for a retry, which starts from the branch as it is by then.
    pub renew_base: bool,
    /// What the operator added when retrying.
    pub note: Option<String>,
    /// What the worker asked. It is set once somebody has answered.
    pub question: Option<Untrusted>,
    /// What people on the forge have answered to the job's questions, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<RequestComment>,
    /// Why the last attempt failed.
    pub last_failure: Option<Untrusted>,
    /// The plan that has the latest changes of any run.
    pub work: Option<Digest>,
    /// The plan in `work` touched no boundary, so a run may continue from it.
    #[serde(default)]
    pub may_continue: bool,
    /// The plan whose changes the run finds in its workspace.
    pub starts_from: Option<Digest>,
    /// The first of the files in which those changes conflict with the base.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Untrusted>,
    /// The base branch as the job merges it into its pull request. It is the commit's second
    /// parent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merges: Option<Base>,
}

/// What the job's workers asked of the gateway, and what operators answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GatewayUse {
    /// The destinations that the proxy denied, newest first. The list outlasts a retry.
    #[serde(default)]
    pub denied: Vec<String>,
    /// The denied destinations that an operator has since allowed. The list outlasts a retry.
    #[serde(default)]
    pub allowed: Vec<String>,
    /// The writes on credential routes that wait for an operator.
    #[serde(default)]
    pub held: Vec<HeldWrite>,
    /// An operator approved such a write, so only an operator starts another run.
    #[serde(default)]
    pub wrote_outside: bool,
}

/// The job's plan, and how far it is from being published.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub plan: Option<Digest>,
    /// What inspection found in the plan. An approval must override all of the alarms.
    #[serde(default)]
    pub alarms: Vec<Alarm>,
    /// The workspace was removed before the current reason came up, so there is no quarantine.
    #[serde(default, rename = "cleared")]
    pub workspace_removed: bool,
    /// How the plan's commit conflicts with its branch, as the branch is now.
    pub conflict: Option<String>,
    /// What has happened since the plan was made that `replan` would mend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outdated: Option<String>,
    /// The change of an operator's that is being checked. It is set only while the job is
    /// inspected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recheck: Option<Recheck>,
    pub approval: Option<Approval>,
    /// Why the operator let a reviewer's mutations pass. The published comment states it.
    pub override_reason: Option<String>,
    /// The number of writes to the forge that were made, or may have been made.
    pub writes: u32,
    /// What the forge refused and the plan went on without, each with the forge's words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    /// The plan is that of a revision which changes nothing, and only answers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_answers: bool,
    #[serde(default, skip_serializing_if = "Asking::is_untouched")]
    pub asking: Asking,
}

/// A time before which the job does not go on, and the reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub until: Timestamp,
    pub cause: String,
}

/// Who approved a plan.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    /// The config did, through `auto_approve`.
    Automatic,
    ByAPerson,
}

impl Progress {
    /// Returns the progress of a new job.
    pub fn queued(base: Base) -> Self {
        Self {
            state: State::Queued,
            reason: None,
            outcome: None,
            detail: None,
            wait: None,
            base,
            run: 0,
            counts: Counts::default(),
            latest_run: LatestRun::default(),
            next_run: NextRun::default(),
            gateway: GatewayUse::default(),
            gate: Gate::default(),
        }
    }

    /// Returns true if the job has ended, and no decision could publish it any more.
    pub fn is_settled(&self) -> bool {
        // A job that was killed while it published can be approved again.
        let can_be_approved_again = self.state == State::Killed && self.gate.plan.is_some();
        !self.state.is_open() && !can_be_approved_again
    }

    /// Returns the plan that holds the latest changes, if the job has stopped with no plan to
    /// approve.
    pub fn unfinished_work(&self) -> Option<&Digest> {
        let has_stopped = matches!(
            self.state,
            State::Failed | State::Killed | State::NeedsAttention
        );
        let work = self.next_run.work.as_ref();
        work.filter(|_| has_stopped && self.gate.plan.is_none())
    }

    /// Returns what an operator reads and changes: the job's plan, or else its unfinished work.
    pub fn plan_or_work(&self) -> Option<&Digest> {
        let is_being_proposed = self.gate.recheck.is_some();
        let work = self.next_run.work.as_ref().filter(|_| is_being_proposed);
        self.gate.plan.as_ref().or(self.unfinished_work()).or(work)
    }

    /// Returns the code that the job's commit is tested against, and reviewed against.
    ///
    /// For a merge this is the base branch, so the checks judge all of the pull request again.
    pub fn base_of_the_checks(&self) -> &Base {
        self.next_run.merges.as_ref().unwrap_or(&self.base)
    }

    /// Returns the worker's question, if that is why the job waits.
    pub fn question(&self) -> Option<&Untrusted> {
        let summary = self.latest_run.summary.as_ref();
        summary.filter(|_| self.reason == Some(Reason::Question))
    }

    /// Returns true if the latest run's workspace is kept for the operator to look at.
    pub fn is_quarantined(&self) -> bool {
        !self.gate.workspace_removed && self.reason.is_some_and(Reason::keeps_the_workspace)
    }
}
