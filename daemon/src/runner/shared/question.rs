//! Makes the plan that posts the question which a job waits with.

use super::state::Shared;
use crate::domain::{job::Job, plan::Plan};

/// A question as it would be posted.
pub struct PlannedQuestion {
    pub plan: Plan,
    /// The question had a secret, which is masked. So only a person can approve the plan.
    pub had_a_secret: bool,
}

/// Returns the job's question, if it has one that today's config lets Cordon post.
pub fn plan_of_question(shared: &Shared, job: &Job) -> Option<PlannedQuestion> {
    job.progress.question()?;
    let repo = shared.config.repo(&job.origin.repo)?;
    if !repo.config.tier.publishes() {
        return None;
    }

    let closing = repo.config.workflow.conventions.closing(job);
    let mut plan = Plan::for_question(job, &closing, &shared.store.installation)?;
    let made_a_secret = plan.mask(&shared.config.scanner()).is_some();
    Some(PlannedQuestion {
        plan,
        had_a_secret: made_a_secret || job.progress.gate.asking.had_a_secret,
    })
}
