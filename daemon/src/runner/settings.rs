//! The config in force, and its replacement while the daemon runs.
//!
//! Each stage of a job takes its repository as it is when the stage begins, so a reload cuts nothing short.

use std::{collections::HashMap, io, path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::{Repo, Runner, stop::Books};
use crate::{
    config::Config,
    forge,
    git::Mirror,
    sandbox::Executors,
    state::layout::Layout,
    store::{Actor, Store},
};

pub struct Settings {
    /// Its `repos` are moved to the next field.
    pub config: Config,
    pub repos: Vec<Arc<Repo>>,
    accounts: forge::Accounts,
}

/// What earlier configs have left.
#[derive(Default)]
pub(super) struct Former {
    /// Until no task uses them, and their tokens are revoked.
    repos: Vec<Arc<Repo>>,
    /// They may still be valid, so they are masked for good.
    pub secrets: Vec<SecretString>,
}

impl Settings {
    /// A mirror is opened once, since it keeps its own writers in turn.
    pub(super) fn new(
        mut config: Config,
        (layout, store, executors): (&Layout, &Store, &Executors),
        mirrors: &mut HashMap<PathBuf, Arc<Mirror>>,
        before: Option<&Self>,
    ) -> Result<Self> {
        let ledger: Arc<dyn forge::Ledger> = Arc::new(Books {
            store: store.clone(),
            hold: layout.stop_file(),
        });
        let mut open = |directory: PathBuf| {
            if !mirrors.contains_key(&directory) {
                mirrors.insert(
                    directory.clone(),
                    Arc::new(Mirror::open(directory.clone())?),
                );
            }
            io::Result::Ok(mirrors[&directory].clone())
        };
        let (mut accounts, mut repos) = (
            before.map(|old| old.accounts.clone()).unwrap_or_default(),
            Vec::new(),
        );
        for config in std::mem::take(&mut config.repos) {
            let forge = accounts.connect(&config, &ledger)?;
            let submodules = config.workflow.submodules.iter().map(|name| {
                Ok((
                    name.clone(),
                    open(layout.submodule_mirror(&config.name, name))?,
                ))
            });
            let submodules = submodules.collect::<io::Result<_>>()?;
            let (mirror, executor) = (
                open(layout.mirror(&config.name))?,
                executors.of(&config.confinement),
            );
            let mut repo = Repo::new(config, forge, (mirror, submodules), executor);
            if let Some(same) = before
                .iter()
                .flat_map(|old| &old.repos)
                .find(|old| old.config.name.eq_ignore_ascii_case(&repo.config.name))
            {
                repo.memory = same.memory.clone();
            }
            repos.push(Arc::new(repo));
        }
        Ok(Self {
            config,
            repos,
            accounts,
        })
    }
}

impl Runner {
    /// After an error, the old config stands.
    pub async fn reload(&self, actor: Actor) -> Result<()> {
        let outcome = self.replace_settings(actor).await;
        let failure = outcome.as_ref().err().map(|error| {
            format!(
                "the config was refused, and the one before it stands: {}",
                format!("{error:#}").replace("\n ", "").replace('\n', " ")
            )
        });
        match &failure {
            Some(failure) => tracing::error!("{failure}"),
            None => tracing::info!("the config is reloaded"),
        }
        *self.reload_failure.lock().expect("no holder panics") = failure;
        outcome
    }

    async fn replace_settings(&self, actor: Actor) -> Result<()> {
        let mut mirrors = self.mirrors.lock().await;
        let old = self.settings();
        let config = Config::load(&old.config.file)?;
        config.check_secrets().await?;
        let fixed = [
            ("`state_dir`", config.state_dir == old.config.state_dir),
            ("`socket`", config.socket == old.config.socket),
            (
                "whether `operators` and `viewers` name anyone",
                config.people.names_anyone() == old.config.people.names_anyone(),
            ),
        ];
        for (what, is_the_same) in fixed {
            ensure!(
                is_the_same,
                "{what} cannot change while the daemon runs\nRestart it."
            );
        }
        // A worker on the host could reach whatever a hostile change has left in a workspace.
        let differs = config.repos.iter().any(|repo| repo.is_unconfined())
            != old.repos.iter().any(|repo| repo.config.is_unconfined());
        ensure!(
            !differs,
            "whether any repository uses the host executor cannot change while the daemon runs\nRestart it."
        );
        let names: Vec<_> = config.repos.iter().map(|repo| repo.name.clone()).collect();
        let new = Settings::new(
            config,
            (&self.layout, &self.store, &self.executors),
            &mut mirrors,
            Some(&old),
        )?;
        self.store
            .note(actor, json!({ "event": "config_reloaded", "repos": names }))
            .await?;
        self.former
            .lock()
            .expect("no holder panics")
            .repos
            .extend(old.repos.iter().cloned());
        self.settings.send_replace(Arc::new(new));
        old.repos.iter().for_each(|repo| repo.replaced.cancel());
        self.sweep.notify_one();
        Ok(())
    }

    /// The config's, and those of earlier configs that may still hold a token.
    pub(super) fn repos_in_use(&self) -> Vec<Arc<Repo>> {
        let former = self.former.lock().expect("no holder panics").repos.clone();
        [self.settings().repos.clone(), former].concat()
    }

    /// Returns whether any is left.
    pub(super) async fn release_former_repos(&self) -> bool {
        let unused = |repo: &&Arc<Repo>| Arc::strong_count(repo) == 1;
        let unused: Vec<_> = self
            .former
            .lock()
            .expect("no holder panics")
            .repos
            .iter()
            .filter(unused)
            .cloned()
            .collect();
        for repo in unused {
            if repo.forge.revoke(None).await.is_ok() {
                let mut former = self.former.lock().expect("no holder panics");
                former.secrets.extend(repo.secrets());
                former
                    .secrets
                    .sort_by(|one, other| one.expose_secret().cmp(other.expose_secret()));
                former
                    .secrets
                    .dedup_by(|one, other| one.expose_secret() == other.expose_secret());
                former.repos.retain(|other| !Arc::ptr_eq(other, &repo));
            }
        }
        !self
            .former
            .lock()
            .expect("no holder panics")
            .repos
            .is_empty()
    }
}
