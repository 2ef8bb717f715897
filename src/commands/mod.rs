//! A file for each command.

mod allow;
mod approve;
mod config;
mod daemon;
pub mod diff;
mod discard;
mod evidence;
mod image;
mod jobs;
mod kill;
pub mod logs;
mod pause;
mod poll;
mod retry;
mod show;
mod status;
mod submit;

use std::path::Path;

use anyhow::{Context, Result};
use clap::Subcommand;
use cordon_proto::{
    Client,
    v1::{Job, JobDetail, JobRequest, WatchRequest},
};

use crate::{Places, demo, output::Format, signals};

#[derive(Subcommand)]
pub enum Command {
    /// Run everything on a sample repository, with no key or network
    Demo(demo::Args),
    /// Run the daemon in the foreground
    Daemon,
    /// Work with the config file
    #[command(subcommand)]
    Config(config::Command),
    /// Work with worker images
    #[command(subcommand)]
    Image(image::Command),
    /// Show the queue, and any trouble with a repository
    Status(Format),
    /// Poll now, and return when that poll is over
    Poll(Format),
    /// List jobs, newest first
    Jobs(jobs::Args),
    /// Show a job and its plan
    Show(OneJob),
    /// Print a worker's output
    Logs(logs::Args),
    /// Print the change that a job made, or reviewed
    Diff(diff::Args),
    /// Print what the gateway saw of a run: tool calls, tokens and refusals
    Evidence(evidence::Args),
    /// Queue work for a local repository
    Submit(submit::Args),
    /// Publish a job's plan
    Approve(approve::Args),
    /// Run a job again. A fix starts from today's code
    Retry(retry::Args),
    /// Let a job reach a destination that it was denied
    Allow(allow::Args),
    /// End a job without publishing it
    Discard(OneJob),
    /// Stop a job and its worker now
    Kill(OneJob),
    /// Start no more runs. Those that have started go on
    Pause(pause::Args),
    /// Undo a pause
    Resume(pause::Args),
}

#[derive(clap::Args)]
pub struct OneJob {
    /// The job's id
    job: u64,
    #[command(flatten)]
    format: Format,
}

pub async fn run(command: Option<Command>, places: &Places) -> Result<()> {
    let Some(command) = command else {
        let socket = places.socket()?;
        return tokio::select! {
            ended = cordon_console::run(&socket) => ended,
            () = signals::stop()? => Ok(()),
        };
    };
    let client = places.connect();
    match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Daemon => daemon::run(places).await,
        Command::Config(command) => config::run(command, places).await,
        Command::Image(command) => image::run(command, places).await,
        Command::Status(args) => status::run(args, client.await?).await,
        Command::Poll(args) => poll::run(args, client.await?).await,
        Command::Jobs(args) => jobs::run(args, client.await?).await,
        Command::Show(args) => show::run(args, client.await?).await,
        Command::Logs(args) => logs::run(args, client.await?).await,
        Command::Diff(args) => diff::run(args, client.await?).await,
        Command::Evidence(args) => evidence::run(args, client.await?).await,
        Command::Submit(args) => submit::run(args, client.await?).await,
        Command::Approve(args) => approve::run(args, client.await?).await,
        Command::Retry(args) => retry::run(args, client.await?).await,
        Command::Allow(args) => allow::run(args, client.await?).await,
        Command::Discard(args) => discard::run(args, client.await?).await,
        Command::Kill(args) => kill::run(args, client.await?).await,
        Command::Pause(args) => pause::run(args, true, client.await?).await,
        Command::Resume(args) => pause::run(args, false, client.await?).await,
    }
}

pub async fn load(client: &mut Client, job: u64) -> Result<(Job, JobDetail)> {
    let mut detail = client.get_job(JobRequest { job }).await?.into_inner();
    Ok((detail.job.take().context("the daemon sent no job")?, detail))
}

/// Returns the job as soon as `wanted` is true of it.
pub async fn wait_for(client: &mut Client, id: u64, wanted: impl Fn(&Job) -> bool) -> Result<Job> {
    let (_, cursor) = cordon_proto::list_jobs(client, 1).await?;
    let (mut job, _) = load(client, id).await?;
    let mut changes = client.watch(WatchRequest { cursor }).await?.into_inner();
    while !wanted(&job) {
        let change = changes.message().await?.context("the daemon has stopped")?;
        job = change.job.filter(|changed| changed.id == id).unwrap_or(job);
    }
    Ok(job)
}

/// The daemon has another working directory, so a relative path is made absolute.
fn repo_argument(repo: String) -> Result<String> {
    let is_relative = [".", ".."].iter().any(|start| Path::new(&repo).starts_with(start));
    Ok(if is_relative { std::path::absolute(&repo)?.to_string_lossy().into() } else { repo })
}
