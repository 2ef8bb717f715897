//! Publishes a job's plan, if the plan is still the approved one and may still be published.

use anyhow::Context;

use super::{
    last_checks::{Answers, last_checks},
    publisher::Publisher,
};
use crate::{
    domain::{
        job::{Event, Job, Reason},
        plan::ApprovedPlan,
    },
    runner::pipeline::{
        context::RunContext,
        stage_error::{StageError, StageResult},
    },
};

/// Makes the plan's writes, and returns the job in the state `done`.
///
/// However this ends, the tokens that were minted for the writes are revoked.
pub async fn publish(run: &RunContext<'_>) -> StageResult<Job> {
    let outcome = tokio::select! {
        biased;
        () = run.shared.stop.stopped() => Err(StageError::ends(Event::Killed)),
        outcome = try_to_publish(run) => outcome,
    };
    run.shared.revoker.revoke(&run.repo, run.job.id).await;
    run.apply(outcome?).await
}

/// Returns the event that ends the job well.
async fn try_to_publish(run: &RunContext<'_>) -> StageResult<Event> {
    let approved = approved_plan(run).await?;
    if approved.plan().actions.is_empty() {
        return Ok(Event::Delivered);
    }
    check_is_the_newest_review(run).await?;
    check_tier(run)?;

    // Looking for an earlier try's writes can take a while, and the answers would be old by then.
    let writes = run.shared.store.writes(approved.digest().clone()).await?;
    let (repository, answers) = if writes.is_empty() {
        let ask = |repository| Answers::ask(run, repository, approved.plan());
        let (repository, answers) = run.repo.identify_while(ask).await?;
        (repository, Some(answers))
    } else {
        (run.repo.identify().await?, None)
    };
    if repository.identity != approved.plan().repo_identity {
        let detail = format!("{} is now another repository", run.job.origin.repo);
        return Err(StageError::needs_attention(Reason::Stale, detail));
    }

    let mut publisher = Publisher::resume(run, repository, approved).await?;
    // Once people can read one post, the rest of the plan follows it, whatever has changed since.
    if !publisher.has_posted() {
        last_checks(run, &publisher, answers).await?;
    }
    publisher.write_the_rest().await?;
    Ok(Event::Published)
}

async fn approved_plan(run: &RunContext<'_>) -> StageResult<ApprovedPlan> {
    let digest = run
        .job
        .progress
        .gate
        .plan
        .clone()
        .context("the job has no plan")?;
    let sealed = run.shared.store.plan(digest).await?;

    let approved = sealed.and_then(|sealed| ApprovedPlan::check(&run.job, &sealed));
    approved.ok_or_else(|| {
        let detail = "the stored plan is not the one that was approved";
        StageError::needs_attention(Reason::Stale, detail)
    })
}

async fn check_is_the_newest_review(run: &RunContext<'_>) -> StageResult<()> {
    for other in run
        .shared
        .store
        .reviews_of_the_same_pull(&run.job, u32::MAX)
        .await?
    {
        if other.id > run.job.id && other.progress.gate.writes > 0 {
            let why = format!("job {} has published a newer review", other.id);
            return Err(StageError::ends(Event::Superseded { why }));
        }
    }
    Ok(())
}

fn check_tier(run: &RunContext<'_>) -> StageResult<()> {
    let tier = run.repo.config.tier;
    if tier.publishes() {
        return Ok(());
    }
    let detail = format!(
        "{} is now at tier {}, which publishes nothing. `cordon diff` prints the change",
        run.job.origin.repo, tier as u8
    );
    Err(StageError::needs_attention(Reason::TierLowered, detail))
}
