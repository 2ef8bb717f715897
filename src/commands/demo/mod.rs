//! `cordon demo` runs a real daemon and real containers, on a sample repository with a scripted
//! worker.

mod headless;
mod image;
mod requests;
mod sample;

use std::{
    fs,
    io::{self, IsTerminal},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use cordon_console::Look;
use cordon_daemon::{
    Daemon,
    admin::Engine,
    config::{self, Config},
};
use cordon_proto::{Client, v1::Job};
use serde_json::json;

use crate::{calls::wait_for_job, output, signals};

const WORKER: &str = include_str!("../../../assets/demo/worker.sh");
/// The sample repository's directory, beside the config.
const REPO_DIRECTORY: &str = "till";

/// Try Cordon on a sample repository, with no key or network
///
/// The demo starts a daemon of its own, queues some jobs and opens the console. A script stands in
/// for the coding agent. The demo removes everything that it made when you quit.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cordon demo\n  cordon demo --headless")]
pub struct Args {
    /// Open no console. Instead take a proven fix from request to branch, catch a fix that skips a
    /// test, run the reviews, and print each step
    #[arg(long)]
    headless: bool,
    /// Run the scripted worker on this host with no sandbox, if you have no container engine
    #[arg(long)]
    host: bool,
}

/// Runs the demo, and then removes its directory, its containers and its image.
pub async fn run(args: Args, look: Look) -> Result<()> {
    ensure!(
        args.headless || io::stdout().is_terminal(),
        "the demo's console needs a terminal\nUse `cordon demo --headless`."
    );

    // Signals are caught from here on, so that an interrupted demo cleans up too.
    let stop = signals::stop()?;
    if args.host {
        let sandbox = "executor = 'host'\ntrust_host = true";
        return run_daemon(&args, look, sandbox, stop).await;
    }

    let engine = find_engine().await?;
    let image = engine.import(image::archive()?, None).await?;
    let sandbox = format!("image = '{image}'\nmemory = '256MiB'");

    let outcome = run_daemon(&args, look, &sandbox, stop).await;
    let removed = engine.remove_image(&image).await;
    outcome?;
    removed
}

async fn find_engine() -> Result<Engine> {
    let suggest_the_host = |cause: String| {
        anyhow!(
            "{cause}\nOr run the demo's scripted worker on this host, with no sandbox: \
             `cordon demo --host`."
        )
    };

    let engine = Engine::at(config::default_engine().map_err(suggest_the_host)?);
    engine
        .check()
        .await
        .map_err(|error| suggest_the_host(format!("{error:#}")))?;
    Ok(engine)
}

/// Runs a daemon in a temporary directory for as long as the demo lasts, or until `stop`.
///
/// `sandbox` is the text of the config's `[sandbox]` table.
async fn run_daemon(
    args: &Args,
    look: Look,
    sandbox: &str,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let directory = tempfile::Builder::new()
        .prefix("cordon-demo-")
        .tempdir()
        .context("cannot make a temporary directory. Check TMPDIR")?;
    let repo = directory.path().join(REPO_DIRECTORY);
    sample::create(&repo)?;
    let config = write_config(directory.path(), sandbox)?;

    let daemon = Daemon::start(config.clone(), None).await?;
    let mut outcome = Ok(());
    let until_the_demo_ends = async {
        outcome = tokio::select! {
            ended = demonstrate(args, look, &config.socket, &repo) => ended,
            () = stop => Err(anyhow!("the demo was interrupted")),
        };
    };
    let ran = daemon.run_for_the_last_time(until_the_demo_ends).await;
    let removed = directory.close();

    outcome?;
    ran?;
    removed.context("cannot remove the demo's directory")
}

fn write_config(directory: &Path, sandbox: &str) -> Result<Config> {
    let command = json!(["sh", "-c", WORKER]);
    let name = requests::REPO;
    let text = format!(
        "state_dir = 'state'\n\
         workers = 3\n\
         [worker]\n\
         harness = 'custom'\n\
         command = {command}\n\
         [sandbox]\n\
         {sandbox}\n\
         [[repo]]\n\
         name = '{name}'\n\
         path = '{REPO_DIRECTORY}'\n\
         verify = ['sh', 'test.sh']\n"
    );

    let file = directory.join("config.toml");
    fs::write(&file, text)?;
    Ok(Config::load(&file)?)
}

async fn demonstrate(args: &Args, look: Look, socket: &Path, repo: &Path) -> Result<()> {
    let client = cordon_proto::connect(socket).await?;
    if args.headless {
        return headless::run(client, repo, args.host).await;
    }

    queue_sample_jobs(client, args.host).await?;
    cordon_console::run(socket, look).await
}

/// Queues every sample job, and returns once the console has something to show.
async fn queue_sample_jobs(mut client: Client, on_host: bool) -> Result<()> {
    requests::SLOW.submit(&mut client).await?;

    // Reviews never run on the host.
    if !on_host {
        for branch in &sample::BRANCHES {
            requests::submit_review(&mut client, branch).await?;
        }
    }

    requests::CURRENCIES.submit(&mut client).await?;
    requests::LEADING_ZERO.submit(&mut client).await?;
    // This job is the newest, so the console opens on it.
    let newest = requests::DISCOUNT.submit(&mut client).await?;

    output::line("Starting the sample jobs…")?;
    wait_for_job(&mut client, newest, has_finished_or_stalled).await?;
    Ok(())
}

/// Returns whether the job has finished its run, or is waiting to try again after a failure.
fn has_finished_or_stalled(job: &Job) -> bool {
    let is_backing_off = job.wait.as_ref().is_some_and(|wait| wait.until.is_some());
    !job.is_under_way() || is_backing_off
}
