//! Runs a command of the operator's, such as `setup` or `verify`, as a step of its own.
//!
//! Such a step is never adopted. After a restart, the daemon runs it again from the start.

use anyhow::anyhow;

use super::{
    start::{Started, get_ready, upload},
    supervise_step::{StepOutcome, supervise_step},
};
use crate::{
    domain::{ids::Step, sandbox::StepSpec},
    gateway::Obstacle,
    os::files::{blocking, remove_any},
    runner::pipeline::{
        context::RunContext,
        stage_error::{StageError, StageResult},
    },
    sandbox::{Ending, Unreadable},
};

/// How a command went.
pub struct Ran {
    pub failure: Option<CommandFailure>,
    /// What kept the step from the destinations that it asked for, even if it succeeded.
    pub obstacles: Vec<Obstacle>,
}

/// How a command failed.
pub struct CommandFailure {
    /// Sentences for people to read, with secrets masked.
    pub text: String,
    pub ending: Ending,
}

/// Runs a step to its end, in a volume that is filled already. It may have been started `ahead`.
pub async fn run_command(
    run: &RunContext<'_>,
    step: Step,
    spec: &StepSpec,
    ahead: Option<Started>,
) -> StageResult<Ran> {
    let id = run.job.run().step(step);
    run.check_is_wanted()?;
    run.shared.store.begin_step(id, spec.clone()).await?;

    let earlier_log = run.shared.layout.log(id);
    blocking(move || remove_any(&earlier_log)).await?;

    get_ready(run, step, spec, ahead).await?;
    upload(run, step).await?;
    run.check_is_wanted()?;

    let StepOutcome { ending, gateway } = supervise_step(run, step, spec, false).await?;
    let ending = match ending {
        // A shell's failure would not keep its files from being captured.
        Err(error) if error.is::<Unreadable>() && !spec.is_a_shell => {
            let failure = CommandFailure {
                text: format!("after the step `{step}`, {error}"),
                ending: Ending::Crashed,
            };
            return Ok(Ran {
                failure: Some(failure),
                obstacles: gateway.obstacles,
            });
        }
        ending => ending?,
    };
    if ending == Ending::Interrupted {
        return Err(StageError::Cancelled);
    }
    let Some(failure) = ending.failure(step, spec) else {
        return Ok(Ran {
            failure: None,
            obstacles: gateway.obstacles,
        });
    };

    if let Some(outage) = gateway.outage {
        // A check is put off with a backoff of its own. A run whose `setup` fails counts as lost.
        let not_before = (step == Step::Setup).then(|| run.end_of_wait_for_an_outage());
        return Err(StageError::Infrastructure {
            cause: anyhow!("{outage}, and {failure}"),
            not_before,
        });
    }

    // The obstacles come first, since a narrow inbox shows only the start of the text.
    let key = key_that_allows(run, spec);
    let obstacles = gateway.obstacles.iter();
    let mut sentences: Vec<_> = obstacles.map(|each| each.sentence(key)).collect();
    sentences.push(failure);

    // The step chose the hosts' names, so they could hold a secret.
    let mut text = sentences.join(". ");
    run.scanner().mask(&mut text);
    Ok(Ran {
        failure: Some(CommandFailure { text, ending }),
        obstacles: gateway.obstacles,
    })
}

/// Returns the config's key for what a step may reach. Only `setup` can differ from the agent.
fn key_that_allows(run: &RunContext<'_>, spec: &StepSpec) -> &'static str {
    if spec.confinement.allowlist() == run.spec.confinement.allowlist() {
        "allow"
    } else {
        "setup_allow"
    }
}
