//! A file for each command.

mod allow;
mod answer;
mod approve;
mod audit;
mod backup;
mod browse;
mod completions;
mod config;
mod daemon;
mod demo;
mod diff;
mod discard;
mod doctor;
mod edit;
mod events;
mod evidence;
mod export;
mod gc;
mod image;
mod init;
mod jobs;
mod kill;
mod logs;
mod man;
mod metrics;
mod pause;
mod poll;
mod reload;
mod replan;
mod repos;
mod restore;
mod retry;
mod show;
mod status;
mod stop_all;
mod submit;
mod wait;
mod why;

use anyhow::{Result, ensure};
use clap::Subcommand;
use cordon_console::Look;
use cordon_proto::{Client, v1::Job};
use tonic::{Response, Status};

use crate::{
    json,
    names::JobName,
    output::{self, Format},
    places::Places,
    signals,
};

#[derive(Subcommand)]
pub enum Command {
    /// Run everything on a sample repository, with no key or network
    Demo(demo::Args),
    /// Write a config for a repository, build its image, and test the set-up
    #[command(after_help = "Examples:
  cordon init                 Asks what it cannot find out
  sudo cordon init --system   The same, for the package's service
  cordon init --yes --repo acme/app --token-env BOT_TOKEN --harness codex --model NAME")]
    Init(Box<init::Args>),
    /// Run the daemon in the foreground
    #[command(after_help = "Example:\n  cordon daemon --log-format json")]
    Daemon(daemon::Args),
    /// Have the daemon read its config again
    Reload(Format),
    /// Work with the config file
    #[command(subcommand)]
    #[command(after_help = "Example:\n  cordon config show acme/app")]
    Config(config::Command),
    /// Work with worker images
    #[command(subcommand)]
    #[command(
        after_help = "Example:\n  cordon image build --harness codex --from docker.io/library/rust:1"
    )]
    Image(image::Command),
    /// Show the queue, and any trouble with a repository
    Status(Format),
    /// Poll now, and return when that poll is over
    Poll(Format),
    /// List jobs, newest first
    #[command(
        after_help = "Examples:\n  cordon jobs --state failed,killed\n  cordon jobs --search acme/app --json"
    )]
    Jobs(jobs::Args),
    /// Show a job and its plan
    #[command(after_help = "Example:\n  cordon show acme/app#7")]
    Show(OneJob),
    /// Return when a job needs a person or has ended. Fails unless it is done or awaits approval
    #[command(
        after_help = "Example:\n  cordon wait acme/app#7 --timeout 1h && cordon diff acme/app#7"
    )]
    Wait(wait::Args),
    /// Print each event as it happens
    #[command(
        after_help = "Example:\n  cordon events --json | jq -c 'select(.entry.state == \"done\")'"
    )]
    Events(events::Args),
    /// Print a worker's output
    #[command(
        after_help = "Examples:\n  cordon logs -f acme/app#7\n  cordon logs 12 --run 1 --step verify"
    )]
    Logs(logs::Args),
    /// Print the change that a job made, or reviewed
    #[command(
        after_help = "Examples:\n  cordon diff 12 | git apply\n  cordon diff 12 --since-last"
    )]
    Diff(diff::Args),
    /// Print what the gateway saw of a run: tool calls, tokens and refusals
    #[command(after_help = "Example:\n  cordon evidence 12 --step setup")]
    Evidence(evidence::Args),
    /// Read the workspace of a job in quarantine
    #[command(after_help = "Example:\n  cordon browse 12 src/main.rs")]
    Browse(browse::Args),
    /// Write a job's patch, logs and evidence to one archive
    #[command(after_help = "Example:\n  cordon export 12 --output job-12.tar")]
    Export(export::Args),
    /// Show each repository's policy, troubles, and what it did not take
    Repos(Format),
    /// Say why an issue or a pull request was, or was not, taken
    #[command(after_help = "Example:\n  cordon why acme/app#7")]
    Why(why::Args),
    /// Queue work for a local repository
    #[command(
        after_help = "Examples:\n  cordon submit . \"Handle an empty list\" --body \"It panics in sum()\"\n  cordon submit . --review main..HEAD"
    )]
    Submit(submit::Args),
    /// Publish a job's plan
    #[command(after_help = "Example:\n  cordon approve 12 --plan DIGEST --wait")]
    Approve(approve::Args),
    /// Change a fix's commit message or pull request text, which makes a new plan
    #[command(
        after_help = "Example:\n  cordon edit 12 --plan DIGEST --title \"Handle an empty list\""
    )]
    Edit(edit::Args),
    /// Run a job again. A fix starts from today's code
    #[command(
        after_help = "Example:\n  cordon retry 12 --continue --note \"Keep the old flag working\""
    )]
    Retry(retry::Args),
    /// Let a job reach a destination that it was denied
    #[command(after_help = "Example:\n  cordon allow 12 static.crates.io:443")]
    Allow(allow::Args),
    /// Send or deny a write that waits on a credential route
    #[command(after_help = "Example:\n  cordon answer 12 REQUEST --deny")]
    Answer(answer::Args),
    /// Make a fix's plan again under the daemon's config, with no new run
    #[command(after_help = "Example:\n  cordon replan 12")]
    Replan(Jobs),
    /// End a job without publishing it
    #[command(after_help = "Example:\n  cordon discard 12 13 acme/app#7")]
    Discard(Jobs),
    /// Stop a job and its worker now
    #[command(after_help = "Example:\n  cordon kill acme/app#7")]
    Kill(OneJob),
    /// Start no more runs. Those that have started go on
    #[command(after_help = "Example:\n  cordon pause acme/app")]
    Pause(pause::Args),
    /// Undo a pause, or a stop-all
    #[command(after_help = "Example:\n  cordon resume acme/app")]
    Resume(pause::Args),
    /// Kill every run, revoke minted tokens, and hold all until `resume`. Works with the daemon dead
    StopAll(Format),
    /// Check, export or replay the audit log
    #[command(subcommand)]
    #[command(after_help = "Example:\n  cordon audit replay acme/app#7")]
    Audit(audit::Command),
    /// Clear the logs, plans and mirrors that are past their retention
    #[command(after_help = "Example:\n  cordon gc --dry-run")]
    Gc(gc::Args),
    /// Print the daemon's state for Prometheus
    Metrics,
    /// Write the database, the plans and the logs to one archive. The daemon may be running
    #[command(after_help = "Example:\n  cordon backup cordon.tar")]
    Backup(backup::Args),
    /// Fill an empty state directory from a backup
    #[command(after_help = "Example:\n  cordon restore cordon.tar")]
    Restore(restore::Args),
    /// Test the set-up, and probe a real sandbox
    #[command(after_help = "Example:\n  cordon doctor --drill")]
    Doctor(doctor::Args),
    /// Print a shell's completions
    #[command(
        after_help = "Example:\n  cordon completions bash >~/.local/share/bash-completion/completions/cordon"
    )]
    Completions(completions::Args),
    /// Write the man pages
    #[command(after_help = "Example:\n  cordon man ~/.local/share/man/man1")]
    Man(man::Args),
}

