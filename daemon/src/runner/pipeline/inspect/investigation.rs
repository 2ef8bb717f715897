//! Inspects an investigation. The worker's analysis becomes a comment.

use super::propose::{Proposal, create_draft, destination_of_report, mask_secrets, propose};
use crate::{
    domain::{
        job::Job,
        plan::{Changes, Plan, inspection::Alarm, proposal::Analysis, worker_result::WorkerResult},
    },
    runner::pipeline::{context::RunContext, remarks, stage_error::StageResult},
};

/// Makes the investigation's plan. `violation` is the alarm of the mutation check, if it gave one.
pub async fn inspect_investigation(
    run: &RunContext<'_>,
    result: WorkerResult,
    violation: Option<Alarm>,
) -> StageResult<Job> {
    let RunContext {
        repo, job, spec, ..
    } = run;
    let mut plan = match job.origin.number() {
        Some(number) if repo.publishes(spec) => {
            let installation = &run.shared.store.installation;
            Plan::for_investigation(
                job,
                number,
                Analysis::OfTheWorker(&result.summary),
                violation.is_some(),
                installation,
            )
        }
        _ => Plan::for_the_operator(job, job.progress.base.commit.clone()),
    };

    let secret = mask_secrets(run, &mut plan, result.secret);
    let is_auto_approved = repo.config.auto_approval.covers(job, spec, None);
    let proposal = Proposal {
        destination: destination_of_report(&plan, violation, secret, is_auto_approved),
        plan,
        draft: create_draft(run).await?,
        changes: Changes {
            remarks: remarks::read(run).await,
            ..Changes::default()
        },
        summary: result.summary,
    };
    propose(run, proposal).await
}
