use std::io::{self, IsTerminal};

use anyhow::Result;
use cordon_daemon::{Daemon, config::Config};

use crate::{places::Places, signals};

#[derive(clap::Args)]
pub struct Args {
    /// How it logs to standard error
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
    #[default]
    Text,
    /// An object on each line
    Json,
}

pub async fn run(args: Args, places: &Places) -> Result<()> {
    let (stop, hang_up) = (signals::stop_a_service()?, signals::hang_up()?);
    let config = Config::load(&places.config())?;
    // The level is fixed: the HTTP libraries' debug output is no place to trust with a token.
    let log = tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match args.log_format {
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    let socket = places.named_socket().map(std::path::absolute).transpose()?;
    Daemon::start(config, socket)
        .await?
        .run_as_a_service(stop, hang_up)
        .await
}
