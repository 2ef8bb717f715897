//! Parses the command line, and hands it to the command that it names.
//!
//! Doc comments in this file and on each command's `Args` are the text of `--help`.

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand, builder::FalseyValueParser};
use cordon_console::Look;

use crate::{
    commands::{
        allow, amend, answer, approve, ask, audit, backup, browse, completions, config, daemon,
        demo, diff, discard, doctor, edit, events, evidence, export, gc, image, init, jobs, kill,
        logs, man, metrics, pause, poll, propose, rebase, reload, replan, report, repos, restore,
        retry, shell, show, status, stop_all, submit, wait, why,
    },
    locations::Locations,
    signals,
};

/// Cordon runs coding agents in sandboxes, and publishes only what you approve.
///
/// The daemon turns each request, such as a labelled issue, into a job. An agent works on the job
/// in a sandbox. The result is a plan: the commit and the text that Cordon would publish. You read
/// the plan, and then approve it, retry the job or discard it.
///
/// With no command, Cordon opens the console, where you can do all of this with the keyboard.
#[derive(Parser)]
#[command(
    version,
    next_help_heading = "For every command",
    after_help = "Examples:
  cordon demo                 Try Cordon on a sample, with no key or network
  cordon init                 Set Cordon up for the repository that you are in
  cordon daemon               Start the daemon, which runs the jobs
  cordon                      Open the console
  cordon show acme/app#7      Read the job for an issue"
)]
pub struct Cli {
    #[command(flatten)]
    locations: Locations,
    /// Draw the console with ASCII characters only [default: if the locale is not UTF-8]
    #[arg(long, global = true, env = "CORDON_ASCII", value_parser = FalseyValueParser::new())]
    ascii: bool,
    /// Use colours that suit a light background [default: if COLORFGBG says that it is light]
    #[arg(long, global = true, env = "CORDON_LIGHT", value_parser = FalseyValueParser::new())]
    light: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

// `--help` lists the commands in this order. Each takes its text from the type that it holds.
#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Init(Box<init::Args>),
    Daemon(daemon::Args),
    Reload(reload::Args),
    #[command(subcommand)]
    Config(config::Command),
    #[command(subcommand)]
    Image(image::Command),
    Status(status::Args),
    Poll(poll::Args),
    Jobs(jobs::Args),
    Show(show::Args),
    Wait(wait::Args),
    Events(events::Args),
    Logs(logs::Args),
    Diff(diff::Args),
    Evidence(evidence::Args),
    Browse(browse::Args),
    Export(export::Args),
    Repos(repos::Args),
    Report(report::Args),
    Why(why::Args),
    Submit(submit::Args),
    Approve(approve::Args),
    Edit(edit::Args),
    Amend(amend::Args),
    Rebase(rebase::Args),
    Propose(propose::Args),
    Shell(shell::Args),
    Ask(ask::Args),
    Retry(retry::Args),
    Allow(allow::Args),
    Answer(answer::Args),
    Replan(replan::Args),
    Discard(discard::Args),
    Kill(kill::Args),
    Pause(pause::PauseArgs),
    Resume(pause::ResumeArgs),
    StopAll(stop_all::Args),
    #[command(subcommand)]
    Audit(audit::Command),
    Gc(gc::Args),
    Metrics(metrics::Args),
    Backup(backup::Args),
    Restore(restore::Args),
    Doctor(doctor::Args),
    Completions(completions::Args),
    Man(man::Args),
}

impl Cli {
    /// Runs the command that was named, or opens the console if none was.
    pub async fn run(self) -> Result<()> {
        let mut look = Look::from_env();
        look.ascii |= self.ascii;
        look.light |= self.light;

        match self.command {
            Some(command) => dispatch(command, &self.locations, look).await,
            None => open_console(&self.locations, look).await,
        }
    }
}

