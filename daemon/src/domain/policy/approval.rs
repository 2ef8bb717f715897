//! Which plans the config approves, with no person.

use crate::domain::{
    job::{kind::Kind, record::Job},
    proof::record::ProofVerdict,
    review::{finding::Verdict, opinion::OpinionVerdict},
    sandbox::{confinement::Confinement, spec::StepSpec},
};

/// What a repository's config lets pass with no operator.
#[derive(Clone, Debug, Default)]
pub struct AutoApproval {
    /// The config's `auto_approve`.
    pub kinds: Vec<Kind>,
    /// A change passes only if it is proven.
    pub require_proof: bool,
    /// Each change gets a second opinion, and passes only if the reviewer lets it.
    pub second_opinion: bool,
}

impl AutoApproval {
    /// Returns true if the job's plan may be published without an operator's approval.
    ///
    /// `ran_in` is the sandbox that the plan came from, whatever the config says by now.
    pub fn covers(&self, job: &Job, ran_in: &StepSpec, verdict: Option<Verdict>) -> bool {
        if job.progress.gate.only_answers {
            return self.covers_words(job, ran_in);
        }

        let origin = &job.origin;
        // A fork's code can steer its reviewer, so only a person gives it a passing status.
        let passes_a_fork = origin.is_fork() && verdict == Some(Verdict::Pass);

        self.kinds.contains(&origin.kind)
            && !could_leak_to_a_stranger(job, ran_in)
            && !passes_a_fork
            && self.is_proof_enough(job)
            && self.is_opinion_enough(job)
    }

    /// Returns true if words of the worker's that come with no change may be posted in that way.
    ///
    /// Those are a question, and the answers of a revision that changed nothing.
    pub fn covers_words(&self, job: &Job, ran_in: &StepSpec) -> bool {
        self.kinds.contains(&job.origin.kind) && !could_leak_to_a_stranger(job, ran_in)
    }

    fn is_opinion_enough(&self, job: &Job) -> bool {
        match job.progress.latest_run.second_opinion {
            Some(OpinionVerdict::Pass) => true,
            Some(OpinionVerdict::Fail | OpinionVerdict::InDoubt | OpinionVerdict::NotGiven) => {
                false
            }
            None if job.progress.latest_run.had_no_agent => true,
            None => !self.second_opinion || !job.origin.kind.changes_code(),
        }
    }

    fn is_proof_enough(&self, job: &Job) -> bool {
        let proof = job.verification().and_then(|checks| checks.proof.as_ref());
        match proof.map(|proof| proof.verdict) {
            Some(ProofVerdict::Proven) => true,
            Some(ProofVerdict::Weakened) => false,
            Some(ProofVerdict::Unproven | ProofVerdict::Untested) | None => {
                !self.require_proof || !job.origin.kind.changes_code()
            }
        }
    }
}

fn could_leak_to_a_stranger(job: &Job, ran_in: &StepSpec) -> bool {
    let saw_nothing_private = ran_in.confinements().all(is_public) && !ran_in.submodules;
    job.origin.involves_strangers() && !saw_nothing_private
}

fn is_public(confinement: &Confinement) -> bool {
    match confinement {
        Confinement::Isolated(sandbox) => sandbox.reach.is_public(),
        Confinement::Host => false,
    }
}
