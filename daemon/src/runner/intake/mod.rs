//! Polls each repository for new work, and for work that is no longer wanted.

mod bases;
mod commands;
mod issues;
mod own;
mod pulls;
mod seen;
mod why;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;
use seen::Sightings;
use tokio::{sync::MutexGuard, task::JoinSet};

use super::{Repo, Runner, mend, repo::Health, revocation::revocation};
use crate::{
    domain::{
        facts::{Labelling, Person},
        ids::{Digest, JobId, Sha},
        job::{Base, Job, Kind, State},
        policy::Writers,
    },
    forge::{
        Repository, Tracker, {self},
    },
};

const ENGINE_TIME: Duration = Duration::from_secs(20);
/// Checking a mirror reads all of it.
const SOUND_FOR: Duration = Duration::from_secs(10 * 60);
const RECHECK: Duration = Duration::from_secs(3);

/// What one poll of a repository leaves for the next.
#[derive(Default)]
pub struct Memory {
    has_commits: bool,
    mirror_was_sound: Option<Instant>,
    /// The latest time that each label was applied.
    labellings: HashMap<Kind, Sightings<Labelling>>,
    /// Why the latest command on a pull request was refused, if it was.
    commands: Sightings<Option<String>>,
    /// The plan and the tip of its branch that each waiting job was last checked with.
    merges: HashMap<JobId, (Digest, Sha)>,
}

impl Runner {
    /// Returns only if a poll has panicked.
    pub(super) async fn keep_polling(self: Arc<Self>) {
        let (mut settings, mut pollers) = (self.settings.subscribe(), JoinSet::new());
        settings.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = settings.changed() => {
                    for repo in settings.borrow_and_update().repos.clone() {
                        pollers.spawn(self.clone().poll_until_replaced(repo));
                    }
                }
                Some(ended) = pollers.join_next() => if ended.is_err() { return },
            }
        }
    }

    async fn poll_until_replaced(self: Arc<Self>, repo: Arc<Repo>) {
        // An operator's poll may have come first.
        let mut is_first = true;
        while !repo.replaced.is_cancelled() {
            let memory = repo.memory.lock().await;
            if !std::mem::take(&mut is_first) || repo.health().polled_at.is_none() {
                self.poll_with(&repo, memory).await;
            } else {
                drop(memory);
            }
            let pause = tokio::time::sleep(self.settings().config.poll_interval);
            tokio::select! {
                () = pause => {}
                () = repo.replaced.cancelled() => {}
                () = sandbox_recovers(&repo) => {}
            }
        }
    }

    pub async fn poll_all(&self) {
        futures_util::future::join_all(self.settings().repos.iter().map(|repo| self.poll(repo)))
            .await;
    }

    pub(super) async fn poll(&self, repo: &Repo) {
        self.poll_with(repo, repo.memory.lock().await).await;
    }

    async fn poll_with(&self, repo: &Repo, mut memory: MutexGuard<'_, Memory>) {
        if self.is_stopped() || repo.replaced.is_cancelled() {
            return;
        }
        if repo.health().polled_at.is_none() {
            *memory = Memory::default();
        }
        self.poll_once(repo, &mut memory).await;
        let blames_git = repo
            .health()
            .troubles
            .iter()
            .any(|trouble| mend::blames_git(trouble));
        if blames_git
            && memory
                .mirror_was_sound
                .is_none_or(|at| at.elapsed() > SOUND_FOR)
        {
            match self.mend(repo).await {
                Ok(true) => self.poll_once(repo, &mut memory).await,
                Ok(false) | Err(_) => memory.mirror_was_sound = Some(Instant::now()),
            }
        }
    }

    async fn poll_once(&self, repo: &Repo, memory: &mut Memory) {
        let mut health = Health::default();
        let (sandbox, forge) =
            tokio::join!(check_sandbox(repo), self.take_in(repo, memory, &mut health));
        if let Err(error) = forge {
            health.troubles.insert(0, format!("{error:#}"));
            if let Some(forge::Error::Unusable(cause)) = error.downcast_ref() {
                health.blocker = Some(cause.clone());
            }
        }
        if let Err(error) = sandbox {
            health.sandbox_fails = true;
            health
                .troubles
                .push(health.blocker.insert(format!("{error:#}")).clone());
        }
        health.polled_at = Some(Timestamp::now());
        let before = std::mem::replace(&mut *repo.health(), health.clone());
        for trouble in health
            .troubles
            .iter()
            .filter(|trouble| !before.troubles.contains(trouble))
        {
            tracing::warn!(repo = repo.config.name, trouble);
        }
        self.reconsider.notify_one();
    }

    async fn take_in(&self, repo: &Repo, memory: &mut Memory, health: &mut Health) -> Result<()> {
        let repository = repo.open(&self.store).await?;
        let Some(tracker) = repo.forge.tracker() else {
            return self.check_bases(repo, &repository, memory).await;
        };
        if !memory.has_commits {
            repository
                .remote
                .tip(repository.base_branch(&repo.config.workflow)?)
                .await?
                .ok_or_else(|| forge::Error::no_base(&repo.config.workflow))?;
            memory.has_commits = true;
        }
        let mut poll = Poll {
            runner: self,
            repo,
            repository,
            tracker,
            health,
            base: None,
            access: HashMap::new(),
        };
        let mut outcomes = Vec::new();
        for (kind, label) in repo.config.workflow.labels() {
            outcomes.push(poll.take_issues(kind, label, memory).await);
        }
        outcomes.push(poll.take_pulls(memory).await);
        outcomes.push(self.give_notices(repo).await);
        outcomes.push(self.check_bases(repo, &poll.repository, memory).await);
        outcomes.into_iter().collect()
    }
}

