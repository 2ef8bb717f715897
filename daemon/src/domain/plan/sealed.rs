//! Ties a plan to its digest, and the digest to an approval.

use super::record::{Plan, to_json};
use crate::domain::{
    ids::Digest,
    job::{progress::Approval, record::Job, state::State},
};

/// A plan as it is stored: the bytes that its digest was taken of.
#[derive(Clone, Debug)]
pub struct SealedPlan {
    pub digest: Digest,
    pub json: String,
}

/// A plan that a job has an approval for. The publisher writes from nothing else.
pub struct ApprovedPlan {
    digest: Digest,
    plan: Plan,
    approval: Approval,
}

impl Plan {
    /// Fixes the plan's bytes, and takes their digest.
    pub fn seal(&self) -> SealedPlan {
        let json = to_json(self);
        let digest = Digest::of(&json);
        SealedPlan { digest, json }
    }
}

impl SealedPlan {
    /// Returns the plan, or `None` if the bytes are not those that the digest names.
    pub fn open(&self) -> Option<Plan> {
        if Digest::of(&self.json) != self.digest {
            return None;
        }
        serde_json::from_str(&self.json).ok()
    }
}

impl ApprovedPlan {
    /// Returns the plan if it is intact, and `job` is publishing it under an approval.
    pub fn check(job: &Job, sealed: &SealedPlan) -> Option<Self> {
        let gate = &job.progress.gate;
        let is_publishing = job.progress.state == State::Publishing;
        let is_the_jobs_plan = gate.plan.as_ref() == Some(&sealed.digest);
        if !is_publishing || !is_the_jobs_plan {
            return None;
        }

        Some(Self {
            approval: gate.approval?,
            digest: sealed.digest.clone(),
            plan: sealed.open()?,
        })
    }

    /// Returns the digest that the approval names.
    pub fn digest(&self) -> &Digest {
        &self.digest
    }

    /// Returns the plan, with its slots still open.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Returns who gave the approval: a person, or the config.
    pub fn approval(&self) -> Approval {
        self.approval
    }
}
