//! A repository of the config, with all that the runner keeps for it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::future::OptionFuture;
use jiff::Timestamp;
use secrecy::SecretString;
use tokio_util::sync::CancellationToken;

use crate::{
    config::{self, Source},
    domain::{
        ids::Sha,
        job::{Base, Job, Kind, Wait},
        sandbox::StepSpec,
    },
    forge::{self, Forge, Repository},
    gateway::{ModelClient, Providers, RouteClient},
    git::{GitError, Mirror, Progress},
    store::Store,
};

/// How long a check of the mirrors counts as recent. A check reads all of their objects.
const MIRROR_CHECK_LASTS: Duration = Duration::from_secs(10 * 60);

/// One `[[repo]]` of one config. A reload makes new ones.
pub struct Repo {
    pub config: config::Repo,
    pub forge: Arc<dyn Forge>,
    workers_model: Option<Arc<ModelClient>>,
    reviewers_model: Option<Arc<ModelClient>>,
    pub routes: Vec<Arc<RouteClient>>,
    pub mirror: Arc<Mirror>,
    /// The mirror of each repository that the config allows as a submodule, by name.
    pub submodule_mirrors: Vec<(String, Arc<Mirror>)>,
    /// This is cancelled when a reload has replaced this `Repo`.
    pub replaced: CancellationToken,
    /// This is cancelled once the first poll has ended, or has been left out.
    pub first_poll_is_over: CancellationToken,
    store: Store,
    /// The forge's latest description, unless the latest question about the repository failed.
    described: Mutex<Option<Repository>>,
    health: Mutex<Health>,
    /// This is set when the provider fails a run, so that the next jobs do not each lose a run too.
    outage: Mutex<Option<Wait>>,
    /// When the mirrors were last read in full, unless they were then found damaged.
    mirror_checked_at: Mutex<Option<Instant>>,
}

/// What the last poll of a repository found.
#[derive(Clone, Default)]
pub struct Health {
    /// When the poll ended. No run starts before the first poll.
    pub polled_at: Option<Timestamp>,
    /// A message for each thing that is wrong.
    pub troubles: Vec<String>,
    /// The trouble that would make a run pointless, if there is such a trouble.
    pub blocker: Option<String>,
    /// No sandbox can be started for the repository.
    pub sandbox_fails: bool,
    /// Why an issue or a pull request has no job, by its number.
    pub skipped: BTreeMap<u64, String>,
    /// The error that the poll met on an issue or a pull request, by its number.
    pub errors: BTreeMap<u64, String>,
    /// The error that ended a whole step of the poll, if one did.
    pub failure: Option<String>,
}

impl Repo {
    /// Makes a repository that has not been polled yet.
    pub fn new(
        config: config::Repo,
        forge: Arc<dyn Forge>,
        mirror: Arc<Mirror>,
        submodule_mirrors: Vec<(String, Arc<Mirror>)>,
        store: Store,
        providers: &mut Providers,
    ) -> Self {
        let mut client = |model: &Option<config::Model>, worker: &config::Worker| {
            Some(providers.client(model.clone()?, worker.harness))
        };
        Self {
            workers_model: client(&config.model, &config.worker),
            reviewers_model: client(&config.reviewer.model, &config.reviewer.worker),
            routes: config
                .routes
                .iter()
                .cloned()
                .map(RouteClient::new)
                .collect(),
            config,
            forge,
            mirror,
            submodule_mirrors,
            replaced: CancellationToken::new(),
            first_poll_is_over: CancellationToken::new(),
            store,
            described: Mutex::default(),
            health: Mutex::default(),
            outage: Mutex::default(),
            mirror_checked_at: Mutex::default(),
        }
    }

    /// Returns the client for the model that does this kind of work, if it has one.
    pub fn model_for(&self, kind: Kind) -> Option<&Arc<ModelClient>> {
        match kind {
            Kind::Review => self.reviewers_model.as_ref(),
            Kind::Fix | Kind::Revise | Kind::Investigate => self.workers_model.as_ref(),
        }
    }

    /// Asks the forge about the repository, and returns an error unless it can take new work.
    pub async fn open(&self) -> Result<Repository> {
        let repository = self.identify().await?;
        repository.check_is_writable()?;
        Ok(repository)
    }

    /// Does what [`Self::identify`] does, while `read` asks the forge's API other questions.
    ///
    /// `read` is given the last description. It runs again if that turns out to be out of date.
    pub async fn identify_while<F: Future>(
        &self,
        read: impl Fn(Repository) -> F,
    ) -> Result<(Repository, F::Output)> {
        let last = self.described().clone();
        let early = OptionFuture::from(last.clone().map(&read));
        let (repository, early) = tokio::join!(self.identify(), early);
        let repository = repository?;

        let still_holds = last.is_some_and(|last| last.is_read_like(&repository));
        let answer = match early.filter(|_| still_holds) {
            Some(answer) => answer,
            None => read(repository.clone()).await,
        };
        Ok((repository, answer))
    }

    /// Asks the forge about the repository.
    ///
    /// Returns an error if another repository has taken the name after a rename or a deletion.
    pub async fn identify(&self) -> Result<Repository> {
        let outcome = self.describe_and_compare().await;
        *self.described() = outcome.as_ref().ok().cloned();
        outcome
    }

