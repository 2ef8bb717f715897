//! Runs the `reproduce` commands of a review's findings, with the change and without it.

use futures_util::future::join_all;
use tokio::sync::Semaphore;

use super::one_check::{Checked, run_check_as};
use crate::{
    domain::{
        ids::{ReproduceStep, Sha, Step},
        job::checks::Check,
        review::{
            Review,
            reproduction::{MAX_COMMANDS, NotRun, Reproduction, Shown, Unclear},
        },
        sandbox::StepCommand,
    },
    runner::pipeline::{checkout::Standing, context::RunContext, stage_error::StageResult},
    sandbox::Ending,
};

/// How many commands of one review run at the same time.
const MOST_AT_ONCE: usize = 3;

/// The commit that a review is about. The private git directory of the run's agent has it.
#[derive(Clone, Copy)]
pub struct Reviewed<'a> {
    pub head: &'a Sha,
    /// Nothing is fetched on behalf of these paths.
    pub changed_by_a_fork: &'a [String],
}

/// What one run of a command showed.
enum Trial {
    Passed,
    Failed,
    Unclear(Unclear),
}

/// Runs the commands of the most severe findings, and records in `review` what each showed.
///
/// Every sandbox is dead when this returns, also after an error.
pub async fn reproduce_findings(
    run: &RunContext<'_>,
    review: &mut Review,
    reviewed: Reviewed<'_>,
) -> StageResult<()> {
    if !run.spec.tier.lets_the_worker_write() {
        withhold_commands(review, NotRun::TierRunsNoCode);
        return Ok(());
    }

    let merge_base = review.merge_base.clone();
    let slots = Semaphore::new(run.spec.confinement.steps_at_once(MOST_AT_ONCE));
    let mut attempts = Vec::new();
    for (number, reproduction) in pending(review).into_iter().take(MAX_COMMANDS) {
        let merge_base = &merge_base;
        let slots = &slots;
        attempts.push(async move {
            let _slot = slots.acquire().await;
            let script = reproduction.command.raw();
            reproduction.result = reproduce(run, number, script, reviewed, merge_base).await?;
            StageResult::Ok(())
        });
    }
    for attempt in join_all(attempts).await {
        attempt?;
    }

    withhold_commands(review, NotRun::TooMany);
    Ok(())
}

/// Records why the commands that have not run yet never will.
pub fn withhold_commands(review: &mut Review, why: NotRun) {
    for (_, reproduction) in pending(review) {
        reproduction.result = Shown::NotRun(why);
    }
}

/// Returns the commands that have not run yet, each with the number of its finding.
fn pending(review: &mut Review) -> Vec<(usize, &mut Reproduction)> {
    let numbered = (1..).zip(&mut review.findings);
    numbered
        .filter_map(|(number, finding)| Some((number, finding.reproduction.as_mut()?)))
        .filter(|(_, reproduction)| reproduction.result == Shown::Pending)
        .collect()
}

/// Runs one finding's command. The merge base is tried only if it can change the result.
async fn reproduce(
    run: &RunContext<'_>,
    finding: usize,
    script: &str,
    reviewed: Reviewed<'_>,
    merge_base: &Sha,
) -> StageResult<Shown> {
    let on_head = check_of(run, finding, false, script);
    match try_on(run, &on_head, reviewed.head, reviewed.changed_by_a_fork).await? {
        Trial::Passed => return Ok(Shown::PassesWithTheChange),
        Trial::Unclear(why) => return Ok(Shown::UnclearWithTheChange(why)),
        Trial::Failed => {}
    }

    // What a fork's commit lacks, its base lacks too. Otherwise that lack could be the difference.
    let on_base = check_of(run, finding, true, script);
    let trial = try_on(run, &on_base, merge_base, reviewed.changed_by_a_fork).await?;
    Ok(match trial {
        Trial::Passed => Shown::Reproduced,
        Trial::Failed => Shown::FailsOnBoth,
        Trial::Unclear(why) => Shown::UnclearOnTheBase(why),
    })
}

/// Returns the check that runs `script` with no model, and with the network that the run has.
fn check_of(run: &RunContext<'_>, finding: usize, on_base: bool, script: &str) -> Check {
    let step = |is_setup| {
        Step::Reproduce(ReproduceStep {
            finding,
            on_base,
            is_setup,
        })
    };
    let command = StepCommand {
        command: vec!["sh".into(), "-c".into(), script.into()],
        timeout: run.repo.config.reviewer.reproduce_timeout,
        confinement: run.spec.confinement.clone(),
    };
    Check::new(&run.spec, step(true), step(false), &command)
}

async fn try_on(
    run: &RunContext<'_>,
    check: &Check,
    commit: &Sha,
    changed_by_a_fork: &[String],
) -> StageResult<Trial> {
    run.check_is_wanted()?;
    let objects = run.volume.dirs.private_git();
    let standing = Standing::UnderReview { changed_by_a_fork };

    match run_check_as(run, check, commit, &objects, standing).await {
        Ok(checked) => Ok(trial_of(&checked)),
        Err(error) => {
            let cause = run.give_up_on(error)?;
            tracing::warn!("cannot run {}: {cause}", check.name);
            Ok(Trial::Unclear(Unclear::CouldNotRun))
        }
    }
}

/// Only an exit status of the command's own counts as its failure.
fn trial_of(checked: &Checked) -> Trial {
    match checked.ending {
        None => Trial::Passed,
        Some(_) if checked.outcome.failed_in_setup() => Trial::Unclear(Unclear::SetupFailed),
        Some(Ending::Exited(_)) => Trial::Failed,
        Some(Ending::TimedOut) => Trial::Unclear(Unclear::TimedOut),
        Some(
            Ending::OutOfMemory
            | Ending::OutOfDisk
            | Ending::OutOfFiles
            | Ending::OutOfProcesses(_),
        ) => Trial::Unclear(Unclear::ReachedALimit),
        Some(
            Ending::Crashed
            | Ending::GuestCrashed
            | Ending::BrokeTheLink
            | Ending::NotStarted
            | Ending::Interrupted,
        ) => Trial::Unclear(Unclear::CouldNotRun),
    }
}
