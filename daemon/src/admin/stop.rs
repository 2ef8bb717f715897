//! `stop-all` for a daemon that is dead or hung. The daemon finishes it when it runs again.

use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::StopReport;
use crate::{
    config::{Config, default_engine},
    domain::job::token,
    sandbox::Executors,
    state::layout::Layout,
    store::Store,
};

pub fn hold(state_dir: &Path) -> Result<()> {
    Layout::offline(state_dir)
        .stop_file()
        .set()
        .with_context(|| format!("cannot write to {}", state_dir.display()))
}

/// A config that cannot be read does not keep the workers alive.
pub async fn kill_workers(state_dir: &Path, config: &Path) -> Result<StopReport> {
    let layout = Layout::offline(state_dir);
    let store = Store::offline(&layout.database())
        .with_context(|| format!("cannot open {}", layout.database().display()))?;
    let (repos, mut failures) = match Config::load(config) {
        Ok(config) => (config.repos, Vec::new()),
        Err(error) => (
            Vec::new(),
            vec![format!("the config's credentials are not listed: {error}")],
        ),
    };
    let executors = Executors::new(layout.sandboxes(), store.installation.clone())?;
    let in_use = store.confinements_in_use().await?;
    for confinement in in_use
        .iter()
        .chain(repos.iter().map(|repo| &repo.confinement))
    {
        executors.of(confinement);
    }
    if repos.is_empty()
        && let Ok(socket) = default_engine()
        && socket.exists()
    {
        executors.of_backend(&crate::domain::sandbox::Backend::Oci {
            socket,
            runtime: None,
        });
    }
    let crate::sandbox::KillReport {
        killed: workers,
        failures: faults,
    } = executors.kill_all().await;
    failures.extend(faults);
    let credentials = StopReport::credentials(
        repos.iter(),
        token::live(&store.token_events().await?, Timestamp::now()),
    );
    Ok(StopReport {
        jobs: Vec::new(),
        workers,
        credentials,
        failures,
    })
}
