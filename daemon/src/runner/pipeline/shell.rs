//! Runs an operator's shell, in a fresh sandbox that holds a job's changes.
//!
//! The shell is a step of the job's latest run, but the job stays as it is. A shell is never
//! adopted: it ends with its client, and with the daemon.

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use futures_util::{StreamExt, stream::BoxStream};
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    checkout::{create_volume, remove_volume},
    context::RunContext,
    prepare::{SetupOutcome, compare, fill_workspace, pin_base, run_setup},
    stage_error::StageResult,
    step::{get_ready, run_command, start_ahead},
};
use crate::{
    domain::{
        ids::{Digest, Sha, Step},
        job::{Job, Kind},
        policy::spend::Spend,
        sandbox::{Confinement, Network, StepCommand, StepSpec},
    },
    git::{CaptureError, PrivateGitDir},
    runner::shared::{Repo, Shared, agent_spec::agent_spec},
    sandbox::{Ending, ShellInput},
};

const STEPS: [Step; 2] = [Step::ShellSetup, Step::Shell];
const TIME_LIMIT: Duration = Duration::from_hours(12);
/// How long a client may take to read what a shell printed just before its end.
const DRAIN_TIME: Duration = Duration::from_secs(30);
const BEST_SHELL: &str = "command -v bash >/dev/null && exec bash; exec sh";
/// Every image that knows any terminal knows this one.
const TERMINAL_TYPE: &str = "xterm";

/// What a shell is opened on.
pub struct ShellOf {
    pub repo: Arc<Repo>,
    /// The job, with the base that the changes were made on.
    pub job: Job,
    /// The plan that has the changes. Without one, the shell gets the job's own commit.
    pub changes: Option<Digest>,
    /// Those changes add a secret, which no code beside it may be able to send anywhere.
    pub has_a_secret: bool,
    /// The program and its arguments. If it is empty, the image's shell is run.
    pub command: Vec<String>,
    /// Read what the workspace holds in the end.
    pub captures: bool,
}

/// The operator's end of a shell.
pub struct Operator {
    /// The first item must be the terminal's size.
    pub input: BoxStream<'static, ShellInput>,
    pub output: mpsc::Sender<ShellOutput>,
}

/// What an operator is sent.
pub enum ShellOutput {
    /// A sentence of Cordon's own.
    Note(String),
    /// The shell has started, and takes input from now on.
    Started,
    /// What the shell printed. It may be hostile.
    Bytes(Vec<u8>),
}

/// How a shell ended.
pub struct ShellEnd {
    pub status: i32,
    /// The files that it left, if they were wanted, and the git directory that has them.
    pub captured: Option<(Sha, PrivateGitDir)>,
    /// Why those files lack the ones that were made in the shell.
    pub too_large: Option<String>,
}

/// Runs a shell to its end. [`clear_shell`] must follow, whatever this returns.
pub async fn run_shell(
    shared: &Shared,
    mut shell: ShellOf,
    operator: Operator,
    cancel: &CancellationToken,
) -> Result<ShellEnd, String> {
    let running = async {
        shell.job.progress.next_run.starts_from = shell.changes.clone();
        let run = RunContext::load(shared, shell.repo.clone(), shell.job.clone(), cancel).await?;
        let run = run.with_agent(Step::Shell, spec_of_the_job(&shell), Spend::default());
        open(&run, &shell, operator).await
    };
    running.await.map_err(|error| error.into_message())
}

/// Removes the sandboxes and the files of a shell that has ended.
pub async fn clear_shell(shared: &Shared, repo: Arc<Repo>, job: Job) -> anyhow::Result<()> {
    let cancel = CancellationToken::new();
    let spec = agent_spec(&repo.config, &job.origin);
    let run = RunContext::load(shared, repo, job, &cancel).await?;
    let run = run.with_agent(Step::Shell, spec, Spend::default());
    remove_volume(&run, &run.volume, &STEPS).await
}

/// The shell gets what a new run of the job would get today.
fn spec_of_the_job(shell: &ShellOf) -> StepSpec {
    let mut spec = agent_spec(&shell.repo.config, &shell.job.origin);
    if shell.has_a_secret
        && let Confinement::Isolated(sandbox) = &mut spec.confinement
    {
        sandbox.reach.network = Network::None;
        sandbox.reach.allow.clear();
        sandbox.reach.routes.clear();
        spec.setup = None;
    }
    spec
}

