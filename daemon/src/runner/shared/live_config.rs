//! The config in force, and its replacement while the daemon runs.
//!
//! Each stage of a job takes its repository as it is when the stage begins. So a reload cuts
//! nothing short.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::{Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::watch;

use super::{
    repo::Repo,
    settings::{Settings, SettingsBuilder},
};
use crate::{
    config::Config,
    domain::text::secrets::Scanner,
    store::{Actor, AuditEvent},
};

/// The config that the daemon works under now, and what earlier configs have left.
pub struct LiveConfig {
    settings: watch::Sender<Arc<Settings>>,
    /// This is locked for the length of a reload.
    builder: tokio::sync::Mutex<SettingsBuilder>,
    former: Mutex<Former>,
    /// Why the latest reload failed, if it did.
    refusal: Mutex<Option<String>>,
    /// The latest scanner, with a hash of the secrets that it knows.
    scanner: Mutex<Option<(u64, Arc<Scanner>)>>,
}

/// What earlier configs have left.
#[derive(Default)]
struct Former {
    /// These are kept until no task uses them and their tokens are revoked.
    repos: Vec<Arc<Repo>>,
    /// These may still be valid, so they are masked for as long as the daemon runs.
    secrets: Vec<SecretString>,
}

impl LiveConfig {
    /// Puts the first config into force.
    pub fn new(config: Config, mut builder: SettingsBuilder) -> Result<Self> {
        let settings = builder.settings(config, None)?;
        Ok(Self {
            settings: watch::Sender::new(Arc::new(settings)),
            builder: builder.into(),
            former: Mutex::default(),
            refusal: Mutex::default(),
            scanner: Mutex::default(),
        })
    }

    /// Returns the settings that are in force now.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    /// Returns a channel that wakes after each reload.
    pub fn subscribe(&self) -> watch::Receiver<Arc<Settings>> {
        self.settings.subscribe()
    }

    /// Returns the repository that has this name in the config, in any case.
    pub fn repo(&self, name: &str) -> Option<Arc<Repo>> {
        let has_the_name = |repo: &&Arc<Repo>| repo.config.name.eq_ignore_ascii_case(name);
        self.settings().repos.iter().find(has_the_name).cloned()
    }

    /// Returns the config's repositories, and those of earlier configs that may still hold a token.
    pub fn repos_in_use(&self) -> Vec<Arc<Repo>> {
        let former = self.former().repos.clone();
        [self.settings().repos.clone(), former].concat()
    }

    /// Returns a message if this daemon must run no reviews.
    ///
    /// A worker on the host could reach whatever a hostile change leaves in a workspace.
    pub fn refusal_of_reviews(&self) -> Option<String> {
        let settings = self.settings();
        let repo = settings
            .repos
            .iter()
            .find(|repo| repo.config.is_unconfined())?;
        Some(format!(
            "a daemon runs no reviews while it has a repository on the host executor, as {} is",
            repo.config.name
        ))
    }

    /// Returns a scanner that knows every secret that the daemon has read or minted so far.
    pub fn scanner(&self) -> Arc<Scanner> {
        let mut secrets = self.former().secrets.clone();
        secrets.extend(self.repos_in_use().iter().flat_map(|repo| repo.secrets()));
        let distinct: BTreeSet<_> = secrets.iter().map(ExposeSecret::expose_secret).collect();
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&distinct);

        let mut cached = self.scanner.lock().expect("no holder panics");
        if let Some((known, scanner)) = &*cached
            && *known == hash
        {
            return scanner.clone();
        }
        let scanner = Arc::new(Scanner::new(distinct));
        *cached = Some((hash, scanner.clone()));
        scanner
    }

    /// Returns a message if the latest reload was refused.
    pub fn trouble(&self) -> Option<String> {
        self.refusal.lock().expect("no holder panics").clone()
    }

    /// Reads the config's file again. After an error, the old config stands.
    pub async fn reload(&self, actor: Actor) -> Result<()> {
        let outcome = self.replace_settings(actor).await;
        let refusal = outcome.as_ref().err().map(|error| {
            let on_one_line = format!("{error:#}").replace("\n ", "").replace('\n', " ");
            format!("the config was refused, and the one before it stands: {on_one_line}")
        });

        match &refusal {
            Some(refusal) => tracing::error!("{refusal}"),
            None => tracing::info!("the config is reloaded"),
        }
        *self.refusal.lock().expect("no holder panics") = refusal;
        outcome
    }

    async fn replace_settings(&self, actor: Actor) -> Result<()> {
        let mut builder = self.builder.lock().await;
        let old = self.settings();
        let config = Config::load(&old.config.file)?;
        config.check_secrets().await?;
        check_needs_no_restart(&old, &config)?;

        let repos = config.repos.iter().map(|repo| repo.name.clone()).collect();
        let new = builder.settings(config, Some(&old))?;
        builder
            .store
            .audit(actor, None, AuditEvent::ConfigReloaded { repos })
            .await?;

        self.former().repos.extend(old.repos.iter().cloned());
        self.settings.send_replace(Arc::new(new));
        for repo in &old.repos {
            repo.replaced.cancel();
        }
        Ok(())
    }

    /// Revokes the tokens of each replaced repository that nothing uses any more, and drops it.
    ///
    /// Returns true if any replaced repository is left.
    pub async fn release_former_repos(&self) -> bool {
        let is_unused = |repo: &&Arc<Repo>| Arc::strong_count(repo) == 1;
        let unused: Vec<_> = self
            .former()
            .repos
            .iter()
            .filter(is_unused)
            .cloned()
            .collect();
        for repo in unused {
            if repo.forge.revoke(None).await.is_ok() {
                self.former().release(&repo);
            }
        }
        !self.former().repos.is_empty()
    }

    fn former(&self) -> MutexGuard<'_, Former> {
        self.former.lock().expect("no holder panics")
    }
}

impl Former {
    fn release(&mut self, repo: &Arc<Repo>) {
        self.secrets.extend(repo.secrets());
        self.secrets
            .sort_by(|one, other| one.expose_secret().cmp(other.expose_secret()));
        self.secrets
            .dedup_by(|one, other| one.expose_secret() == other.expose_secret());
        self.repos.retain(|other| !Arc::ptr_eq(other, repo));
    }
}

/// Returns an error if `new` changes something that is fixed when the daemon starts.
fn check_needs_no_restart(old: &Settings, new: &Config) -> Result<()> {
    // A worker on the host could reach whatever a hostile change has left in a workspace.
    let used_the_host = old.repos.iter().any(|repo| repo.config.is_unconfined());
    let uses_the_host = new.repos.iter().any(|repo| repo.is_unconfined());

    let fixed = [
        ("`state_dir`", new.state_dir == old.config.state_dir),
        ("`socket`", new.socket == old.config.socket),
        (
            "whether `operators` and `viewers` name anyone",
            new.people.names_anyone() == old.config.people.names_anyone(),
        ),
        (
            "whether any repository uses the host executor",
            uses_the_host == used_the_host,
        ),
    ];
    for (what, is_the_same) in fixed {
        ensure!(
            is_the_same,
            "{what} cannot change while the daemon runs\nRestart it."
        );
    }
    Ok(())
}
