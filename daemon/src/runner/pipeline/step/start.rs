//! Starts a step's sandbox and its services, as early as that is of use.

use std::time::Duration;

use anyhow::Result;
use tokio_util::task::AbortOnDropHandle;
use tracing::instrument;

use super::{
    gateway_session::mint_model_token,
    services::{ServiceFailure, Services},
};
use crate::{
    domain::{ids::Step, sandbox::StepSpec},
    os::files::{blocking, remove_any},
    runner::pipeline::{context::RunContext, stage_error::StageResult},
};

/// A sandbox waits two hours for its release, and `setup` can run twice before that.
const LONGEST_SETUP_TO_WAIT_FOR: Duration = Duration::from_mins(45);

/// A step whose sandbox has started. Its services may not be ready yet.
pub struct Started {
    /// The task that waits for the services, while there are any to wait for.
    services: Option<AbortOnDropHandle<Result<()>>>,
}

/// Starts a step's sandbox and its services. Its worker waits until `supervise_step` releases it.
#[instrument(name = "step", level = "error", skip_all, fields(id = %run.job.run().step(step)))]
pub async fn start_step(run: &RunContext<'_>, step: Step, spec: &StepSpec) -> Result<Started> {
    let id = run.job.run().step(step);
    let token = match spec.model {
        Some(_) => Some(mint_model_token(run, id).await?),
        None => None,
    };

    let volume = run.shared.layout.volume(id);
    run.executor()
        .start(id, spec, &volume, token.as_deref())
        .await?;
    if spec.confinement.services().is_empty() {
        return Ok(Started { services: None });
    }

    for service in spec.confinement.services() {
        let earlier_log = run.shared.layout.service_log(id, &service.name);
        blocking(move || remove_any(&earlier_log)).await?;
    }
    let services = Services::follow(run, id, spec).await?;
    let executor = run.executor();
    let spec = spec.clone();
    let waiting = tokio::spawn(async move {
        executor.until_started(id).await?;
        services.until_ready(spec).await
    });
    Ok(Started {
        services: Some(AbortOnDropHandle::new(waiting)),
    })
}

/// Starts a step that has services, so that they get ready during the checkout and `setup`.
///
/// No code of the repository's may run in the volume until this has returned.
pub async fn start_ahead(
    run: &RunContext<'_>,
    step: Step,
    spec: &StepSpec,
) -> Result<Option<Started>> {
    let setup = run.spec.setup.as_ref();
    let may_take_too_long = setup.is_some_and(|setup| setup.timeout > LONGEST_SETUP_TO_WAIT_FOR);
    // Without a shared disk, `setup` needs the volume to itself.
    let shares_the_disk = run.executor().capabilities().shares_the_disk;
    if spec.confinement.services().is_empty() || may_take_too_long || !shares_the_disk {
        return Ok(None);
    }

    // The agent's step was stored when the run was scheduled.
    if step != Step::Agent {
        let id = run.job.run().step(step);
        run.shared.store.store_step(id, spec.clone()).await?;
    }
    Ok(Some(start_step(run, step, spec).await?))
}

/// Starts the step unless it was started `ahead`, and returns when its services are ready.
pub async fn get_ready(
    run: &RunContext<'_>,
    step: Step,
    spec: &StepSpec,
    ahead: Option<Started>,
) -> StageResult<Started> {
    let ready = Started { services: None };
    let started = match ahead {
        Some(started) => started,
        None => start_step(run, step, spec).await?,
    };
    let Some(services) = started.services else {
        return Ok(ready);
    };

    let waiting = async { Ok(services.await?) };
    let Err(mut error) = run.unless_cancelled(waiting).await? else {
        return Ok(ready);
    };
    kill_if_it_has_services(run, step, spec).await;
    if let Some(failure) = error.downcast_mut::<ServiceFailure>() {
        failure.add_last_output(run).await;
    }
    Err(error.into())
}

/// Gives a step that has been started the files of its volume.
pub async fn upload(run: &RunContext<'_>, step: Step) -> StageResult<()> {
    let volume = run.shared.layout.volume(run.job.run().step(step));
    let uploading = async { Ok(run.executor().upload(&volume).await?) };
    run.unless_cancelled(uploading).await
}

/// Kills a step that will not be released, so that its services do not wait for the sweep.
pub async fn kill_if_it_has_services(run: &RunContext<'_>, step: Step, spec: &StepSpec) {
    if spec.confinement.services().is_empty() {
        return;
    }
    if let Err(error) = run.executor().kill(run.job.run().step(step)).await {
        tracing::warn!("cannot stop the services of {step} yet: {error:#}");
    }
}