async fn open(run: &RunContext<'_>, shell: &ShellOf, operator: Operator) -> StageResult<ShellEnd> {
    let output = operator.output.clone();
    if shell.has_a_secret {
        let text = "The change adds a secret, so this shell has no network and no `setup`.";
        note(&output, text).await;
    }

    if shell.changes.is_none() && run.job.origin.kind.changes_code() {
        note(&output, "The job has no changes, so this is its base.").await;
    }

    let spec = spec_of_the_shell(&run.spec, &shell.command);
    // An earlier daemon may have left a shell.
    remove_volume(run, &run.volume, &STEPS).await?;
    create_volume(run, &run.volume).await?;
    let (ahead, filled) = tokio::join!(
        start_ahead(run, Step::Shell, &spec),
        run.unless_cancelled(fill(run))
    );
    filled?;

    if let Some(setup) = &run.spec.setup {
        note(&output, "Running `setup`.").await;
        if let SetupOutcome::Failed(cause) = run_setup(run, Step::ShellSetup, setup, &[]).await? {
            let id = run.job.id;
            let text = format!("{cause}. See `cordon logs {id} --step shell_setup`.");
            note(&output, text).await;
            run.volume.dirs.git_workspace().update_baseline(&[]).await?;
        }
    }

    let id = run.job.run().step(Step::Shell);
    run.shared.store.store_step(id, spec.clone()).await?;
    let ready = get_ready(run, Step::Shell, &spec, ahead?).await?;

    let mut connected = pin!(connect(run, operator));
    let mut running = pin!(run_command(run, Step::Shell, &spec, Some(ready)));
    let ran = tokio::select! {
        connected = &mut connected => {
            connected?;
            running.await?
        }
        ran = &mut running => {
            let ran = ran?;
            // The last output may still be on its way.
            timeout(DRAIN_TIME, connected).await.ok();
            ran
        }
    };

    let mut end = ShellEnd {
        status: 0,
        captured: None,
        too_large: None,
    };
    if let Some(failure) = ran.failure {
        end.status = match failure.ending {
            Ending::Exited(status) => status,
            _ => {
                note(&output, failure.text).await;
                1
            }
        };
    }
    if shell.captures {
        let workspace = run.volume.dirs.git_workspace();
        let base = &run.job.progress.base.commit;
        let capture = match workspace.capture(base, true).await {
            // A build directory that git does not ignore must not cost the operator their edits.
            Err(CaptureError::TooLarge(why)) => {
                end.too_large = Some(why);
                workspace.capture_without_new_files(base).await?
            }
            capture => capture?,
        };
        for remark in &capture.remarks {
            note(&output, remark).await;
        }

        let tree = match capture.tree {
            Some(tree) => tree,
            None => workspace.private_git.tree_of(base).await?,
        };
        end.captured = Some((tree, workspace.private_git));
    }
    Ok(end)
}

fn spec_of_the_shell(of_the_job: &StepSpec, command: &[String]) -> StepSpec {
    let command = match command {
        [] => ["sh", "-c", BEST_SHELL].map(String::from).into(),
        given => given.into(),
    };
    let mut spec = of_the_job.for_command(&StepCommand {
        command,
        timeout: TIME_LIMIT,
        confinement: of_the_job.confinement.clone(),
    });

    spec.is_a_shell = true;
    spec.env
        .entry("TERM".into())
        .or_insert(TERMINAL_TYPE.into());
    spec
}

async fn fill(run: &RunContext<'_>) -> StageResult<()> {
    let mut changed_by_a_fork = Vec::new();
    if run.job.origin.kind != Kind::Review {
        pin_base(run).await?;
    } else {
        let files = compare(run).await?.files.into_iter();
        changed_by_a_fork.extend(
            files
                .map(|file| file.path)
                .filter(|_| run.job.origin.is_fork()),
        );
    }
    fill_workspace(run, &[], &changed_by_a_fork).await
}

/// Joins the operator to the shell. Returns when the shell's output has ended, or nobody takes it.
async fn connect(run: &RunContext<'_>, mut operator: Operator) -> anyhow::Result<()> {
    let opening = run.executor();
    let opened = opening.open_terminal(run.job.run().step(Step::Shell)).await;
    let (mut screen, mut keyboard) = opened.context("cannot attach to the shell")?;
    operator.output.send(ShellOutput::Started).await.ok();

    let typing = async {
        while let Some(input) = operator.input.next().await {
            if keyboard.send(&input).await.is_err() {
                break;
            }
        }
        std::future::pending().await
    };
    let showing = async {
        while let Some(bytes) = screen.next().await {
            if operator
                .output
                .send(ShellOutput::Bytes(bytes))
                .await
                .is_err()
            {
                break;
            }
        }
    };
    tokio::select! {
        () = typing => {}
        () = showing => {}
    }
    Ok(())
}

/// A client that has gone needs no note.
async fn note(output: &mpsc::Sender<ShellOutput>, text: impl Into<String>) {
    output.send(ShellOutput::Note(text.into())).await.ok();
}