#[derive(clap::Args)]
pub struct OneJob {
    /// The job's id, or its issue or pull request as REPO#N
    job: JobName,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Jobs {
    /// One or more jobs, each by its id or as REPO#N
    #[arg(required = true, value_name = "JOB")]
    jobs: Vec<JobName>,
    #[command(flatten)]
    format: Format,
}

impl Jobs {
    /// One job's refusal does not stop the others. With `--json`, several jobs are printed as an array.
    async fn each(
        &self,
        mut client: Client,
        decide: impl AsyncFn(&mut Client, u64) -> Result<Response<Job>, Status>,
    ) -> Result<()> {
        let mut ids = Vec::new();
        for job in &self.jobs {
            ids.push(job.id(&mut client).await?);
        }
        if let [job] = ids[..] {
            return self.format.job(decide(&mut client, job).await?.get_ref());
        }
        let (mut decided, mut refusals) = (Vec::new(), Vec::new());
        for job in ids {
            match decide(&mut client, job).await {
                Ok(job) => decided.push(job.into_inner()),
                Err(refusal) => refusals.push(refusal.message().to_owned()),
            }
        }
        if self.format.json {
            output::json(&decided.iter().map(json::job).collect())?;
        } else {
            decided.iter().try_for_each(|job| self.format.job(job))?;
        }
        ensure!(refusals.is_empty(), "{}", refusals.join("\n"));
        Ok(())
    }
}

/// `whole` describes the command line, of which these are a part.
pub async fn run(
    command: Option<Command>,
    places: &Places,
    look: Look,
    whole: fn() -> clap::Command,
) -> Result<()> {
    let Some(command) = command else {
        let socket = places.socket()?;
        return tokio::select! {
            ended = cordon_console::run(&socket, look) => ended,
            () = signals::stop()? => Ok(()),
        };
    };
    let client = places.connect();
    match command {
        Command::Demo(args) => demo::run(args, look).await,
        Command::Init(args) => init::run(*args, places).await,
        Command::Completions(args) => completions::run(args, whole()),
        Command::Man(args) => man::run(args, whole()),
        Command::Daemon(args) => daemon::run(args, places).await,
        Command::Backup(args) => backup::run(args, places),
        Command::Restore(args) => restore::run(args, places).await,
        Command::Reload(args) => reload::run(args, client.await?).await,
        Command::Gc(args) => gc::run(args, client.await?).await,
        Command::Metrics => metrics::run(client.await?).await,
        Command::Config(command) => config::run(command, places).await,
        Command::Image(command) => image::run(command, places).await,
        Command::StopAll(args) => stop_all::run(args, places).await,
        Command::Audit(command) => audit::run(command, places).await,
        Command::Doctor(args) => doctor::run(args, places).await,
        Command::Status(args) => status::run(args, client.await?).await,
        Command::Poll(args) => poll::run(args, client.await?).await,
        Command::Jobs(args) => jobs::run(args, client.await?).await,
        Command::Wait(args) => wait::run(args, client.await?).await,
        Command::Events(args) => events::run(args, client.await?).await,
        Command::Show(args) => show::run(args, client.await?).await,
        Command::Logs(args) => logs::run(args, client.await?).await,
        Command::Diff(args) => diff::run(args, client.await?).await,
        Command::Evidence(args) => evidence::run(args, client.await?).await,
        Command::Browse(args) => browse::run(args, client.await?).await,
        Command::Export(args) => export::run(args, client.await?).await,
        Command::Repos(args) => repos::run(args, client.await?).await,
        Command::Why(args) => why::run(args, client.await?).await,
        Command::Edit(args) => edit::run(args, client.await?).await,
        Command::Submit(args) => submit::run(args, client.await?).await,
        Command::Approve(args) => approve::run(args, client.await?).await,
        Command::Retry(args) => retry::run(args, client.await?).await,
        Command::Answer(args) => answer::run(args, client.await?).await,
        Command::Allow(args) => allow::run(args, client.await?).await,
        Command::Replan(args) => replan::run(args, client.await?).await,
        Command::Discard(args) => discard::run(args, client.await?).await,
        Command::Kill(args) => kill::run(args, client.await?).await,
        Command::Pause(args) => pause::run(args, true, client.await?).await,
        Command::Resume(args) => pause::run(args, false, client.await?).await,
    }
}
