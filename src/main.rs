//! The `cordon` program. Only this crate sees both the daemon and the console.

mod commands;
mod demo;
mod json;
mod names;
mod output;
mod signals;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use clap::{Args, Parser, builder::FalseyValueParser};
use commands::Command;
use cordon_console::{Look, text::visible_lines};
use cordon_daemon::config;
use cordon_proto::Client;

/// Runs coding agents in sandboxes, and publishes only what you approve.
///
/// With no command, it opens the console.
#[derive(Parser)]
#[command(
    version,
    after_help = "Examples:
  cordon demo                 Try it all, with no key or network
  cordon doctor               Test the config and the sandbox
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

#[derive(Args)]
struct Places {
    /// The config file [default: config.toml in your config directory]
    #[arg(long, global = true, env = "CORDON_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The daemon's socket [default: from the config]
    #[arg(long, global = true, value_name = "PATH")]
    socket: Option<PathBuf>,
}

impl Places {
    fn config(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(config::default_file)
    }

    fn socket(&self) -> Result<PathBuf> {
        match &self.socket {
            Some(socket) => Ok(std::path::absolute(socket)?),
            None => Ok(config::find_socket(self.config.as_deref())?),
        }
    }

    /// The state directory, unless --socket names a daemon that the config is not about.
    fn own_state(&self) -> Option<PathBuf> {
        let (state, socket) = config::find_state(&self.config()).ok()?;
        self.socket().is_ok_and(|asked| asked == socket).then_some(state)
    }

    async fn connect(&self) -> Result<Client> {
        Ok(cordon_proto::connect(&self.socket()?).await?)
    }
}

fn main() -> ExitCode {
    let Cli { places, ascii, light, command } = Cli::parse();
    let usual = Look::from_env();
    let look = Look { ascii: ascii || usual.ascii, light: light || usual.light, ..usual };
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(commands::run(command, &places, look));
        // A walk of a huge workspace need not hold up a stop. The next daemon does it again.
        runtime.shutdown_background();
        outcome
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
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
            "the connection to the daemon broke\nCheck that it still runs, with `cordon status`.".into()
        }
        Some(status) => status.message().into(),
        None => format!("{error:#}"),
    }
}
