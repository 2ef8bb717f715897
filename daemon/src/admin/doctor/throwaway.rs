//! Makes a daemon that lasts for one test, and leaves the real state alone.

use std::{env, io, sync::Arc};

use anyhow::Result;
use tempfile::TempDir;

use crate::{
    config::{Config, Repo},
    runner::Runner,
    state::layout::Layout,
    store::Store,
};

/// Makes the directory for such a daemon.
pub fn directory(config: &Config) -> io::Result<TempDir> {
    // It goes beside the real state, so that the engine is tried on the same file system.
    let parent = if config.state_dir.is_dir() {
        config.state_dir.clone()
    } else {
        env::temp_dir()
    };
    TempDir::with_prefix_in("doctor-", parent)
}

/// Makes a runner in `directory`, which has `repo` as its only repository and notifies nobody.
pub fn runner(config: &Config, repo: Repo, directory: &TempDir) -> Result<Arc<Runner>> {
    let config = Config {
        repos: vec![repo],
        notify: None,
        ..config.clone()
    };
    let layout = Layout::claim(&directory.path().join("state"))?;
    let store = Store::open(&layout.database())?;
    Runner::new(config, layout, store)
}
