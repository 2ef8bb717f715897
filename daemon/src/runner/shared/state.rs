//! The handles that every part of the runner is given.

use std::sync::{Arc, Weak};

use anyhow::Result;
use tokio::sync::{Mutex, Notify};

use super::{
    held_writes::HeldWrites, live_config::LiveConfig, open_logs::OpenLogs, open_shells::OpenShells,
    revoker::Revoker, settings::SettingsBuilder, spares::Spares, stop_flag::StopFlag, tasks::Tasks,
};
use crate::{
    config::Config,
    gateway::DayBook,
    sandbox::Executors,
    state::layout::Layout,
    store::{self, Store},
};

/// The things through which the runner's parts work together. Each has its own type and state.
pub struct Shared {
    pub store: Store,
    pub layout: Arc<Layout>,
    pub executors: Arc<Executors>,
    pub config: LiveConfig,
    pub stop: StopFlag,
    pub tasks: Tasks,
    pub open_logs: OpenLogs,
    pub shells: OpenShells,
    pub held_writes: HeldWrites,
    pub revoker: Revoker,
    pub spares: Spares,
    /// Notify this when a queued job may have become able to start, with no change in the store.
    pub wake_scheduler: Notify,
    /// Notify this when a sandbox or a workspace may have become unneeded.
    pub wake_sweeper: Notify,
    /// The book lives while any gateway has it. Afterwards the store has all that was in it.
    day_book: Mutex<Weak<DayBook>>,
}

impl Shared {
    /// Opens each repository's mirror, and installs the helper.
    pub fn new(config: Config, layout: Layout, store: Store) -> Result<Self> {
        let layout = Arc::new(layout);
        let executors = Arc::new(Executors::new(
            layout.sandboxes(),
            store.installation.clone(),
        )?);
        let builder = SettingsBuilder::new(store.clone(), layout.clone(), executors.clone());

        Ok(Self {
            config: LiveConfig::new(config, builder)?,
            stop: StopFlag::new(layout.stop_file()),
            tasks: Tasks::default(),
            open_logs: OpenLogs::default(),
            shells: OpenShells::default(),
            held_writes: HeldWrites::new(store.clone()),
            revoker: Revoker::default(),
            spares: Spares::default(),
            wake_scheduler: Notify::new(),
            wake_sweeper: Notify::new(),
            day_book: Mutex::default(),
            store,
            layout,
            executors,
        })
    }

    /// Returns the book of today's spend, which all gateways share.
    pub async fn day_book(&self) -> store::Result<Arc<DayBook>> {
        let mut shared = self.day_book.lock().await;
        if let Some(book) = shared.upgrade() {
            return Ok(book);
        }
        let book = DayBook::new(self.store.spend_today().await?);
        *shared = Arc::downgrade(&book);
        Ok(book)
    }
}
