//! The checks that come just before the first write. No override lifts them.

use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::OptionFuture;

use super::publisher::Publisher;
use crate::{
    domain::{
        ids::{Digest, Sha},
        job::{Approval, Event, Kind, Reason},
        plan::Plan,
    },
    forge::{self, Repository},
    runner::{
        pipeline::{
            context::RunContext,
            stage_error::{StageError, StageResult},
        },
        shared::{
            drift::advice_on_another_base,
            plan_files,
            withdrawal::{head_moved, withdrawal},
        },
    },
    store::Actor,
};

/// Older answers are not good enough for a write, so their questions are asked again.
const ANSWERS_LAST: Duration = Duration::from_secs(2);

/// What the forge's API says about a plan that is about to be published.
pub struct Answers {
    /// The event that ends the job, if its request no longer stands.
    withdrawal: forge::Result<Option<Event>>,
    /// The tip of the plan's base branch, if the API tells it.
    tip: Option<Sha>,
    asked_at: Instant,
}

impl Answers {
    /// Asks all the questions at the same time.
    pub async fn ask(run: &RunContext<'_>, repository: Repository, plan: &Plan) -> Self {
        let RunContext { repo, job, .. } = run;
        let asked_at = Instant::now();
        let needs_the_tip = job.origin.kind.changes_code();
        let tip = needs_the_tip.then(|| repo.forge.tip(&repository, &plan.base.branch));

        let (withdrawal, tip) =
            tokio::join!(withdrawal(repo, &repository, job), OptionFuture::from(tip));
        Self {
            withdrawal,
            tip: tip.flatten(),
            asked_at,
        }
    }
}

/// Returns an error unless today's policy allows the plan, its request stands, its branch is still
/// the base branch, and its parent is still in the history of that branch.
///
/// `just_asked` has the forge's answers, if it has been asked already.
pub async fn last_checks(
    run: &RunContext<'_>,
    publisher: &Publisher<'_>,
    just_asked: Option<Answers>,
) -> StageResult<()> {
    let RunContext { repo, job, .. } = run;
    let repository = &publisher.repository;
    let plan = publisher.approved.plan();
    check_approval(run, publisher).await?;
    if let Some(cause) = repository.read_only {
        return Err(StageError::needs_attention(Reason::PublishRefused, cause));
    }

    let changes_code = job.origin.kind.changes_code();
    if changes_code {
        check_rules(run, publisher).await?;
    }

    let is_fetched = |tip: &Sha| repo.mirror.was_last_fetched(tip);
    let answers = just_asked.filter(|answers| {
        let needs_a_fetch = changes_code && !answers.tip.as_ref().is_some_and(is_fetched);
        answers.asked_at.elapsed() < ANSWERS_LAST && !needs_a_fetch
    });
    let (tip, withdrawal) = match answers {
        Some(answers) => (answers.tip, answers.withdrawal?),
        None => {
            // A fetch can take long, so the request is asked about after it.
            let fetching = changes_code.then(|| repo.fetch(repository, &plan.base.branch));
            let tip = OptionFuture::from(fetching).await.transpose()?.flatten();
            (tip, withdrawal(repo, repository, job).await?)
        }
    };

    check_request(publisher, withdrawal)?;
    if !changes_code {
        return Ok(());
    }
    check_target(run, publisher)?;
    check_parent(run, publisher, tip).await
}

/// An approval by the config holds only while the config would still give it.
async fn check_approval(run: &RunContext<'_>, publisher: &Publisher<'_>) -> StageResult<()> {
    let rules = &run.repo.config.auto_approval;
    let verdict = run.job.progress.latest_run.verdict;
    let holds = match publisher.approved.approval() {
        Approval::ByAPerson => true,
        Approval::Automatic => rules.covers(&run.job, &run.spec, verdict),
    };
    if holds {
        return Ok(());
    }

    return_to_the_gate(run, publisher, |plan| Event::ApprovalLapsed { plan }).await
}

