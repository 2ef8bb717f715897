//! A configured repository, and what the daemon knows of its health.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use jiff::Timestamp;
use secrecy::SecretString;
use tokio_util::sync::CancellationToken;

use super::intake::Memory;
use crate::{
    config::{
        Source, {self},
    },
    domain::{
        ids::Sha,
        job::{Base, Job, Wait},
        sandbox::StepSpec,
    },
    forge::{
        Forge, Repository, {self},
    },
    gateway::{Provider, Service},
    git::{GitError, Mirror, Progress},
    sandbox::Executor,
    store::Store,
};

/// The name and the mirror of each repository that may be one.
type Submodules = Vec<(String, Arc<Mirror>)>;

pub struct Repo {
    pub config: config::Repo,
    pub forge: Arc<dyn Forge>,
    pub(super) provider: Option<Arc<Provider>>,
    pub(super) routes: Vec<Arc<Service>>,
    /// Set when the provider fails a run, so that the jobs behind it do not each lose one too.
    outage: Mutex<Option<Wait>>,
    pub(super) mirror: Arc<Mirror>,
    pub(super) submodules: Submodules,
    pub(super) executor: Arc<dyn Executor>,
    /// Held for the length of a poll, whichever config that is under.
    pub(super) memory: Arc<tokio::sync::Mutex<Memory>>,
    /// Cancelled by a reload.
    pub(super) replaced: CancellationToken,
    health: Mutex<Health>,
}

/// What the last poll found.
#[derive(Clone, Default)]
pub struct Health {
    pub polled_at: Option<Timestamp>,
    pub troubles: Vec<String>,
    /// The trouble that would make a run pointless.
    pub blocker: Option<String>,
    pub sandbox_fails: bool,
    /// Why labelled issues have no job, by number.
    pub skipped: BTreeMap<u64, String>,
}

impl Repo {
    pub(super) fn new(
        config: config::Repo,
        forge: Arc<dyn Forge>,
        (mirror, submodules): (Arc<Mirror>, Submodules),
        executor: Arc<dyn Executor>,
    ) -> Self {
        let provider = config.model.clone().map(Provider::new);
        let routes = config.routes.iter().cloned().map(Service::new).collect();
        Self {
            config,
            forge,
            provider,
            routes,
            outage: Mutex::default(),
            mirror,
            submodules,
            executor,
            memory: Default::default(),
            replaced: CancellationToken::new(),
            health: Mutex::default(),
        }
    }

    pub(super) fn mirrors(&self) -> Vec<&Mirror> {
        self.submodules
            .iter()
            .map(|(_, mirror)| &**mirror)
            .chain([&*self.mirror])
            .collect()
    }

    pub fn cloning(&self) -> Option<Progress> {
        self.mirrors().into_iter().find_map(Mirror::cloning)
    }

    /// All that it has read or minted.
    pub(super) fn secrets(&self) -> Vec<SecretString> {
        self.config
            .secrets()
            .flat_map(|secret| secret.history())
            .chain(self.forge.minted())
            .collect()
    }

    pub fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().expect("no holder panics")
    }

    pub(super) fn set_outage(&self, outage: Option<Wait>) {
        *self.outage.lock().expect("no holder panics") = outage;
    }

    /// What is wrong outside Cordon. `set_back` is the jobs that wait for such a reason.
    pub fn troubles(&self, set_back: &[Job]) -> Vec<String> {
        let polled = self.health().troubles.clone();
        let own = set_back
            .iter()
            .filter(|job| job.origin.repo.eq_ignore_ascii_case(&self.config.name));
        let waits = own
            .filter_map(|job| Some((job.id, &job.progress.wait.as_ref()?.cause)))
            .filter(|(_, cause)| !polled.contains(cause));
        let waits: Vec<_> = waits
            .map(|(id, cause)| format!("job {id} waits: {cause}"))
            .collect();
        [polled, waits].concat()
    }

    pub(super) fn outage(&self) -> Option<Wait> {
        self.outage
            .lock()
            .expect("no holder panics")
            .clone()
            .filter(|outage| outage.until > Timestamp::now())
    }

    /// The repository, if it can take new work.
    pub(super) async fn open(&self, store: &Store) -> anyhow::Result<Repository> {
        let repository = self.identify(store).await?;
        match repository.read_only {
            Some(cause) => Err(forge::Error::Unusable(cause.into()).into()),
            None => Ok(repository),
        }
    }

    /// The repository, unless somebody else has taken its name after a rename or a deletion.
    pub(super) async fn identify(&self, store: &Store) -> anyhow::Result<Repository> {
        let repository = self.forge.describe().await?;
        let (Source::GitHub { id: stated, .. }, Some(id)) = (&self.config.source, repository.id)
        else {
            return Ok(repository);
        };
        let known = store.identity(&self.config.name).await?;
        let is_known = known.as_ref() == Some(&repository.identity);
        if !stated.map_or(is_known || known.is_none(), |stated| stated == id) {
            return Err(forge::Error::Unusable(format!(
                "the name now belongs to another repository. If yours was renamed, put its new name in the config. \
                 If you do mean this one, add id = {id}"
            ))
            .into());
        }
        if !is_known {
            store
                .set_identity(&self.config.name, &repository.identity)
                .await?;
        }
        Ok(repository)
    }

    /// Returns the branch's tip, which is then in the mirror. Git is not asked if the forge says that nothing has moved.
    pub(super) async fn fetch(
        &self,
        repository: &Repository,
        branch: &str,
    ) -> Result<Option<Sha>, GitError> {
        match self.forge.tip(repository, branch).await {
            Some(tip) if self.mirror.was_last_fetched(&tip) => Ok(Some(tip)),
            _ => self.mirror.fetch(&repository.remote, branch).await,
        }
    }

    /// Whether a run's result may leave: by the tier that it ran at, and by today's.
    pub(super) fn publishes(&self, run: &StepSpec) -> bool {
        run.tier.publishes() && self.config.tier.publishes()
    }

    /// Fetches the branch that work starts from.
    pub(super) async fn fetch_base(&self, repository: &Repository) -> forge::Result<Base> {
        let branch = repository.base_branch(&self.config.workflow)?.to_owned();
        let commit = self
            .fetch(repository, &branch)
            .await?
            .ok_or_else(|| forge::Error::no_base(&self.config.workflow))?;
        Ok(Base { branch, commit })
    }
}
