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
    os::files::{Unreadable, blocking, open_left_file, remove_tree},
    runner::pipeline::{
        checkout::{check_out_for_a_check, create_volume},
        context::RunContext,
        stage_error::StageResult,
        step::{end_of_log, run_command},
    },
    sandbox::{Resource, TEST_REPORT_FILE, Volume},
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

/// Runs the steps of `check` on a fresh checkout of `subject`.
pub async fn run_check(
    run: &RunContext<'_>,
    check: &Check,
    subject: Subject<'_>,
) -> StageResult<Outcome> {
    let volume = run.shared.layout.volume(run.job.run().step(check.name));
    // An earlier daemon may have begun this check.
    remove(run, check, &volume).await?;

    create_volume(run, &volume).await?;
    let checkout = Checkout {
        head: subject.commit,
        files: subject.commit,
        plan: Some(subject.objects),
        hidden: &[],
    };
    let checked_out = check_out_for_a_check(run, &volume, checkout, subject.branch).await;
    checked_out.context("cannot check out the commit to verify")?;

    let mut outcome = Outcome::default();
    for (step, spec) in check.steps() {
        if let Some(text) = run_command(run, step, spec).await? {
            let output = end_of_log(run, run.job.run().step(step), COMPARED_BYTES).await;
            outcome.failure = Some(StepFailure::new(step, text, &output.unwrap_or_default()));
            break;
        }
    }

    if !outcome.failed_in_setup() {
        let output = volume.dirs.output();
        outcome.report = blocking(move || read_report(&output)).await?;
    }
    remove(run, check, &volume).await?;
    Ok(outcome)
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

/// Removes a check's sandboxes, and then its files.
async fn remove(run: &RunContext<'_>, check: &Check, volume: &Volume) -> anyhow::Result<()> {
    for (step, _) in check.steps() {
        run.executor()
            .remove(Resource::Step(run.job.run().step(step)))
            .await?;
    }
    run.executor().remove(Resource::Volume(volume.id)).await?;

    let directory = volume.dirs.root.clone();
    Ok(blocking(move || remove_tree(&directory)).await?)
}
