//! Which config and which daemon a command is about.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use cordon_daemon::config;
use cordon_proto::Client;

#[derive(Args)]
pub struct Places {
    /// The config file [default: config.toml in your config directory, or else in /etc/cordon]
    #[arg(long, global = true, env = "CORDON_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The daemon's socket [default: from the config]
    #[arg(long, global = true, value_name = "PATH")]
    socket: Option<PathBuf>,
}

impl Places {
    pub fn config(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(config::default_file)
    }

    pub fn named_config(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    pub fn named_socket(&self) -> Option<&Path> {
        self.socket.as_deref()
    }

    pub fn socket(&self) -> Result<PathBuf> {
        match &self.socket {
            Some(socket) => Ok(std::path::absolute(socket)?),
            None => Ok(config::find_socket(self.config.as_deref())?),
        }
    }

    /// The state directory, unless --socket names a daemon that the config is not about.
    pub fn own_state(&self) -> Option<PathBuf> {
        let (state, socket) = config::find_state(&self.config()).ok()?;
        self.socket()
            .is_ok_and(|asked| asked == socket)
            .then_some(state)
    }

    pub async fn connect(&self) -> Result<Client> {
        Ok(cordon_proto::connect(&self.socket()?).await?)
    }
}
