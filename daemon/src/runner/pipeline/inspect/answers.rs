//! What a reviser has said in review threads, with or without a change.

use super::propose::{Proposal, create_draft, destination_of_report, mask_secrets, propose};
use crate::{
    domain::{
        job::{Event, Job, Kind},
        plan::{Action, Changes, Plan, proposal, worker_result::WorkerResult},
    },
    runner::pipeline::{
        context::RunContext,
        stage_error::{StageError, StageResult},
    },
    store,
};

/// Returns the writes that post the worker's replies.
pub async fn replies(run: &RunContext<'_>, result: &WorkerResult) -> store::Result<Vec<Action>> {
    let RunContext { repo, job, .. } = run;
    let store = &run.shared.store;
    if result.replies.is_empty() {
        return Ok(Vec::new());
    }

    Ok(proposal::replies(
        job,
        &store.request(job.id).await?.threads,
        &result.replies,
        &repo.config.workflow.conventions.closing(job),
        &store.installation,
    ))
}

/// Ends a run that changed nothing. If it replied anywhere, its words become a plan.
pub async fn end_without_a_change(
    run: &RunContext<'_>,
    result: WorkerResult,
    remarks: Vec<String>,
) -> StageResult<Job> {
    let RunContext {
        repo, job, spec, ..
    } = run;
    let replies = replies(run, &result).await?;
    let summary = result.summary;
    let mut said = result.replies.into_iter();
    let in_the_conversation =
        said.find(|reply| reply.thread == 0 && job.origin.kind == Kind::Revise);
    if (replies.is_empty() && in_the_conversation.is_none()) || !repo.publishes(spec) {
        return Err(StageError::ends(Event::NothingChanged { summary, remarks }));
    }

    let closing = repo.config.workflow.conventions.closing(job);
    let installation = &run.shared.store.installation;
    let comment = in_the_conversation.as_ref().map_or(&summary, |it| &it.body);
    let mut plan = Plan::for_answers(job, comment, replies, &closing, installation);

    let secret = mask_secrets(run, &mut plan, result.secret);
    let is_auto_approved = repo.config.auto_approval.covers_words(job, spec);
    let proposal = Proposal {
        destination: destination_of_report(&plan, None, secret, is_auto_approved),
        plan,
        draft: create_draft(run).await?,
        changes: Changes {
            remarks,
            ..Changes::default()
        },
        summary,
    };
    propose(run, proposal).await
}