    fn described(&self) -> MutexGuard<'_, Option<Repository>> {
        self.described.lock().expect("no holder panics")
    }

    async fn describe_and_compare(&self) -> Result<Repository> {
        let repository = self.forge.describe().await?;
        let Source::Forge {
            id: configured_id, ..
        } = &self.config.source
        else {
            return Ok(repository);
        };
        let Some(id) = repository.id else {
            return Ok(repository);
        };

        let known = self.store.identity(&self.config.name).await?;
        let is_known = known.as_ref() == Some(&repository.identity);
        let is_the_right_one = match configured_id {
            Some(configured_id) => *configured_id == id,
            None => is_known || known.is_none(),
        };
        if !is_the_right_one {
            let cause = format!(
                "the name now belongs to another repository. If yours was renamed, put its new \
                 name in the config. If you do mean this one, add id = {id}"
            );
            return Err(forge::Error::Unusable(cause).into());
        }

        if !is_known {
            self.store
                .set_identity(&self.config.name, &repository.identity)
                .await?;
        }
        Ok(repository)
    }

    /// Fetches a branch into the mirror, and returns its tip, or `None` if the branch is gone.
    ///
    /// Git is not run if the forge says that the branch has not moved.
    pub async fn fetch(
        &self,
        repository: &Repository,
        branch: &str,
    ) -> Result<Option<Sha>, GitError> {
        match self.forge.tip(repository, branch).await {
            Some(tip) if self.mirror.was_last_fetched(&tip) => Ok(Some(tip)),
            _ => self.mirror.fetch(&repository.remote, branch).await,
        }
    }

    /// Fetches the branch that new work starts from.
    pub async fn fetch_base(&self, repository: &Repository) -> forge::Result<Base> {
        let workflow = &self.config.workflow;
        let branch = repository.base_branch(workflow)?.to_owned();
        let tip = self.fetch(repository, &branch).await?;
        let commit = tip.ok_or_else(|| forge::Error::no_base(workflow))?;
        Ok(Base { branch, commit })
    }

    /// Returns true if a run's result may be published. Its own tier and today's must both allow
    /// it.
    pub fn publishes(&self, agent: &StepSpec) -> bool {
        agent.tier.publishes() && self.config.tier.publishes()
    }

    /// Returns the repository's own mirror and those of its submodules.
    pub fn mirrors(&self) -> Vec<&Mirror> {
        let of_submodules = self.submodule_mirrors.iter().map(|(_, mirror)| &**mirror);
        of_submodules.chain([&*self.mirror]).collect()
    }

    /// Returns true if the mirrors were read in full within ten minutes, and no damage was found.
    pub fn mirror_was_just_checked(&self) -> bool {
        let checked_at = self.mirror_checked_at.lock().expect("no holder panics");
        checked_at.is_some_and(|at| at.elapsed() <= MIRROR_CHECK_LASTS)
    }

    /// Records when the mirrors were read in full. `None` says that they were damaged.
    pub fn set_mirror_checked_at(&self, at: Option<Instant>) {
        *self.mirror_checked_at.lock().expect("no holder panics") = at;
    }

    /// Returns how far a first fetch has come, while one of the mirrors is being cloned.
    pub fn clone_progress(&self) -> Option<Progress> {
        self.mirrors().into_iter().find_map(Mirror::clone_progress)
    }

    /// Returns every secret that has been read or minted for this repository.
    pub fn secrets(&self) -> Vec<SecretString> {
        let read = self.config.secrets().flat_map(|secret| secret.history());
        let models = self.workers_model.iter().chain(&self.reviewers_model);
        let for_models = models.flat_map(|model| model.standing.provider.minted());
        read.chain(self.forge.minted()).chain(for_models).collect()
    }

    /// Locks and returns what the last poll found.
    pub fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().expect("no holder panics")
    }

    /// Returns a message for each thing outside Cordon that holds this repository up.
    ///
    /// `set_back` is what [`Store::jobs_set_back`] returns.
    pub fn troubles(&self, set_back: &[Job]) -> Vec<String> {
        let polled = self.health().troubles.clone();

        let mut troubles = polled.clone();
        troubles.extend(self.silence());
        for job in set_back {
            if job.origin.repo.eq_ignore_ascii_case(&self.config.name)
                && let Some(wait) = &job.progress.wait
                && !polled.contains(&wait.cause)
            {
                troubles.push(format!("job {} waits: {}", job.id, wait.cause));
            }
        }
        troubles
    }

    /// Returns a message if the forge leaves this repository's requests unanswered.
    pub fn silence(&self) -> Option<String> {
        let since = self.forge.silent_since().or(self.mirror.silence.since())?;
        Some(format!(
            "the forge has not answered for {} since {since:.0}",
            self.config.name
        ))
    }

    /// Returns why a model that a job of this kind needs takes no call, if one takes none.
    pub fn provider_block(&self, kind: Kind) -> Option<String> {
        let gets_an_opinion = kind.changes_code() && self.config.auto_approval.second_opinion;
        let reviewer = self.reviewers_model.as_ref().filter(|_| gets_an_opinion);
        let mut needed = self.model_for(kind).into_iter().chain(reviewer);
        needed.find_map(|model| model.standing.block())
    }

    /// Returns how long new runs wait for the model's provider, if they still do.
    pub fn outage(&self) -> Option<Wait> {
        let outage = self.outage.lock().expect("no holder panics").clone();
        outage.filter(|outage| outage.until > Timestamp::now())
    }

    /// Makes new runs wait for the model's provider. `None` ends the wait.
    pub fn set_outage(&self, outage: Option<Wait>) {
        *self.outage.lock().expect("no holder panics") = outage;
    }
}
