//! Runs one check, from its checkout to its clean-up.

use std::{
    io::{self, Read},
    path::Path,
};

use anyhow::Context;

use crate::{
    domain::{
        ids::Sha,
        job::checks::Check,
        proof::{MAX_REPORT_BYTES, Outcome, Report, StepFailure},
    },
    git::Checkout,
    os::files::{Unreadable, blocking, open_left_file},
    runner::pipeline::{
        checkout::{Standing, check_out_for_a_check, create_volume, remove_volume},
        context::RunContext,
        stage_error::StageResult,
        step::{end_of_log, run_command},
    },
    sandbox::{Ending, TEST_REPORT_FILE},
};

/// How much of two logs is compared, to tell whether two failures are alike.
const COMPARED_BYTES: u64 = 64 << 10;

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
    let checked_out = check_out_for_a_check(run, &volume, checkout, standing).await;
    checked_out.context("cannot check out the commit to verify")?;

    let mut outcome = Outcome::default();
    let mut ending = None;
    for (step, spec) in check.steps() {
        if let Some(failure) = run_command(run, step, spec).await? {
            let output = end_of_log(run, run.job.run().step(step), COMPARED_BYTES).await;
            let output = output.unwrap_or_default();
            outcome.failure = Some(StepFailure::new(step, failure.text, &output));
            ending = Some(failure.ending);
            break;
        }
    }

    if !outcome.failed_in_setup() {
        let output = volume.dirs.output();
        outcome.report = blocking(move || read_report(&output)).await?;
    }
    remove_volume(run, &volume, &steps).await?;
    Ok(Checked { outcome, ending })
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
