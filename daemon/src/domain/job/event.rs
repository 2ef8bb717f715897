//! What can happen to a job.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    base::Base, held_write::HeldWrite, recheck::MovedChange, request::RequestComment,
    state::Reason, verification::Verification,
};
use crate::domain::{
    ids::{Digest, Sha, Step},
    plan::inspection::Alarm,
    review::{finding::Verdict, opinion::OpinionVerdict},
    text::untrusted::Untrusted,
};

/// Something that happened to a job. The audit log holds each event with these names.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// The job got a slot, and a new run begins.
    Scheduled,
    /// The run starts from this commit, which is the branch as it is now.
    BaseRenewed { base: Base },
    /// The request was read from the forge again, and now has this digest.
    RequestRenewed {
        request: Digest,
        /// The people without write access who wrote part of it.
        strangers: Vec<String>,
    },
    /// The base branch merges into the pull request with no conflict, so no agent runs.
    MergedCleanly { merges: Base },
    /// The base branch conflicts with the pull request, and the agent must resolve that.
    MergeConflicted {
        merges: Base,
        /// The plan that has the merge, with its conflicts marked.
        work: Digest,
        conflicts: Vec<Untrusted>,
    },
    /// A step other than the agent begins.
    StepBegun { step: Step },
    /// The workspace is ready, and the agent is released.
    Started {
        controls: BTreeMap<String, Digest>,
        merge_base: Option<Sha>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        attachments_left_out: Vec<String>,
    },
    /// Every process of the worker is dead.
    Exited {
        /// How the worker failed, unless it exited with status 0 and reported no error.
        failure: Option<String>,
        /// What was wrong with the model's provider or the host's proxy, if anything was.
        outage: Option<String>,
    },
    /// The checks have run.
    Verified { verification: Verification },
    /// A reviewer was asked about the run's change.
    SecondOpinionEnded { verdict: OpinionVerdict },
    /// The run earned no plan to approve, but its changes are stored for a retry.
    WorkKept {
        plan: Digest,
        clean: bool,
        /// The run was cut short through no fault of the worker's, so the next one goes on from it.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        continues: bool,
    },
    /// The run earned a plan.
    Planned {
        plan: Digest,
        summary: Untrusted,
        verdict: Option<Verdict>,
        #[serde(rename = "route")]
        destination: PlanDestination,
        /// For a plan that changes code: true if the change touched no boundary.
        #[serde(skip_serializing_if = "Option::is_none")]
        clean: Option<bool>,
    },
    /// A revision changed nothing, and earned a plan that only answers its reviewers.
    AnswersPlanned {
        plan: Digest,
        summary: Untrusted,
        #[serde(rename = "route")]
        destination: PlanDestination,
    },
    /// The worker succeeded and changed nothing, or there was nothing to review.
    NothingChanged {
        summary: Untrusted,
        remarks: Vec<String>,
    },

    /// The run failed through the worker's fault, which spends an attempt.
    WorkerFailed {
        cause: String,
        summary: Option<Untrusted>,
        /// How many attempts the job has in all.
        attempts: u32,
        /// The wait after the first failure. It doubles with each further failure.
        backoff: Duration,
    },
    /// Something outside the worker failed. No attempt is spent.
    InfrastructureFailed {
        cause: String,
        not_before: Option<Timestamp>,
    },
    /// The infrastructure failed after the worker had finished. Its work is inspected again later.
    ///
    /// Before the agent has started, this says that the backend could not start a step.
    Delayed {
        cause: String,
        not_before: Option<Timestamp>,
    },
    /// The run was cut short and cannot be adopted, for example because the daemon stopped.
    Interrupted,
    /// The model's provider turns every call away, since the credit is out or the key is bad.
    ///
    /// The job is queued again at no cost. The queue holds it until the cause is gone.
    Suspended { cause: String },
    /// The job needs an operator's attention.
    Flagged {
        reason: Reason,
        detail: String,
        summary: Option<Untrusted>,
    },

    /// The worker's question had a secret, which was masked.
    QuestionMasked,
    /// The question of run `asked_in` may be posted, as the plan that has this digest.
    QuestionApproved { plan: Digest, asked_in: u32 },
    /// The forge would not take the question. An operator may have it posted again.
    QuestionRefused { why: String },
    /// The answers that people without write access have given are now these.
    AnswersOffered {
        by: Vec<String>,
        #[serde(skip)]
        answers: Vec<RequestComment>,
    },
    /// The question has an answer from the forge. The job goes on from its work so far, if it can.
    Answered {
        by: Vec<String>,
        /// Those of them who have no write access.
        strangers: Vec<String>,
        note: Option<String>,
        #[serde(skip)]
        answers: Vec<RequestComment>,
    },

    /// The proxy denied the worker a destination.
    Denied { destination: String },
    /// An operator allowed a destination that was denied.
    Allowed { destination: String },
    /// A write on a credential route waits for an operator.
    WriteHeld { request: HeldWrite },
    /// A held write got its answer. `approved` is also false if nobody answered in time.
    WriteAnswered { id: String, approved: bool },
    /// A held write was approved, but it was not sent, since the worker no longer waited for it.
    WriteLapsed { id: String },

    /// The branch that a waiting plan is for has moved.
    BaseMoved {
        conflict: Option<String>,
        /// Why the plan should be made again, if it should.
        #[serde(skip_serializing_if = "Option::is_none")]
        outdated: Option<String>,
    },
    /// An operator changed the text of a plan, which made a new plan.
    Edited {
        from: Digest,
        plan: Digest,
        #[serde(flatten)]
        edited: Edited,
    },
    /// An operator had the plan made again, under today's config.
    Replanned {
        from: Digest,
        plan: Digest,
        /// The branch that the new plan is for, if the old plan was for another.
        #[serde(skip_serializing_if = "Option::is_none")]
        base_branch: Option<String>,
    },
    /// An operator moved, amended or proposed the change, so its checks must run.
    RecheckBegun { from: Digest, change: MovedChange },
    /// That change takes the place of the plan that it was made `from`.
    Rebased {
        from: Digest,
        change: MovedChange,
        /// The result of the checks on the new base, if they ran.
        verification: Option<Verification>,
    },
    /// The change conflicts with `base`, and an operator wants the agent to resolve that.
    ResolutionAsked {
        from: Digest,
        /// The plan that has the change on that base, with its conflicts marked.
        work: Digest,
        base: Base,
        conflicts: Vec<Untrusted>,
    },
    /// An operator approved the plan.
    Approved {
        plan: Digest,
        override_reason: Option<String>,
    },
    /// The config approved the plan, but today's config no longer would.
    ApprovalLapsed {
        /// The plan that takes its place, if the old one says that a rule approved it.
        #[serde(skip_serializing_if = "Option::is_none")]
        plan: Option<Digest>,
    },
    /// The config has become stricter since the plan was made. These are all its alarms now.
    Alarmed {
        alarms: Vec<Alarm>,
        /// As in `ApprovalLapsed`.
        #[serde(skip_serializing_if = "Option::is_none")]
        plan: Option<Digest>,
    },

    /// A write to the forge is about to be made. `action` is its index in the plan.
    WriteBegun { action: usize },
    /// The forge has the write.
    WriteLanded { action: usize, made: String },
    /// The forge refused the write, or a part of it, and the plan goes on without that.
    WriteSkipped { action: usize, what: String },
    /// The forge was asked, and does not have the write.
    WriteAbsent { action: usize },
    /// Every write of the plan was made or skipped.
    Published,
    /// A plan with no writes was approved.
    Delivered,

    /// The job is queued again.
    Retried {
        note: Option<String>,
        /// The run starts from the latest changes, and not from today's base.
        continues: bool,
    },
    /// An operator threw the job away.
    Discarded,
    /// An operator stopped the job.
    Killed,
    /// The request no longer stands.
    Withdrawn { why: String },
    /// A newer job takes this job's place.
    Superseded { why: String },
    /// Retention has cleared the job's logs and plans.
    Expired,
}

