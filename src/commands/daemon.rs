//! `cordon daemon` sets up logging and runs the daemon.

use std::io::{self, IsTerminal};

use anyhow::Result;
use cordon_daemon::{Daemon, config::Config};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

use crate::{locations::Locations, signals};

/// Run the daemon, which takes requests, runs jobs and publishes what you approve
///
/// The daemon stays in the foreground and logs to standard error. Most other commands need it to be
/// running. Ctrl-C or SIGTERM stops it, and SIGHUP makes it read its config again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon daemon --log-format json")]
pub struct Args {
    /// The format of the daemon's log
    #[arg(
        long,
        value_enum,
        default_value_t,
        env = "CORDON_LOG_FORMAT",
        value_name = "FORMAT"
    )]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum LogFormat {
    /// Lines for a person to read
    #[default]
    Text,
    /// One JSON object on each line
    Json,
}

/// Runs the daemon until a signal stops it.
pub async fn run(args: Args, locations: &Locations) -> Result<()> {
    let stop = signals::stop_a_service()?;
    let hang_up = signals::hang_up()?;
    let config = Config::load(&locations.config())?;
    start_logging(args.log_format);

    let socket = locations
        .named_socket()
        .map(std::path::absolute)
        .transpose()?;
    let daemon = Daemon::start(config, socket).await?;
    daemon.run_as_a_service(stop, hang_up).await
}

fn start_logging(format: LogFormat) {
    // The level is fixed, because the HTTP libraries' debug output could contain a token.
    let subscriber = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);

    // Cordon reports a cluster's troubles itself, and only once.
    let only_ours = Targets::new()
        .with_default(LevelFilter::INFO)
        .with_target("kube", LevelFilter::OFF);
    match format {
        LogFormat::Text => {
            let subscriber = subscriber.with_ansi(io::stderr().is_terminal());
            subscriber.finish().with(only_ours).init();
        }
        LogFormat::Json => {
            let subscriber = subscriber.json().flatten_event(true);
            subscriber.finish().with(only_ours).init();
        }
    }
}
