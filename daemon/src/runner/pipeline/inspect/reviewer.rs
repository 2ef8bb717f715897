//! Runs the reviewer of a second opinion, in a fresh sandbox and under the mutation check.

use anyhow::Context;

use super::{mutations::find_mutations, opinion_notes::OpinionNotes};
use crate::{
    config::Preset,
    domain::{
        ids::{Sha, Step},
        job::Kind,
        plan::worker_result::{Status, WorkerResult},
        policy::spend::Limit,
        review::{Review, opinion::Answer},
        sandbox::{Confinement, StepSpec},
        text::shorten::shorten,
    },
    git::Checkout,
    harness,
    os::files::{blocking, remove_any},
    runner::{
        pipeline::{
            checkout::{Standing, check_out_for_a_check, create_volume, remove_volume},
            context::RunContext,
            prepare::{SetupOutcome, brief_for_a_second_opinion, run_setup},
            stage_error::{StageError, StageResult},
            step::{
                Started, StepOutcome, agent_failure, get_ready, start_ahead, supervise_step, upload,
            },
        },
        shared::agent_spec::reviewer_spec,
    },
    sandbox::Ending,
};

const STEP: Step = Step::SecondOpinion;
/// How much is repeated of what a reviewer says in place of a review.
const MAX_EXCUSE: usize = 300;

/// Has a reviewer read `commit`. A reviewer that an earlier daemon started is adopted.
pub async fn ask_reviewer(
    run: &RunContext<'_>,
    commit: &Sha,
    notes: &mut OpinionNotes,
) -> StageResult<Answer> {
    // The run may have begun under a config that had no second opinions.
    if run.spec.confinement == Confinement::Host {
        return Ok(Answer::NotGiven("no reviewer runs on the host".into()));
    }

    if notes.controls.is_some() {
        let started = run.shared.store.step(run.job.run().step(STEP)).await?;
        let reviewer = context_of(run, started.spec, notes);
        let outcome = supervise_step(&reviewer, STEP, &reviewer.spec, true).await?;

        // With no daemon to read its output, the reviewer may have stood still for a while.
        let was_lost = matches!(outcome.ending, Err(_) | Ok(Ending::TimedOut));
        if !was_lost {
            return read_answer(&reviewer, outcome, notes).await;
        }
        notes.controls = None;
        notes.save(run).await?;
    }

    let reviewer = context_of(run, reviewer_spec(&run.repo.config, &run.spec), notes);
    let (setup, ahead) = fill_workspace(run, &reviewer, commit).await?;
    notes.changed_by_setup = match setup {
        SetupOutcome::Failed(cause) => return Ok(Answer::NotGiven(cause)),
        // `setup` runs the worker's code, which could show the reviewer other files.
        SetupOutcome::ChangedTheCommit(mut changes) => {
            run.scanner().mask(&mut changes);
            Some(changes)
        }
        SetupOutcome::Done => None,
    };
    notes.controls = Some(brief_for_a_second_opinion(&reviewer, commit).await?);
    start(&reviewer, ahead).await?;
    notes.save(run).await?;

    let outcome = supervise_step(&reviewer, STEP, &reviewer.spec, false).await?;
    read_answer(&reviewer, outcome, notes).await
}

/// Removes the reviewer's sandboxes and its workspace.
pub async fn remove_reviewer(run: &RunContext<'_>) -> anyhow::Result<()> {
    let volume = run.shared.layout.volume(run.job.run().step(STEP));
    remove_volume(run, &volume, &[Step::SecondOpinionSetup, STEP]).await
}

/// The reviewer has a budget of its own, so what the worker spent does not count against it.
fn context_of<'a>(run: &RunContext<'a>, spec: StepSpec, notes: &OpinionNotes) -> RunContext<'a> {
    run.with_agent(STEP, spec, notes.spent_before)
}