/// What an operator's edit changed.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Edited {
    /// Each change in a few words, such as "the title" or "dropped finding 2".
    pub what: Vec<String>,
    /// The new summary of a review, or the new analysis of an investigation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Untrusted>,
    /// The verdict of a review after the edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
}

/// Where a new plan goes.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanDestination {
    /// The plan waits for an operator.
    Gate,
    /// `auto_approve` covers the plan.
    Publish,
    /// The plan has no writes, so it is only for the operator to read.
    Deliver,
    /// The plan raised at least one alarm. The most serious alarm is first.
    Quarantine { alarms: Vec<Alarm> },
    /// The plan failed a check or its second opinion. The job spends an attempt, and runs again.
    Again {
        cause: String,
        attempts: u32,
        backoff: Duration,
        /// The next attempt starts from this plan's changes.
        continues: bool,
    },
}

impl Event {
    /// Returns the people without write access whose words the event gives to the worker.
    pub fn strangers(&self) -> &[String] {
        match self {
            Self::RequestRenewed { strangers, .. } | Self::Answered { strangers, .. } => strangers,
            _ => &[],
        }
    }

    /// Returns the event that makes a job need attention, and keeps the summary that it has.
    pub fn flag(reason: Reason, detail: impl Into<String>) -> Self {
        Self::Flagged {
            reason,
            detail: detail.into(),
            summary: None,
        }
    }
}
