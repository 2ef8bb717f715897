//! Makes a run's workspace and starts its sandbox, side by side.

use std::collections::BTreeMap;

use anyhow::Context;

use super::{
    base::{pin_base, renew_base},
    briefing::{Briefing, for_a_review, for_a_task},
    merge::merge_the_base,
    request::renew_request,
    setup::{SetupOutcome, run_setup},
};
use crate::{
    config::Preset,
    domain::{
        ids::{Digest, Step},
        job::{Job, Kind, Reason, State},
        policy,
    },
    git::{Checkout, GitError},
    harness,
    os::files::blocking,
    runner::{
        pipeline::{
            checkout::{check_out, create_volume},
            context::RunContext,
            remarks,
            stage_error::{StageError, StageResult},
            step::{get_ready, kill_if_it_has_services, start_ahead, start_step, upload},
        },
        shared::plan_files,
    },
};

/// Gets everything ready for the agent, and returns the job in the state `running`.
///
/// The agent's sandbox has then started, and its worker waits to be released. A merge with no
/// conflict needs no agent, and is returned in the state `inspecting`.
pub async fn prepare(run: &mut RunContext<'_>) -> StageResult<Job> {
    create_volume(run, &run.volume).await?;
    run.job = run.unless_cancelled(renew_request(run)).await?;
    if !policy::may_run(&run.job.origin, &run.spec.confinement) {
        let detail = "someone without write access wrote part of the request, so it cannot run on \
                      the host. Give the repository a container, then retry";
        return Err(StageError::needs_attention(Reason::StrangerOnHost, detail));
    }

    if run.job.origin.kind != Kind::Review {
        run.job = run.unless_cancelled(renew_base(run)).await?;
        if run.job.origin.merges_the_base && run.job.progress.next_run.starts_from.is_none() {
            run.unless_cancelled(pin_base(run)).await?;
            run.job = run.unless_cancelled(merge_the_base(run)).await?;
        }
        if run.job.progress.state == State::Inspecting {
            return Ok(run.job.clone());
        }
    }

    let (briefing, controls) = match fill_workspace_and_start(run).await {
        Ok(briefed) => briefed,
        Err(error) => {
            kill_if_it_has_services(run, Step::Agent, &run.spec).await;
            return Err(error);
        }
    };
    upload(run, Step::Agent).await?;

    let Briefing {
        merge_base,
        attachments_left_out,
        ..
    } = briefing;
    Ok(run
        .shared
        .store
        .start_agent(run.job.run(), controls, merge_base, attachments_left_out)
        .await?)
}

/// What the agent is told, and the digest of each control file.
type Briefed = (Briefing, BTreeMap<String, Digest>);

/// Gets the job's commit into the mirror, and writes the control files.
async fn brief(run: &RunContext<'_>) -> StageResult<Briefed> {
    let briefing = if run.job.origin.kind == Kind::Review {
        for_a_review(run).await?
    } else {
        pin_base(run).await?;
        for_a_task(run).await?
    };

    let directory = run.volume.dirs.control();
    let job = run.job.clone();
    let write = move || {
        let merge_base = briefing.merge_base.as_ref();
        let controls = harness::write_control_files(&directory, &job, merge_base, &briefing.prompt);
        controls.map(|controls| (briefing, controls))
    };
    Ok(blocking(write)
        .await
        .context("cannot write the control files")?)
}

async fn fill_workspace_and_start(run: &RunContext<'_>) -> StageResult<Briefed> {
    let hidden_paths = Preset::hidden_paths(run.spec.harness);
    let filling = run.unless_cancelled(async {
        let (briefing, controls) = brief(run).await?;
        fill_workspace(run, &hidden_paths, &briefing.changed_by_a_fork).await?;
        Ok((briefing, controls))
    });
    // A start is never cut short, so that the sweep finds all that it made.
    let starting = async {
        match run.spec.setup {
            None => start_step(run, Step::Agent, &run.spec).await.map(Some),
            Some(_) => start_ahead(run, Step::Agent, &run.spec).await,
        }
    };
    let (started, briefed) = tokio::join!(starting, filling);
    let briefed = briefed?;
    let started = started?;

    if let Some(setup) = &run.spec.setup {
        match run_setup(run, Step::Setup, setup, &hidden_paths).await? {
            SetupOutcome::Failed(cause) => {
                return Err(StageError::ends(run.worker_failed(cause, None)));
            }
            SetupOutcome::ChangedTheCommit(changes) => {
                let remark = format!("The worker did not see the commit as it is: {changes}.");
                remarks::add(run, vec![remark]).await?;
            }
            SetupOutcome::Done => {}
        }
    }
    get_ready(run, Step::Agent, &run.spec, started).await?;
    Ok(briefed)
}

/// Checks out the job's base, or the changes that the run continues from.
pub async fn fill_workspace(
    run: &RunContext<'_>,
    hidden_paths: &[String],
    changed_by_a_fork: &[String],
) -> StageResult<()> {
    let head = &run.job.progress.base.commit;
    let earlier_plan = run.job.progress.next_run.starts_from.as_ref();
    let files = match earlier_plan {
        Some(plan) => plan_files::commit_of(run.shared, plan).await?.commit,
        None => head.clone(),
    };
    let objects = earlier_plan.map(|plan| run.shared.layout.plan(plan));
    let checkout = Checkout {
        head,
        files: &files,
        plan: objects.as_deref(),
        hidden: hidden_paths,
    };

    let fill = async {
        let left_out = check_out(run, &run.volume, checkout, changed_by_a_fork).await?;
        remarks::add(run, left_out).await?;
        if !run.job.origin.kind.changes_code() {
            run.volume.dirs.git_workspace().fingerprint().await?;
        }
        anyhow::Ok(())
    };
    fill.await.map_err(|error| blame_for_checkout(run, error))
}

/// An error that a healthy host would give again is the commit's fault, and waiting cannot help.
fn blame_for_checkout(run: &RunContext<'_>, error: anyhow::Error) -> StageError {
    match error.downcast_ref::<GitError>() {
        Some(from_git) if from_git.is_about_the_data() => {
            let detail = format!("it cannot be checked out: {error}");
            let blame = StageError::needs_attention(Reason::UnusableCommit, detail);
            run.blame_unless_damaged(blame, from_git)
        }
        _ => error.context("cannot check out the repository").into(),
    }
}
