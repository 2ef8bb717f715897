//! Takes jobs from the forge to the forge. Nothing else changes a job's state.
//!
//! The database says what should be happening, and `queue` makes it so. Start-up is no special case.

mod chore;
mod compare;
mod decide;
mod edit;
mod furnish;
mod held;
mod inspect;
mod intake;
mod log;
mod notices;
mod notify;
mod prepare;
mod publish;
mod queue;
mod repo;
mod run;
mod session;
mod stop;
mod submit;
mod sweep;
mod verify;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
    time::Duration,
};

pub use decide::DecisionError;
use jiff::Timestamp;
pub use repo::Repo;
use secrecy::ExposeSecret;
use tokio::{
    sync::{Mutex, Notify, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use crate::{
    config::{self, Config},
    domain::{
        ids::{JobId, RunId, StepId},
        sandbox::Confinement,
        secrets::Scanner,
    },
    forge,
    git::Mirror,
    layout::Layout,
    sandbox::Executors,
    store::Store,
};

/// How long a daemon that is stopping waits for the forge.
const LAST_WORDS: Duration = Duration::from_secs(2);
const HEAD_GAP: Duration = Duration::from_secs(1);

pub struct Runner {
    pub store: Store,
    pub layout: Layout,
    pub repos: Vec<Repo>,
    pub workers: u32,
    poll_interval: Duration,
    notify: Option<config::Notify>,
    notify_failure: std::sync::Mutex<Option<String>>,
    started_at: Timestamp,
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
    /// Cancelled when the job has left the state that the task works in.
    obsolete: CancellationToken,
}

impl Runner {
    pub fn new(config: Config, layout: Layout, store: Store) -> anyhow::Result<Arc<Self>> {
        let executors = Executors::new(layout.sandboxes(), store.installation.clone())?;
        let ledger: Arc<dyn forge::Ledger> =
            Arc::new(stop::Books { store: store.clone(), hold: layout.hold() });
        let forges = forge::connect(&config.repos, &ledger)?;
        let repos = config.repos.into_iter().zip(forges).map(|(config, forge)| {
            let (mirror, executor) =
                (Mirror::open(layout.mirror(&config.name))?, executors.of(&config.confinement));
            let submodules =
                config.workflow.submodules.iter().map(|name| {
                    Ok((name.clone(), Mirror::open(layout.submodule_mirror(&config.name, name))?))
                });
            let submodules = submodules.collect::<std::io::Result<_>>()?;
            anyhow::Ok(Repo::new(config, forge, (mirror, submodules), executor))
        });
        Ok(Arc::new(Self {
            repos: repos.collect::<Result<_, _>>()?,
            store,
            layout,
            workers: config.workers,
            poll_interval: config.poll_interval,
            notify: config.notify,
            notify_failure: Default::default(),
            started_at: Timestamp::now(),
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
        for engine in self.store.engines_in_use().await? {
            self.executors.at(Some(engine));
        }
        self.obey_hold().await;
        loops.spawn(self.clone().keep_obeying_hold());
        loops.spawn(self.clone().keep_logging_head());
        loops.spawn(self.clone().keep_sweeping());
        if let Some(settings) = self.notify.clone() {
            loops.spawn(self.clone().keep_notifying(settings, self.notified().await?));
        }
        for index in 0..self.repos.len() {
            loops.spawn(self.clone().keep_polling(index));
        }
        let outcome = tokio::select! {
            () = stop.cancelled() => Ok(()),
            () = self.keep_reconciling(&mut jobs) => Ok(()),
            ended = loops.join_next() => Err(anyhow::anyhow!("a part of the daemon stopped: {ended:?}")),
        };
        loops.shutdown().await;
        jobs.shutdown().await;
        self.log_head().await;
        let revocations =
            futures_util::future::join_all(self.repos.iter().map(|repo| repo.forge.revoke(None)));
        if !tokio::time::timeout(LAST_WORDS, revocations).await.is_ok_and(|all| all.iter().all(Result::is_ok))
        {
            tracing::warn!("some minted tokens were not revoked. They expire within the hour");
        }
        // Nothing would learn how these end.
        let host = self.executors.of(&Confinement::Host);
        for step in host.list().await? {
            host.kill(step).await?;
        }
        outcome
    }

    /// The daemon's own log is a second place, so an entry cannot be cut from the chain's end unseen.
    async fn keep_logging_head(self: Arc<Self>) {
        let (mut changes, mut logged) = (self.store.changes(), None);
        loop {
            let cursor = self.store.cursor().await.ok();
            if std::mem::replace(&mut logged, cursor) != cursor {
                self.log_head().await;
            }
            tokio::time::sleep(HEAD_GAP).await;
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    async fn log_head(&self) {
        match self.store.head().await {
            Ok((0, _)) => {}
            Ok((seq, hash)) => tracing::info!("audit head {seq}:{hash}"),
            Err(error) => tracing::error!("cannot read the audit log: {error}"),
        }
    }

    /// Knows every secret that the daemon has read so far.
    pub fn scanner(&self) -> Arc<Scanner> {
        let held: Vec<_> = self
            .repos
            .iter()
            .flat_map(|repo| repo.config.secrets())
            .flat_map(|secret| secret.history())
            .chain(self.repos.iter().flat_map(|repo| repo.forge.minted()))
            .collect();
        let mut cached = self.scanner.lock().expect("no holder panics");
        let distinct: BTreeSet<_> = held.iter().map(|secret| secret.expose_secret()).collect();
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(&distinct);
        cached.take_if(|(known, _)| *known != key);
        cached.get_or_insert_with(|| (key, Arc::new(Scanner::new(distinct)))).1.clone()
    }

    pub fn repo(&self, name: &str) -> Option<&Repo> {
        self.repos.iter().find(|repo| repo.config.name.eq_ignore_ascii_case(name))
    }
}
