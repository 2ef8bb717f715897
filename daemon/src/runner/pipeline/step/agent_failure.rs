//! Says how an agent's process failed.

use std::{fs, io};

use crate::{
    domain::{ids::Step, sandbox::Harness},
    harness,
    os::files::blocking,
    runner::pipeline::context::RunContext,
    sandbox::Ending,
};

/// Returns how the agent in `step` failed, unless it exited with status 0 and reported no error.
pub async fn agent_failure(
    run: &RunContext<'_>,
    step: Step,
    ending: Ending,
) -> io::Result<Option<String>> {
    let failure = ending.failure(step, &run.spec);
    Ok(match (failure, final_error(run, step, ending).await?) {
        (failure, None) => failure,
        (Some(failure), Some(error)) => Some(format!("{failure}: {error}")),
        (None, Some(error)) => Some(format!("the agent ended on an error: {error}")),
    })
}

/// Returns the error that a preset's agent says that it ended on, if the agent exited by itself.
async fn final_error(
    run: &RunContext<'_>,
    step: Step,
    ending: Ending,
) -> io::Result<Option<String>> {
    let preset = run.spec.harness;
    if preset == Harness::Custom || !matches!(ending, Ending::Exited(_)) {
        return Ok(None);
    }

    // The file also has what the agent printed under an earlier daemon.
    let events = run.shared.layout.raw_log(run.job.run().step(step));
    let scanner = run.scanner();
    blocking(move || {
        let mask = |text: &mut String| {
            scanner.mask(text);
        };
        Ok(harness::final_error(preset, &fs::read(events)?, mask))
    })
    .await
}