async fn open_console(locations: &Locations, look: Look) -> Result<()> {
    let socket = locations.socket()?;
    // The console catches SIGINT itself, since that signal can be meant for a job's shell.
    tokio::select! {
        ended = cordon_console::run(&socket, look) => ended,
        () = signals::stop_unless_interrupted()? => Ok(()),
    }
}

async fn dispatch(command: Command, locations: &Locations, look: Look) -> Result<()> {
    // Nothing connects until a command awaits this.
    let client = locations.connect();

    match command {
        // These commands work with no daemon running.
        Command::Audit(command) => audit::run(command, locations).await,
        Command::Backup(args) => backup::run(args, locations),
        Command::Completions(args) => completions::run(args, Cli::command()),
        Command::Config(command) => config::run(command, locations).await,
        Command::Daemon(args) => daemon::run(args, locations).await,
        Command::Demo(args) => demo::run(args, look).await,
        Command::Doctor(args) => doctor::run(args, locations).await,
        Command::Image(command) => image::run(command, locations).await,
        Command::Init(args) => init::run(*args, locations).await,
        Command::Man(args) => man::run(args, Cli::command()),
        Command::Restore(args) => restore::run(args, locations).await,
        Command::StopAll(args) => stop_all::run(args, locations).await,

        // These commands ask the daemon.
        Command::Allow(args) => allow::run(args, client.await?).await,
        Command::Amend(args) => amend::run(args, client.await?).await,
        Command::Answer(args) => answer::run(args, client.await?).await,
        Command::Ask(args) => ask::run(args, client.await?).await,
        Command::Approve(args) => approve::run(args, client.await?).await,
        Command::Browse(args) => browse::run(args, client.await?).await,
        Command::Diff(args) => diff::run(args, client.await?).await,
        Command::Discard(args) => discard::run(args, client.await?).await,
        Command::Edit(args) => edit::run(args, client.await?).await,
        Command::Events(args) => events::run(args, client.await?).await,
        Command::Evidence(args) => evidence::run(args, client.await?).await,
        Command::Export(args) => export::run(args, client.await?).await,
        Command::Gc(args) => gc::run(args, client.await?).await,
        Command::Jobs(args) => jobs::run(args, client.await?).await,
        Command::Kill(args) => kill::run(args, client.await?).await,
        Command::Logs(args) => logs::run(args, client.await?).await,
        Command::Metrics(_) => metrics::run(client.await?).await,
        Command::Pause(args) => pause::pause(args, client.await?).await,
        Command::Poll(args) => poll::run(args, client.await?).await,
        Command::Propose(args) => propose::run(args, client.await?).await,
        Command::Rebase(args) => rebase::run(args, client.await?).await,
        Command::Reload(args) => reload::run(args, client.await?).await,
        Command::Replan(args) => replan::run(args, client.await?).await,
        Command::Report(args) => report::run(args, client.await?).await,
        Command::Repos(args) => repos::run(args, client.await?).await,
        Command::Resume(args) => pause::resume(args, client.await?).await,
        Command::Retry(args) => retry::run(args, client.await?).await,
        Command::Shell(args) => shell::run(args, client.await?).await,
        Command::Show(args) => show::run(args, client.await?).await,
        Command::Status(args) => status::run(args, client.await?).await,
        Command::Submit(args) => submit::run(args, client.await?).await,
        Command::Wait(args) => wait::run(args, client.await?).await,
        Command::Why(args) => why::run(args, client.await?).await,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// clap falls back on the doc comment of a flattened type, which several commands share.
    #[test]
    fn each_command_has_a_description_of_its_own_and_describes_its_arguments() {
        let mut descriptions = HashSet::new();
        let mut commands = vec![Cli::command()];

        while let Some(command) = commands.pop() {
            let name = command.get_name();
            let description = command.get_about().expect(name).to_string();
            assert!(descriptions.insert(description), "{name}");

            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{name} {argument:?}");
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }

    #[test]
    fn no_two_arguments_or_groups_clash() {
        Cli::command().debug_assert();
    }
}
