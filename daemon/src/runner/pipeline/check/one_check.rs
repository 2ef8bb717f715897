//! Runs one check, from its checkout to its clean-up.

use std::{
    io::{self, Read},
    path::Path,
};

use anyhow::Context;

use crate::{
    domain::{
        ids::{Sha, Step},
        job::checks::Check,
        proof::{MAX_REPORT_BYTES, Outcome, Report, StepFailure},
    },
    git::Checkout,
    os::files::{Unreadable, blocking, open_left_file},
    runner::pipeline::{
        checkout::{Standing, check_out_for_a_check, create_volume, remove_volume},
        context::RunContext,
        stage_error::{StageError, StageResult},
        step::{
            Ran, ServiceFailure, end_of_log, kill_if_it_has_services, run_cached_setup,
            run_command, start_ahead,
        },
    },
    sandbox::{Ending, TEST_REPORT_FILE, Volume},
};

/// How much of two logs is compared, to tell whether two failures are alike.
const COMPARED_BYTES: u64 = 64 << 10;
/// How often the checks are put off for a service that fails. After that the change goes to an
/// operator, so that the agent's work is not lost.
const MAX_DELAYS_FOR_A_SERVICE: u32 = 3;

/// The commit that a check runs on.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub commit: &'a Sha,
    /// Git shows the commit as the tip of this branch.
    pub branch: &'a str,
    /// A directory that has the commit's objects, where the mirror lacks them.
    pub objects: &'a Path,
}

/// What a check showed, and how it came to an end.
#[derive(Default)]
pub struct Checked {
    pub outcome: Outcome,
    /// How the step that failed has ended, if one failed.
    pub ending: Option<Ending>,
}

/// Runs the steps of `check` on a fresh checkout of `subject`.
pub async fn run_check(
    run: &RunContext<'_>,
    check: &Check,
    subject: Subject<'_>,
) -> StageResult<Outcome> {
    let standing = Standing::TipOf(subject.branch);
    let checked = run_check_as(run, check, subject.commit, subject.objects, standing).await?;
    Ok(checked.outcome)
}

/// Runs the steps of `check` on a fresh checkout of `commit`, whose objects are in `objects`.
pub async fn run_check_as(
    run: &RunContext<'_>,
    check: &Check,
    commit: &Sha,
    objects: &Path,
    standing: Standing<'_>,
) -> StageResult<Checked> {
    let volume = run.shared.layout.volume(run.job.run().step(check.name));
    let steps: Vec<_> = check.steps().into_iter().map(|(step, _)| step).collect();
    // An earlier daemon may have begun this check.
    remove_volume(run, &volume, &steps).await?;

    create_volume(run, &volume).await?;
    let checkout = Checkout {
        head: commit,
        files: commit,
        plan: Some(objects),
        hidden: &[],
    };
    let mut checked = match fill_and_run(run, check, &volume, checkout, standing).await {
        Ok(checked) => checked,
        Err(error) => {
            kill_if_it_has_services(run, check.name, &check.spec).await;
            give_up_on_a_service(run, error)?
        }
    };

    if checked.outcome.passed() || checked.outcome.failed_in_tests() {
        let output = volume.dirs.output();
        checked.outcome.report = blocking(move || read_report(&output)).await?;
    }
    remove_volume(run, &volume, &steps).await?;
    Ok(checked)
}

/// Checks the commit out, and runs the check's steps. The first step that fails ends the check.
async fn fill_and_run(
    run: &RunContext<'_>,
    check: &Check,
    volume: &Volume,
    checkout: Checkout<'_>,
    standing: Standing<'_>,
) -> StageResult<Checked> {
    let (ahead, checked_out) = tokio::join!(
        start_ahead(run, check.name, &check.spec),
        check_out_for_a_check(run, volume, checkout, standing)
    );
    checked_out.context("cannot check out the commit to verify")?;
    let ahead = ahead?;

    if let Some((step, spec)) = &check.setup {
        let (ran, _) = run_cached_setup(run, *step, spec).await?;
        if ran.failure.is_some() {
            return Ok(checked_by(run, *step, ran).await);
        }
    }
    let ran = run_command(run, check.name, &check.spec, ahead).await?;
    Ok(checked_by(run, check.name, ran).await)
}

/// Returns what a check showed, whose last step was `step`.
async fn checked_by(run: &RunContext<'_>, step: Step, ran: Ran) -> Checked {
    let mut checked = Checked::default();
    if let Some(failure) = ran.failure {
        let output = end_of_log(run, run.job.run().step(step), COMPARED_BYTES).await;
        let output = output.unwrap_or_default();
        checked.outcome.failure = Some(StepFailure::new(step, failure.text, &output));
        checked.ending = Some(failure.ending);
    }
    checked
}

/// Turns the `error` of a service into the check's outcome, once that has been waited out enough.
fn give_up_on_a_service(run: &RunContext<'_>, error: StageError) -> StageResult<Checked> {
    if let StageError::Infrastructure { cause, .. } = &error
        && let Some(failure) = cause.downcast_ref::<ServiceFailure>()
        && run.job.progress.counts.setbacks >= MAX_DELAYS_FOR_A_SERVICE
    {
        // This text can be posted, so it has none of the service's output.
        let step = failure.step.step;
        let text = format!("{}, in the step `{step}`", failure.sentence);

        let mut checked = Checked::default();
        checked.outcome.failure = Some(StepFailure::of_a_service(step, text));
        checked.ending = Some(Ending::Interrupted);
        return Ok(checked);
    }
    Err(error)
}

/// Reads the test report of a step that is dead. An error is the host's fault.
fn read_report(output: &Path) -> io::Result<Report> {
    match open_left_file(output, TEST_REPORT_FILE, MAX_REPORT_BYTES) {
        Ok(mut file) => {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            Ok(Report::parse(&bytes))
        }
        Err(Unreadable::Missing) => Ok(Report::Missing),
        Err(Unreadable::Io(error)) => Err(error),
        Err(fault) => Ok(Report::Bad(fault.to_string())),
    }
}