async fn check_sandbox(repo: &Repo) -> Result<()> {
    let checked =
        tokio::time::timeout(ENGINE_TIME, repo.executor.check(&repo.config.confinement)).await;
    checked.unwrap_or_else(|_| {
        Err(anyhow::anyhow!(
            "the container engine has not answered for {ENGINE_TIME:?}. Restart it, if that lasts"
        ))
    })
}

/// Returns when a sandbox that a poll found wanting can be had again.
async fn sandbox_recovers(repo: &Repo) {
    loop {
        tokio::time::sleep(RECHECK).await;
        let fails = repo.health().sandbox_fails;
        if fails && check_sandbox(repo).await.is_ok() {
            return;
        }
    }
}

struct Poll<'a> {
    runner: &'a Runner,
    repo: &'a Repo,
    repository: Repository,
    tracker: &'a dyn Tracker,
    health: &'a mut Health,
    /// Fetched for the first fix of this poll, or the error that this gave.
    base: Option<Result<Base, String>>,
    access: HashMap<String, bool>,
}

impl Poll<'_> {
    /// How the store names an issue or a pull request.
    fn key(&self, number: u64) -> (&str, &str, u64) {
        (&self.repo.config.name, &self.repository.identity, number)
    }

    /// Notes why an issue or a pull request has no job. Its trouble must not keep the others from being read.
    fn note(&mut self, number: u64, outcome: Result<Option<String>>) {
        match outcome {
            Ok(skipped) => self.health.skipped.extend(skipped.map(|why| (number, why))),
            Err(error) if self.health.troubles.is_empty() => {
                self.health.troubles.push(format!("#{number}: {error:#}"))
            }
            Err(_) => {}
        }
    }

    /// An item can be missed while a list's pages shift, so the forge is asked about each job that
    /// `doubted` picks before it is ended.
    async fn end_revoked(&mut self, doubted: impl Fn(&Job) -> bool) -> Result<()> {
        for job in self
            .runner
            .store
            .open_jobs_of(&self.repo.config.name)
            .await?
        {
            // The publisher makes this check itself, at the last moment.
            if job.progress.state == State::Publishing
                || job.progress.gate.writes > 0
                || !doubted(&job)
            {
                continue;
            }
            match revocation(self.repo, &self.repository, &job).await {
                Ok(Some(event)) => {
                    self.runner
                        .store
                        .apply_if(job.id, event, move |now| now.state == job.progress.state)
                        .await?;
                }
                Ok(None) => {}
                Err(error) => self.note(job.origin.number().unwrap_or_default(), Err(error.into())),
            }
        }
        Ok(())
    }

    async fn writers(
        &mut self,
        people: impl IntoIterator<Item = &Person>,
    ) -> forge::Result<Writers> {
        let logins: BTreeSet<&String> = people.into_iter().flatten().collect();
        for login in logins {
            if !self.access.contains_key(login) {
                self.access.insert(
                    login.clone(),
                    self.tracker.can_write(&self.repository, login).await?,
                );
            }
        }
        Ok(Writers(
            self.access
                .iter()
                .filter(|(_, writes)| **writes)
                .map(|(login, _)| login.clone())
                .collect(),
        ))
    }
}
