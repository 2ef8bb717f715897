//! Runs a command of the operator's, such as `setup` or `verify`, as a step of its own.
//!
//! Such a step is never adopted. After a restart, the daemon runs it again from the start.

use super::supervise_step::{start_step, supervise_step};
use crate::{
    domain::{ids::Step, sandbox::StepSpec},
    os::files::{blocking, remove_any},
    runner::pipeline::{
        context::RunContext,
        stage_error::{StageError, StageResult},
    },
    sandbox::Ending,
};

/// Runs a step to its end, in a volume that is filled already. Returns how it failed, if it did.
pub async fn run_command(
    run: &RunContext<'_>,
    step: Step,
    spec: &StepSpec,
) -> StageResult<Option<String>> {
    let id = run.job.run().step(step);
    run.check_is_wanted()?;
    run.shared.store.begin_step(id, spec.clone()).await?;

    let earlier_log = run.shared.layout.log(id);
    blocking(move || remove_any(&earlier_log)).await?;

    start_step(run, step, spec).await?;
    run.executor().upload(&run.shared.layout.volume(id)).await?;
    run.check_is_wanted()?;

    match supervise_step(run, step, spec, false).await?.ending? {
        Ending::Interrupted => Err(StageError::Cancelled),
        ending => Ok(ending.failure(step, spec)),
    }
}
