//! Turns a config into repositories that are ready for use.

use std::{collections::HashMap, io, mem::take, path::PathBuf, sync::Arc};

use anyhow::Result;
use async_trait::async_trait;

use super::repo::Repo;
use crate::{
    config::{self, Config},
    domain::{
        ids::{JobId, NO_JOB},
        job::token::TokenEvent,
    },
    forge::{self, Accounts, Ledger},
    gateway::Providers,
    git::Mirror,
    sandbox::Executors,
    state::{layout::Layout, stop_file::StopFile},
    store::{Actor, AuditEvent, Store},
};

/// One config, ready for use.
pub struct Settings {
    /// The config's own list of repositories is empty, since they have moved to `repos`.
    pub config: Config,
    pub repos: Vec<Arc<Repo>>,
    /// The servers of the repositories' models.
    pub providers: Providers,
    accounts: Accounts,
}

/// Makes the settings for each config in turn, and keeps what they share.
pub struct SettingsBuilder {
    pub store: Store,
    layout: Arc<Layout>,
    executors: Arc<Executors>,
    /// Each mirror is opened only once, since a `Mirror` makes its writers take turns.
    mirrors: HashMap<PathBuf, Arc<Mirror>>,
}

impl SettingsBuilder {
    /// Starts with no mirror open.
    pub fn new(store: Store, layout: Arc<Layout>, executors: Arc<Executors>) -> Self {
        Self {
            store,
            layout,
            executors,
            mirrors: HashMap::new(),
        }
    }

    /// Makes the settings for `config`. They keep the rate limits and the pace of those `before`.
    pub fn settings(&mut self, mut config: Config, before: Option<&Settings>) -> Result<Settings> {
        let mut accounts = before.map(|old| old.accounts.clone()).unwrap_or_default();
        let ledger: Arc<dyn Ledger> = Arc::new(TokenLedger {
            store: self.store.clone(),
            stop_file: self.layout.stop_file(),
        });

        let mut repos = Vec::new();
        let mut providers = Providers::default();
        for repo in take(&mut config.repos) {
            let forge = accounts.connect(&repo, &ledger)?;
            let submodule_mirrors = self.submodule_mirrors(&repo)?;
            let mirror = self.mirror(self.layout.mirror(&repo.name))?;
            // From now on, the sweep and `stop-all` look at this repository's backend.
            self.executors.of(&repo.confinement);

            let store = self.store.clone();
            repos.push(Arc::new(Repo::new(
                repo,
                forge,
                mirror,
                submodule_mirrors,
                store,
                &mut providers,
            )));
        }
        Ok(Settings {
            config,
            repos,
            providers,
            accounts,
        })
    }

    fn submodule_mirrors(&mut self, repo: &config::Repo) -> io::Result<Vec<(String, Arc<Mirror>)>> {
        let mut mirrors = Vec::new();
        for name in &repo.workflow.submodules {
            let directory = self.layout.submodule_mirror(&repo.name, name);
            mirrors.push((name.clone(), self.mirror(directory)?));
        }
        Ok(mirrors)
    }

    fn mirror(&mut self, directory: PathBuf) -> io::Result<Arc<Mirror>> {
        if let Some(open) = self.mirrors.get(&directory) {
            return Ok(open.clone());
        }
        let mirror = Arc::new(Mirror::open(directory.clone())?);
        self.mirrors.insert(directory, mirror.clone());
        Ok(mirror)
    }
}

/// Puts a forge's tokens into the audit log, and lets none be minted after `stop-all`.
struct TokenLedger {
    store: Store,
    stop_file: StopFile,
}

#[async_trait]
impl Ledger for TokenLedger {
    async fn note(&self, job: Option<JobId>, event: TokenEvent) -> forge::Result<()> {
        let job = job.filter(|job| *job != NO_JOB);
        let stored = self
            .store
            .audit(Actor::Daemon, job, AuditEvent::Token(event))
            .await;
        stored.map_err(|error| forge::Error::unavailable(error.to_string()))
    }

    fn may_mint(&self) -> bool {
        !self.stop_file.is_set()
    }
}
