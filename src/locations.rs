//! Finds the config file, the state directory and the daemon that a command is about.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cordon_daemon::config;
use cordon_proto::Client;

/// The `--config` and `--socket` flags, which every command takes.
#[derive(clap::Args)]
pub struct Locations {
    /// Use this config file [default: ~/.config/cordon/config.toml, or else
    /// /etc/cordon/config.toml]
    #[arg(long, global = true, env = "CORDON_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Use the daemon on this Unix socket [default: the socket that the config names]
    #[arg(long, global = true, value_name = "PATH")]
    socket: Option<PathBuf>,
}

impl Locations {
    /// Returns the path of the config file, which need not exist.
    pub fn config(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(config::default_file)
    }

    /// Returns the config file only if `--config` or `CORDON_CONFIG` named one.
    pub fn named_config(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    /// Returns the socket only if `--socket` named one. The path may be relative.
    pub fn named_socket(&self) -> Option<&Path> {
        self.socket.as_deref()
    }

    /// Returns the daemon's socket, from `--socket` or else from the config.
    pub fn socket(&self) -> Result<PathBuf> {
        match &self.socket {
            Some(socket) => Ok(std::path::absolute(socket)?),
            None => Ok(config::find_socket(self.config.as_deref())?),
        }
    }

    /// Returns the state directory that the config names, whatever `--socket` says.
    pub fn state_dir(&self) -> Result<PathBuf> {
        let (state_dir, _) = config::find_state(&self.config())?;
        Ok(state_dir)
    }

    /// Returns the state directory of the daemon that [`Self::connect`] would reach.
    ///
    /// It is `None` if the config cannot be read, or if `--socket` names some other daemon.
    pub fn state_dir_of_socket(&self) -> Option<PathBuf> {
        let (state_dir, configured_socket) = config::find_state(&self.config()).ok()?;
        let is_the_same_daemon = self.socket().ok()? == configured_socket;
        is_the_same_daemon.then_some(state_dir)
    }

    /// Connects to the daemon. The error says what to do if no daemon answers.
    pub async fn connect(&self) -> Result<Client> {
        Ok(cordon_proto::connect(&self.socket()?).await?)
    }
}
