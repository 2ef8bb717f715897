use std::io::{self, IsTerminal};

use anyhow::Result;
use cordon_daemon::{Daemon, config::Config};

use crate::{Places, signals};

pub async fn run(places: &Places) -> Result<()> {
    let mut config = Config::load(&places.config())?;
    if places.socket.is_some() {
        config.socket = places.socket()?;
    }
    // The level is fixed: the HTTP libraries' debug output is no place to trust with a token.
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .init();
    let stop = signals::stop()?;
    Daemon::start(config).await?.run(stop).await
}
