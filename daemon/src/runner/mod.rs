//! Takes jobs from the forge to the forge. Nothing else changes a job's state.
//!
//! The database says what should be happening, and `queue` makes it so. Start-up is no special case.

mod boot;
mod chore;
mod compare;
mod decide;
mod edit;
mod furnish;
mod head;
mod held;
mod inspect;
mod intake;
mod log;
mod mend;
mod notices;
mod notify;
mod prepare;
mod publish;
mod queue;
mod repo;
mod retention;
mod revocation;
mod run;
mod session;
mod settings;
mod stage;
mod stop;
mod submit;
mod sweep;
mod verify;
mod vigil;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

pub use decide::DecisionError;
use jiff::SignedDuration;
pub use repo::Repo;
pub use retention::Garbage;
use secrecy::ExposeSecret;
pub use settings::Settings;
use tempfile::TempDir;
use tokio::{
    sync::{Mutex, Notify, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use crate::{
    config::Config,
    domain::{
        ids::{Digest, JobId, RunId, StepId},
        text::secrets::Scanner,
    },
    git::{Mirror, PrivateGitDir},
    sandbox::Executors,
    state::layout::Layout,
    store::Store,
};

/// How long a daemon that is stopping waits for the disk, and for the forge.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Runner {
    pub store: Store,
    pub layout: Layout,
    settings: watch::Sender<Arc<Settings>>,
    /// Held for the length of a reload.
    mirrors: Mutex<HashMap<PathBuf, Arc<Mirror>>>,
    former: std::sync::Mutex<settings::Former>,
    reload_failure: std::sync::Mutex<Option<String>>,
    /// When the clock last jumped, and by how much.
    clock_jump: std::sync::Mutex<Option<(Instant, SignedDuration)>>,
    /// Changes with each turn of the queue's loop.
    turns: watch::Sender<()>,
    notify_failure: std::sync::Mutex<Option<String>>,
    executors: Executors,
    /// The jobs that a task is working on.
    tasks: watch::Sender<HashMap<JobId, Task>>,
    /// The steps whose logs are being written. Wakes its readers after each write.
    pub open_logs: watch::Sender<HashSet<StepId>>,
    /// With a hash of the secrets that it was made of.
    scanner: std::sync::Mutex<Option<(u64, Arc<Scanner>)>>,
    pub held: held::Waiting,
    /// Jobs whose tokens are still to be revoked.
    unrevoked: Mutex<HashSet<JobId>>,
    reconsider: Notify,
    sweep: Notify,
    sweeping: Mutex<()>,
    /// True from when a stop has been carried out until it is lifted.
    stopping: watch::Sender<bool>,
    stop_turn: Mutex<()>,
}

#[derive(Clone)]
struct Task {
    repo: String,
    /// The issue or pull request.
    number: Option<u64>,
    /// The run, if the task holds a worker slot.
    run: Option<RunId>,
    /// Otherwise it took the run up, as after a restart.
    began_its_run: bool,
    /// Cancelled when the job has left the state that the task works in.
    obsolete: CancellationToken,
}

impl Runner {
    pub fn new(config: Config, layout: Layout, store: Store) -> anyhow::Result<Arc<Self>> {
        let executors = Executors::new(layout.sandboxes(), store.installation.clone())?;
        let mut mirrors = HashMap::new();
        let settings = Settings::new(config, (&layout, &store, &executors), &mut mirrors, None)?;
        Ok(Arc::new(Self {
            settings: watch::Sender::new(Arc::new(settings)),
            mirrors: Mutex::new(mirrors),
            former: Default::default(),
            reload_failure: Default::default(),
            clock_jump: Default::default(),
            turns: watch::Sender::default(),
            store,
            layout,
            notify_failure: Default::default(),
            executors,
            tasks: watch::Sender::default(),
            open_logs: watch::Sender::default(),
            scanner: Default::default(),
            held: held::Waiting::default(),
            unrevoked: Mutex::default(),
            reconsider: Notify::new(),
            sweep: Notify::new(),
            sweeping: Mutex::default(),
            stopping: watch::Sender::new(false),
            stop_turn: Mutex::default(),
        }))
    }

    /// Works until `stop`. Containers are left running, for the next daemon to take up.
    pub async fn work(self: Arc<Self>, stop: CancellationToken) -> anyhow::Result<()> {
        let mut loops = JoinSet::new();
        let mut jobs = JoinSet::new();
        for confinement in self.store.confinements_in_use().await? {
            self.executors.of(&confinement);
        }
        self.distrust_unsynced_work().await?;
        self.obey_hold().await;
        loops.spawn(self.clone().keep_obeying_hold());
        loops.spawn(self.clone().keep_logging_head());
        loops.spawn(self.clone().keep_sweeping());
        loops.spawn(self.clone().keep_notifying(self.notified().await?));
        loops.spawn(self.clone().keep_polling());
        loops.spawn(self.clone().keep_vigil());
        loops.spawn(self.clone().keep_clearing());
        let outcome = tokio::select! {
            () = stop.cancelled() => Ok(()),
            () = self.keep_reconciling(&mut jobs) => Ok(()),
            ended = loops.join_next() => Err(anyhow::anyhow!("a part of the daemon stopped: {ended:?}")),
        };
        loops.shutdown().await;
        jobs.shutdown().await;
        self.log_head().await;
        if !tokio::time::timeout(LAST_WORDS, self.sync_finished_work())
            .await
            .is_ok_and(|synced| synced.is_ok())
        {
            tracing::warn!(
                "finished work is not synced, so it is done again if the host goes down now"
            );
        }
        let repos = self.repos_in_use();
        let revocations =
            futures_util::future::join_all(repos.iter().map(|repo| repo.forge.revoke(None)));
        if !tokio::time::timeout(LAST_WORDS, revocations)
            .await
            .is_ok_and(|all| all.iter().all(Result::is_ok))
        {
            tracing::warn!("some minted tokens were not revoked. They expire within the hour");
        }
        self.executors.kill_unadoptable().await?;
        outcome
    }

    /// Knows every secret that the daemon has read so far.
    pub fn scanner(&self) -> Arc<Scanner> {
        let mut held = self
            .former
            .lock()
            .expect("no holder panics")
            .secrets
            .clone();
        held.extend(self.repos_in_use().iter().flat_map(|repo| repo.secrets()));
        let mut cached = self.scanner.lock().expect("no holder panics");
        let distinct: BTreeSet<_> = held.iter().map(|secret| secret.expose_secret()).collect();
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(&distinct);
        cached.take_if(|(known, _)| *known != key);
        cached
            .get_or_insert_with(|| (key, Arc::new(Scanner::new(distinct))))
            .1
            .clone()
    }

    /// A git directory with the mirror's objects and a plan's, which lasts as long as the directory that is returned with it.
    fn objects(
        &self,
        repo: &Repo,
        plan: Option<&Digest>,
    ) -> std::io::Result<(PrivateGitDir, TempDir)> {
        let (directory, plan) = (
            tempfile::tempdir_in(self.layout.publishing())?,
            plan.map(|plan| self.layout.plan(plan)),
        );
        Ok((
            PrivateGitDir::create(directory.path().join("git"), &repo.mirror, plan.as_deref())?,
            directory,
        ))
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    pub fn repo(&self, name: &str) -> Option<Arc<Repo>> {
        self.settings()
            .repos
            .iter()
            .find(|repo| repo.config.name.eq_ignore_ascii_case(name))
            .cloned()
    }

    /// What is wrong apart from any repository.
    pub fn troubles(&self) -> Vec<String> {
        let failures = [&self.notify_failure, &self.reload_failure]
            .map(|failure| failure.lock().expect("no holder panics").clone());
        [self.lack_of_space(), self.clock_trouble()]
            .into_iter()
            .chain(failures)
            .flatten()
            .collect()
    }
}
