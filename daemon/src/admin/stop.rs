//! Does `stop-all` for a daemon that is dead or hung. The daemon finishes it when it runs again.

use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::{
    config::{Config, default_engine},
    domain::job::token,
    sandbox::Executors,
    state::{layout::Layout, stop_report::StopReport},
    store::Store,
};

/// Makes the stop file. No daemon then runs, polls or publishes anything until `cordon resume`.
pub fn set_stop_file(state_dir: &Path) -> Result<()> {
    let stop_file = Layout::offline(state_dir).stop_file();
    stop_file
        .set()
        .with_context(|| format!("cannot write to {}", state_dir.display()))
}

/// Kills every worker of a state directory, and lists the credentials that are still live.
///
/// No job's state changes. A config that cannot be read does not keep the workers alive.
pub async fn kill_workers(state_dir: &Path, config: &Path) -> Result<StopReport> {
    let layout = Layout::offline(state_dir);
    let store = Store::offline(&layout.database())
        .with_context(|| format!("cannot open {}", layout.database().display()))?;

    let mut failures = Vec::new();
    let repos = match Config::load(config) {
        Ok(config) => config.repos,
        Err(error) => {
            failures.push(format!("the config's credentials are not listed: {error}"));
            Vec::new()
        }
    };

    // `kill_all` covers only the executors that have been asked for.
    let executors = Executors::new(layout.sandboxes(), store.installation.clone())?;
    for confinement in store.confinements_in_use().await? {
        executors.of(&confinement);
    }
    for repo in &repos {
        executors.of(&repo.confinement);
    }
    if repos.is_empty()
        && let Ok(socket) = default_engine()
        && socket.exists()
    {
        executors.of_engine(&socket);
    }
    let kills = executors.kill_all().await;
    failures.extend(kills.failures);

    let live_tokens = token::live(&store.token_events().await?, Timestamp::now());
    Ok(StopReport {
        jobs: Vec::new(),
        workers: kills.killed,
        credentials: StopReport::credentials(repos.iter(), live_tokens),
        failures,
    })
}
