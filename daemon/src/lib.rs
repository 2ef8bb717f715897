//! Cordon's daemon. `docs/architecture.md` is the map.

pub mod admin;
pub mod config;
mod domain;
mod files;
mod forge;
mod gateway;
mod git;
mod harness;
mod hold;
mod incident;
mod kept;
mod layout;
mod outbound;
mod process;
mod rpc;
mod runner;
mod sandbox;
mod store;

use std::sync::Arc;

use anyhow::{Context, Result};
use config::{Config, People};
use futures_util::FutureExt;
use layout::Layout;
use runner::Runner;
use store::Store;
use tokio_util::sync::CancellationToken;

/// A daemon that holds its state directory and its socket. Clients may connect from now on.
pub struct Daemon {
    runner: Arc<Runner>,
    socket: rpc::Socket,
    people: People,
}

impl Daemon {
    pub async fn start(config: Config) -> Result<Self> {
        config.check_secrets().await?;
        git::check_installed().await?;
        let layout = Layout::claim(&config.state_dir)?;
        let database = layout.database();
        let store = Store::open(&database).with_context(|| format!("cannot open {}", database.display()))?;
        let people = config.people.clone();
        if people.names_anyone() && config.socket.parent() == Some(&config.state_dir) {
            layout.open_to_others()?;
        }
        let socket = rpc::Socket::bind(&config.socket, people.names_anyone())?;
        tracing::info!(socket = %config.socket.display(), repos = config.repos.len(), "listening");
        for repo in config.repos.iter().filter(|repo| repo.is_unconfined()) {
            tracing::warn!(
                repo = repo.name,
                "unconfined: its workers run on the host, with this daemon's rights"
            );
        }
        Ok(Self { runner: Runner::new(config, layout, store)?, socket, people })
    }

    /// Works until `stop` completes.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<()> {
        let stopping = CancellationToken::new();
        let mut work = std::pin::pin!(self.runner.clone().work(stopping.clone()));
        let served = tokio::select! {
            ended = &mut work => return ended,
            served = rpc::serve(self.runner, self.socket, self.people) => served,
            () = stop => Ok(()),
        };
        tracing::info!("stopping. Containers go on, and the next daemon takes them up");
        stopping.cancel();
        work.await.and(served)
    }

    /// Like `run`, but leaves no sandbox and no workspace behind for a next daemon.
    pub async fn run_for_the_last_time(self, stop: impl Future<Output = ()>) -> Result<()> {
        let runner = self.runner.clone();
        let mut wound_up = Ok(());
        let ran = self.run(async { wound_up = stop.then(|()| runner.wind_up()).await }).await;
        ran.and(wound_up)
    }
}
