//! Runs `setup` in an agent's workspace, and makes what it leaves that agent's starting point.

use std::{fs, io};

use anyhow::Context;

use crate::{
    domain::{ids::Step, sandbox::StepCommand},
    os::files::{allow_owner, blocking, remove_any},
    runner::pipeline::{
        context::RunContext, remarks, stage_error::StageResult, step::run_cached_setup,
    },
    sandbox::RESULT_FILE,
};

/// How the `setup` before an agent went.
pub enum SetupOutcome {
    Done,
    /// It changed tracked files, and the agent must only read. The text says which files.
    ChangedTheCommit(String),
    /// The agent cannot start. The text says why.
    Failed(String),
}

/// Runs `setup` as `step`. The workspace must be filled, and then lacks the `hidden_paths`.
pub async fn run_setup(
    run: &RunContext<'_>,
    step: Step,
    setup: &StepCommand,
    hidden_paths: &[String],
) -> StageResult<SetupOutcome> {
    let (ran, _) = run_cached_setup(run, step, &run.spec.for_command(setup)).await?;
    if let Some(failure) = ran.failure {
        // Git's markers in a manifest or a lock file stop `setup`, and only the agent can mend
        // that.
        if step != Step::Setup || run.job.progress.next_run.conflicts.is_empty() {
            return Ok(SetupOutcome::Failed(failure.text));
        }
        let remark = format!("Before the conflicts were resolved, {}.", failure.text);
        remarks::add(run, vec![remark]).await?;
    }

    // A result must be the agent's own.
    let output = run.volume.dirs.output();
    blocking(move || {
        allow_owner(&output, &fs::symlink_metadata(&output)?, 0o700)?;
        remove_any(&output.join(RESULT_FILE))
    })
    .await?;

    let workspace = run.volume.dirs.git_workspace();
    let must_only_read = !run.spec.kind.changes_code();
    let changes = if must_only_read {
        workspace.mutations().await?.sentence("`setup`")
    } else {
        None
    };

    match workspace.update_baseline(hidden_paths).await {
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            return Ok(SetupOutcome::Failed(format!("`setup` {error}")));
        }
        settled => settled.context("cannot read the workspace")?,
    }
    if must_only_read {
        workspace.fingerprint().await?;
    }
    Ok(changes.map_or(SetupOutcome::Done, SetupOutcome::ChangedTheCommit))
}
