//! Polls each repository in a loop of its own, and records the repository's health.

use std::{
    collections::HashMap,
    mem::replace,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::instrument;

use super::{
    poll::{Findings, Poll},
    revisions::Revisable,
    steps::{Memory, take_work},
    turns::{Turns, is_active},
    why::why_no_job,
};
use crate::{
    domain::job::Job,
    forge,
    runner::shared::{Repo, Shared, repair_mirror},
    store::{self, Actor},
};

/// How long a backend may take to say whether it can start a sandbox.
const BACKEND_TIME: Duration = Duration::from_secs(20);
/// How often a backend that cannot start a sandbox is asked again.
const BACKEND_RECHECK: Duration = Duration::from_secs(3);
/// How long a reload waits for the first polls. It is longer than a request's deadline.
const FIRST_POLLS_TIME: Duration = Duration::from_secs(45);
/// How long an operator's poll waits for the forge's limit to allow it.
const OPERATORS_PATIENCE: Duration = Duration::from_secs(2);

/// Polls the repositories. One repository is never polled twice at once, even across a reload.
pub struct Intake {
    shared: Arc<Shared>,
    /// These are by the repository's name in lower case. Each is locked for the length of a poll.
    memories: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Memory>>>>,
    turns: Turns,
}

/// What a poll is made for.
#[derive(Clone, Copy)]
pub(super) enum Occasion {
    /// The repository is new in the config. An operator's poll may have come first.
    First,
    Interval,
    /// An operator waits for the poll, so it also asks what a quiet pull request could hide.
    Request,
}

impl Intake {
    /// Makes the part. It has polled nothing yet.
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            memories: Mutex::default(),
            turns: Turns::new(),
        }
    }

    /// Polls every repository at its interval. Returns only if a poll has panicked.
    pub async fn keep_polling(self: Arc<Self>) {
        let mut pollers = JoinSet::new();
        let mut settings = self.shared.config.subscribe();
        settings.mark_changed();

        loop {
            tokio::select! {
                Ok(()) = settings.changed() => {
                    for repo in settings.borrow_and_update().repos.clone() {
                        pollers.spawn(self.clone().poll_until_replaced(repo));
                    }
                }
                Some(ended) = pollers.join_next() => {
                    if ended.is_err() {
                        return;
                    }
                }
            }
        }
    }

    /// Polls every repository now, as far as its forge's limits allow. Active ones come first.
    pub async fn poll_all(&self) {
        let settings = self.shared.config.settings();
        let polls = settings
            .repos
            .iter()
            .map(|repo| self.poll_in_turn(repo, Occasion::Request));
        join_all(polls).await;
    }

    /// Returns when each repository of a new config has had its first poll, or after a while.
    pub async fn until_all_are_polled(&self) {
        let settings = self.shared.config.settings();
        let polled = settings
            .repos
            .iter()
            .map(|repo| repo.first_poll_is_over.cancelled());
        timeout(FIRST_POLLS_TIME, join_all(polled)).await.ok();
    }

    /// Polls one repository now. What goes wrong shows in the repository's health.
    pub async fn poll(&self, repo: &Repo) {
        self.poll_alone(repo, Occasion::Request).await;
    }

    /// Queues a job that merges the base into one of Cordon's pull requests, for an operator.
    pub async fn queue_merge(&self, repo: &Repo, actor: Actor, number: u64) -> Result<Job> {
        // A poll could otherwise start a revision of the same pull request meanwhile.
        let memory = self.memory_of(repo);
        let _polling = memory.lock().await;

        let repository = repo.open().await?;
        let mut findings = Findings::default();
        let poll = Poll::new(&self.shared, repo, &repository, &mut findings);
        let poll = poll.context("the repository is no longer on a forge")?;

        let pull = poll.tracker.pull(&repository, number).await?;
        let pull = pull.filter(|pull| pull.issue.open && !pull.fork);
        let first_job = poll.store.opener_of(poll.key(number)).await?;
        let (pull, first_job) = pull.zip(first_job).context("it is no longer open")?;

        let revisable = Revisable::load(&poll, &pull, first_job).await?;
        if let Some(open) = revisable.open_job() {
            bail!("job {} has it in hand", open.id);
        }
        let queued = revisable.queue_merge(&poll, actor, &[]).await?;
        queued.map_err(|why| anyhow!(why))
    }

    /// Returns the latest jobs on an issue or a pull request, and why it gets no new job.
    pub async fn why(&self, repo: &Repo, number: u64) -> store::Result<(Vec<Job>, Option<String>)> {
        let jobs = self
            .shared
            .store
            .latest_jobs_on(&repo.config.name, number)
            .await?;
        let why_not = why_no_job(&self.shared, repo, number, &jobs).await;
        Ok((jobs, why_not))
    }

    async fn poll_until_replaced(self: Arc<Self>, repo: Arc<Repo>) {
        self.poll_in_turn(&repo, Occasion::First).await;
        repo.first_poll_is_over.cancel();
        loop {
            tokio::select! {
                biased;
                () = repo.replaced.cancelled() => return,
                () = sleep(self.shared.config.settings().config.poll_interval) => {}
                () = self.until_sandbox_recovers(&repo) => {}
            }
            self.poll_in_turn(&repo, Occasion::Interval).await;
        }
    }

    async fn poll_in_turn(&self, repo: &Repo, occasion: Occasion) {
        let is_active = is_active(&self.shared, repo).await;
        let is_requested = matches!(occasion, Occasion::Request);
        tokio::select! {
            biased;
            () = repo.replaced.cancelled() => return,
            () = repo.forge.wait_to_poll(is_active) => {}
            // The repository's own loop is waiting for the same budget.
            () = sleep(OPERATORS_PATIENCE), if is_requested => return,
        }

        let poll = self.poll_alone(repo, occasion);
        self.turns.take(repo, is_active, poll).await;
    }

    /// Polls once no other poll of the repository is under way.
    pub(super) async fn poll_alone(&self, repo: &Repo, occasion: Occasion) {
        let memory = self.memory_of(repo);
        let mut memory = memory.lock().await;
        match occasion {
            Occasion::First if repo.health().polled_at.is_some() => return,
            Occasion::First | Occasion::Interval => {}
            Occasion::Request => memory.look_at_quiet_pulls(),
        }
        // A repository that only waits must not hold the memory that a poll needs.
        Box::pin(self.poll_and_repair(repo, &mut memory)).await;
    }

    fn memory_of(&self, repo: &Repo) -> Arc<tokio::sync::Mutex<Memory>> {
        let mut memories = self.memories.lock().expect("no holder panics");
        memories
            .entry(repo.config.name.to_lowercase())
            .or_default()
            .clone()
    }

    /// Polls. If that fails because of a damaged mirror, repairs the mirror and polls again.
    #[instrument(name = "poll", level = "error", skip_all, fields(repo = repo.config.name))]
    async fn poll_and_repair(&self, repo: &Repo, memory: &mut Memory) {
        if self.shared.stop.is_set() || repo.replaced.is_cancelled() {
            return;
        }
        // What was true under an earlier config may not be true now.
        if repo.health().polled_at.is_none() {
            *memory = Memory::default();
        }

        let suspects_the_mirror = self.poll_once(repo, memory).await;
        if !suspects_the_mirror || repo.mirror_was_just_checked() {
            return;
        }
        if let Ok(true) = repair_mirror::repair(&self.shared, repo).await {
            self.poll_once(repo, memory).await;
        }
    }

    /// Polls, and records the repository's health. Returns true if the mirror may be damaged.
    async fn poll_once(&self, repo: &Repo, memory: &mut Memory) -> bool {
        let mut findings = Findings::default();
        let (sandbox, forge) = tokio::join!(
            self.check_sandbox(repo),
            take_work(&self.shared, repo, memory, &mut findings)
        );
        let Findings {
            mut health,
            mut suspects_the_mirror,
        } = findings;

        if let Err(error) = forge {
            suspects_the_mirror |= repair_mirror::is_suspect(&error);
            health.troubles.insert(0, format!("{error:#}"));
            health.failure = Some(format!("{error:#}"));
            if let Some(forge::Error::Unusable(cause)) = error.downcast_ref() {
                health.blocker = Some(cause.clone());
            }
        }
        if let Err(error) = sandbox {
            health.sandbox_fails = true;
            health.blocker = Some(format!("{error:#}"));
            health.troubles.push(format!("{error:#}"));
        }
        health.polled_at = Some(Timestamp::now());

        let before = replace(&mut *repo.health(), health.clone());
        for trouble in &health.troubles {
            if !before.troubles.contains(trouble) {
                tracing::warn!(repo = repo.config.name, trouble);
            }
        }
        self.shared.wake_scheduler.notify_one();
        suspects_the_mirror
    }

    async fn check_sandbox(&self, repo: &Repo) -> Result<()> {
        let confinement = &repo.config.confinement;
        let executor = self.shared.executors.of(confinement);
        let checked = timeout(BACKEND_TIME, executor.check(confinement))
            .await
            .ok();
        checked.with_context(|| {
            format!(
                "the container engine has not answered for {BACKEND_TIME:?}. Restart it, if that \
                 lasts"
            )
        })?
    }

    /// Returns when a backend that the last poll found failing works again.
    async fn until_sandbox_recovers(&self, repo: &Repo) {
        loop {
            sleep(BACKEND_RECHECK).await;
            let was_failing = repo.health().sandbox_fails;
            if was_failing && self.check_sandbox(repo).await.is_ok() {
                return;
            }
        }
    }
}
