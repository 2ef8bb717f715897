//! The `cordon` program. Only this crate sees both the daemon and the console.

mod calls;
mod commands;
mod json;
mod names;
mod output;
mod places;
mod progress;
mod signals;

use std::{
    io::{self, Write},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, builder::FalseyValueParser};
use commands::Command;
use cordon_console::{Look, text::visible_lines};
use places::Places;

/// Runs coding agents in sandboxes, and publishes only what you approve.
///
/// With no command, it opens the console.
#[derive(Parser)]
#[command(
    version,
    next_help_heading = "For every command",
    after_help = "Examples:
  cordon demo                 Try it all, with no key or network
  cordon init                 Set it up for the repository that you are in
  cordon daemon               Work the queue
  cordon                      Open the console
  cordon show acme/app#7      Read a job, by its issue or its id"
)]
struct Cli {
    #[command(flatten)]
    places: Places,
    /// Draw the console in ASCII alone [default: if the locale is not UTF-8]
    #[arg(long, global = true, env = "CORDON_ASCII", value_parser = FalseyValueParser::new())]
    ascii: bool,
    /// Use colours for a light background [default: if COLORFGBG says so]
    #[arg(long, global = true, env = "CORDON_LIGHT", value_parser = FalseyValueParser::new())]
    light: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

fn main() -> ExitCode {
    let Cli {
        places,
        ascii,
        light,
        command,
    } = Cli::parse();
    let usual = Look::from_env();
    let look = Look {
        ascii: ascii || usual.ascii,
        light: light || usual.light,
        ..usual
    };
    let outcome = tokio::runtime::Runtime::new()
        .map_err(Into::into)
        .and_then(|runtime| {
            let outcome = runtime.block_on(commands::run(command, &places, look, Cli::command));
            // A walk of a huge workspace need not hold up a stop. The next daemon does it again.
            runtime.shutdown_background();
            outcome
        });
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    // If even this cannot be written, the exit status still tells.
    writeln!(io::stderr(), "error: {}", visible_lines(&explain(&error))).ok();
    ExitCode::FAILURE
}

fn explain(error: &anyhow::Error) -> String {
    match error.downcast_ref::<tonic::Status>() {
        // Only a failure of the connection has a source.
        Some(status) if std::error::Error::source(status).is_some() => {
            "the connection to the daemon broke\nCheck that it still runs, with `cordon status`."
                .into()
        }
        Some(status) => status.message().into(),
        None => format!("{error:#}"),
    }
}