/// Gives the reviewer a fresh checkout of `commit`, and runs `setup` there.
///
/// The reviewer's services start meanwhile.
async fn fill_workspace(
    run: &RunContext<'_>,
    reviewer: &RunContext<'_>,
    commit: &Sha,
) -> StageResult<(SetupOutcome, Option<Started>)> {
    remove_reviewer(run).await?;
    create_volume(run, &reviewer.volume).await?;

    let hidden_paths = Preset::hidden_paths(reviewer.spec.harness);
    let objects = run.volume.dirs.private_git();
    let checkout = Checkout {
        head: commit,
        files: commit,
        plan: Some(&objects),
        hidden: &hidden_paths,
    };
    let standing = Standing::UnderReview {
        changed_by_a_fork: &[],
    };
    let (ahead, checked_out) = tokio::join!(
        start_ahead(reviewer, STEP, &reviewer.spec),
        check_out_for_a_check(run, &reviewer.volume, checkout, standing)
    );
    let ahead = ahead?;
    checked_out.context("cannot check out the commit to review")?;
    reviewer.volume.dirs.git_workspace().fingerprint().await?;

    let outcome = match &reviewer.spec.setup {
        Some(setup) => run_setup(reviewer, Step::SecondOpinionSetup, setup, &hidden_paths).await?,
        None => SetupOutcome::Done,
    };
    Ok((outcome, ahead))
}

/// Starts the reviewer's sandbox, with empty logs. The reviewer waits to be released.
async fn start(reviewer: &RunContext<'_>, ahead: Option<Started>) -> StageResult<()> {
    let RunContext { shared, spec, .. } = reviewer;
    let id = reviewer.job.run().step(STEP);
    reviewer.check_is_wanted()?;
    shared.store.begin_step(id, spec.clone()).await?;

    for earlier_log in [shared.layout.log(id), shared.layout.raw_log(id)] {
        blocking(move || remove_any(&earlier_log)).await?;
    }
    get_ready(reviewer, STEP, spec, ahead).await?;
    upload(reviewer, STEP).await?;
    reviewer.check_is_wanted()
}

/// Reads what a dead reviewer left. Its review counts only if it ended well and changed nothing.
async fn read_answer(
    reviewer: &RunContext<'_>,
    outcome: StepOutcome,
    notes: &OpinionNotes,
) -> StageResult<Answer> {
    let StepOutcome { ending, gateway } = outcome;
    let ending = ending?;
    if ending == Ending::Interrupted && gateway.over_budget.is_none() {
        return Err(StageError::Cancelled);
    }

    let controls = notes.controls.clone().unwrap_or_default();
    let mutations = find_mutations(reviewer, controls).await?;
    if let Some(changes) = mutations.sentence("the reviewer") {
        let why = format!("{changes}, which voids its review");
        return Ok(Answer::NotGiven(why));
    }
    if let Some(limit) = gateway.over_budget {
        return Ok(Answer::NotGiven(match limit {
            Limit::Run(key) => format!("the reviewer spent its `{key}`"),
            Limit::Day(why) => why,
        }));
    }

    let output = reviewer.volume.dirs.output();
    let result = match agent_failure(reviewer, STEP, ending).await? {
        Some(failure) => Err(failure),
        None => blocking(move || harness::read_result(&output, Kind::Review)).await?,
    };

    let parent = reviewer.job.progress.base_of_the_checks().commit.clone();
    let answer = result.and_then(|result| review_in(result.masked(&reviewer.scanner()), parent));
    Ok(answer.unwrap_or_else(|failure| {
        Answer::NotGiven(match gateway.outage {
            Some(outage) => format!("{outage}, and {failure}"),
            None => failure,
        })
    }))
}

/// Returns the review in a result, or says what the reviewer did instead.
fn review_in(result: WorkerResult, parent: Sha) -> Result<Answer, String> {
    let instead = match (result.status, result.verdict) {
        (Status::Success, Some(verdict)) => {
            return Ok(Answer::Given {
                review: Review::new(verdict, result.findings, parent),
                summary: result.summary,
            });
        }
        (Status::Question, _) => "asked a question",
        (Status::Failure | Status::Success, _) => "reported failure",
    };

    let excuse = shorten(result.summary.raw().trim(), MAX_EXCUSE);
    if excuse.is_empty() {
        return Err(format!("the reviewer {instead}"));
    }
    Err(format!("the reviewer {instead} ({excuse:?})"))
}