/// Ends the publishing with an `event` that leaves the decision to a person.
///
/// A plan that says that a rule approved it gets a twin that says otherwise, unless it has made a
/// write. The event is given the twin's digest.
async fn return_to_the_gate(
    run: &RunContext<'_>,
    publisher: &Publisher<'_>,
    event: impl FnOnce(Option<Digest>) -> Event,
) -> StageResult<()> {
    let mut plan = publisher.approved.plan().clone();
    if publisher.has_written() || !plan.state_approval(Approval::ByAPerson) {
        return Err(StageError::ends(event(None)));
    }
    let from = publisher.approved.digest();
    let objects = plan_files::open_objects(run.shared, &run.repo, Some(from))?;
    let plan = plan_files::seal_like(run.shared, &objects, from, plan).await?;

    let event = event(Some(plan.digest.clone()));
    run.shared
        .store
        .replace_plan(Actor::Daemon, run.job.id, from.clone(), plan, event)
        .await?;
    // The job is back at the gate, so there is nothing more to record.
    Err(StageError::Cancelled)
}

/// Today's rules must raise no alarm that the operator has not seen.
async fn check_rules(run: &RunContext<'_>, publisher: &Publisher<'_>) -> StageResult<()> {
    let changes = run
        .shared
        .store
        .changes_of(publisher.approved.digest().clone())
        .await?;
    let changes = changes.context("the plan is gone")?;

    let alarms = run.repo.config.rules.alarms(&changes.files);
    let overridden = &run.job.progress.gate.alarms;
    if alarms.iter().any(|alarm| !overridden.contains(alarm)) {
        return return_to_the_gate(run, publisher, |plan| Event::Alarmed { alarms, plan }).await;
    }
    Ok(())
}

fn check_request(publisher: &Publisher<'_>, withdrawal: Option<Event>) -> StageResult<()> {
    match withdrawal {
        // The branch is on the forge already, so an operator must decide what becomes of it.
        Some(Event::Withdrawn { why } | Event::Superseded { why }) if publisher.has_written() => {
            Err(StageError::needs_attention(Reason::Stale, why))
        }
        Some(event) => Err(StageError::ends(event)),
        None => Ok(()),
    }
}

/// A pull request must not go to a branch that is no longer the one that work is for.
fn check_target(run: &RunContext<'_>, publisher: &Publisher<'_>) -> StageResult<()> {
    if !run.job.origin.opens_a_pull_request() {
        return Ok(());
    }

    let today = publisher
        .repository
        .base_branch(&run.repo.config.workflow)?;
    if today != publisher.approved.plan().base.branch {
        let advice = advice_on_another_base(&run.job, today);
        return Err(StageError::needs_attention(Reason::Stale, advice));
    }
    Ok(())
}

async fn check_parent(
    run: &RunContext<'_>,
    publisher: &Publisher<'_>,
    tip: Option<Sha>,
) -> StageResult<()> {
    let base = &publisher.approved.plan().base;
    let is_a_fix = run.job.origin.kind == Kind::Fix;
    let next_step = if is_a_fix {
        format!("Run `cordon replan {}` to move the change", run.job.id)
    } else if publisher.has_written() {
        "Discard the job".into()
    } else {
        "Retry the job, to start from today's code".into()
    };
    let stale = |cause| StageError::needs_attention(Reason::Stale, format!("{cause}. {next_step}"));

    let Some(tip) = tip else {
        return Err(stale(format!("the branch {} is gone", base.branch)));
    };
    // A revision is pushed on top of its very parent.
    if !is_a_fix && !publisher.has_written() && tip != base.commit {
        return Err(StageError::ends(head_moved(&base.branch)));
    }
    if !run.repo.mirror.is_ancestor(&base.commit, &tip).await? {
        let cause = format!(
            "{:.10} is no longer in the history of {}",
            base.commit, base.branch
        );
        // A mirror that has lost commits gives the same answer.
        return Err(stale(cause).suspecting_the_mirror());
    }
    Ok(())
}
