//! Cordon's daemon. `docs/architecture.md` is the map.

pub mod admin;
pub mod config;
mod domain;
mod forge;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gateway;
mod git;
mod harness;
mod os;
mod rpc;
mod runner;
mod sandbox;
mod service;
mod state;
mod store;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use config::Config;
use runner::Runner;
use state::layout::Layout;
use store::Store;
use tokio_util::sync::CancellationToken;

/// A daemon that holds its state directory and its socket. Clients may connect from now on.
pub struct Daemon {
    runner: Arc<Runner>,
    socket: rpc::Socket,
}

impl Daemon {
    /// Checks the secrets and git, takes the state directory, and listens on the socket.
    ///
    /// `socket` takes the place of the config's. No job runs until a `run_` method is called.
    pub async fn start(config: Config, socket: Option<PathBuf>) -> Result<Self> {
        config.check_secrets().await?;
        git::check_installed().await?;

        let layout = Layout::claim(&config.state_dir)?;
        let database = layout.database();
        let store = Store::open(&database)
            .with_context(|| format!("cannot open {}", database.display()))?;

        let path = socket.unwrap_or_else(|| config.socket.clone());
        let is_shared = config.people.names_anyone();
        if is_shared && path.parent() == Some(&config.state_dir) {
            layout.open_to_others()?;
        }
        let socket = rpc::Socket::bind(&path, is_shared)?;

        tracing::info!(socket = %path.display(), repos = config.repos.len(), "listening");
        for repo in config.repos.iter().filter(|repo| repo.is_unconfined()) {
            tracing::warn!(
                repo = repo.name,
                "unconfined: its workers run on the host, with this daemon's rights"
            );
        }
        Ok(Self {
            runner: Runner::new(config, layout, store)?,
            socket,
        })
    }

    /// Works until `stop` completes, and reloads the config at each `hang_up`.
    ///
    /// Containers keep running afterwards, and the next daemon adopts them.
    pub async fn run_as_a_service(
        self,
        stop: impl Future<Output = ()>,
        hang_up: tokio::signal::unix::Signal,
    ) -> Result<()> {
        let runner = self.runner.clone();
        self.run(async {
            tokio::select! {
                () = stop => {}
                () = service::serve(&runner, hang_up) => {}
            }
            service::notify_systemd(&[sd_notify::NotifyState::Stopping]);
        })
        .await
    }

    /// Works until `stop` completes, and leaves no sandbox and no workspace for a next daemon.
    pub async fn run_for_the_last_time(self, stop: impl Future<Output = ()>) -> Result<()> {
        let runner = self.runner.clone();
        let mut cleaned = Ok(());
        self.run(async {
            stop.await;
            cleaned = runner.sweeper.discard_everything().await;
        })
        .await?;
        cleaned
    }

    async fn run(self, stop: impl Future<Output = ()>) -> Result<()> {
        let stopping = CancellationToken::new();
        let mut work = std::pin::pin!(self.runner.clone().work(stopping.clone()));
        let served = tokio::select! {
            ended = &mut work => return ended,
            served = rpc::serve(self.runner, self.socket) => served,
            () = stop => Ok(()),
        };

        tracing::info!("stopping. Containers go on, and the next daemon takes them up");
        stopping.cancel();
        work.await?;
        served
    }
}
