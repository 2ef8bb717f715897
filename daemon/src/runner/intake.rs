//! Turns labelled issues into jobs, and ends the jobs whose issues no longer ask for them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use jiff::Timestamp;

use super::{Repo, Runner, repo::Health};
use crate::{
    domain::{
        facts::{Issue, Labelling, Person, same_label},
        job::{Base, IssueOrigin, Job, Kind, Origin, State},
        policy::{self, Writers},
        transition::Event,
    },
    forge::{self, Repository, Tracker},
    store::{self, Actor, Judgement},
};

/// An issue's `updated_at` has whole seconds, and its events can show late. So an unchanged issue
/// is believed only after this long.
const SETTLING: Duration = Duration::from_secs(120);

/// What one poll of a repository leaves for the next.
#[derive(Default)]
pub struct Memory {
    has_commits: bool,
    issues: HashMap<u64, Seen>,
}

struct Seen {
    updated_at: Option<Timestamp>,
    since: Instant,
    /// The issue's latest labelling, once it is believed.
    settled: Option<Labelling>,
}

impl Runner {
    pub(super) async fn keep_polling(self: Arc<Self>, index: usize) {
        loop {
            self.poll(&self.repos[index]).await;
            tokio::time::sleep(self.poll_interval).await;
        }
    }

    pub async fn poll_all(&self) {
        futures_util::future::join_all(self.repos.iter().map(|repo| self.poll(repo))).await;
    }

    pub(super) async fn poll(&self, repo: &Repo) {
        let mut memory = repo.memory.lock().await;
        let mut health = Health::default();
        let (sandbox, forge) = tokio::join!(
            repo.executor.check(&repo.config.confinement),
            self.take_in(repo, &mut memory, &mut health)
        );
        if let Err(error) = forge {
            health.troubles.insert(0, format!("{error:#}"));
            if let Some(forge::Error::Unusable(cause)) = error.downcast_ref() {
                health.blocker = Some(cause.clone());
            }
        }
        if let Err(error) = sandbox {
            health.troubles.push(health.blocker.insert(format!("{error:#}")).clone());
        }
        health.polled_at = Some(Timestamp::now());
        let before = std::mem::replace(&mut *repo.health(), health.clone());
        for trouble in health.troubles.iter().filter(|trouble| !before.troubles.contains(trouble)) {
            tracing::warn!(repo = repo.config.name, trouble);
        }
        self.reconsider.notify_one();
    }

    async fn take_in(&self, repo: &Repo, memory: &mut Memory, health: &mut Health) -> Result<()> {
        let repository = repo.open(&self.store).await?;
        let Some(tracker) = repo.forge.tracker() else { return Ok(()) };
        if !memory.has_commits {
            repository.remote.tip(&repository.default_branch).await?.ok_or_else(forge::Error::empty)?;
            memory.has_commits = true;
        }
        let issues = tracker.labelled(&repository, &repo.config.fix_label).await?;
        memory.issues.retain(|number, _| issues.binary_search_by_key(number, |issue| issue.number).is_ok());
        let mut poll = Poll { runner: self, repo, repository, tracker, base: None, access: HashMap::new() };

        // One issue's trouble must not keep the others from being read.
        let mut note = |number: u64, error: anyhow::Error| {
            if health.troubles.is_empty() {
                health.troubles.push(format!("#{number}: {error:#}"));
            }
        };
        let mut labellings = BTreeMap::new();
        for issue in &issues {
            match poll.labelling(issue, memory).await {
                Ok(labelling) => drop(labellings.insert(issue.number, labelling)),
                Err(error) => note(issue.number, error.into()),
            }
        }
        for job in self.store.open_jobs_of(&repo.config.name).await? {
            if let Err(error) = poll.withdraw_if_revoked(&job, &labellings).await {
                note(job.origin.number().unwrap_or_default(), error);
            }
        }
        for (number, labelling) in labellings {
            match poll.consider(number, labelling).await {
                Ok(skipped) => health.skipped.extend(skipped.map(|why| (number, why))),
                Err(error) => note(number, error),
            }
        }
        Ok(())
    }
}

/// The event that ends `job`, if the forge says that its request no longer stands.
pub(super) async fn revocation(
    repo: &Repo,
    repository: &Repository,
    job: &Job,
) -> forge::Result<Option<Event>> {
    if job.origin.repo_identity != repository.identity {
        return Ok(Some(Event::Withdrawn { why: format!("{} is now another repository", job.origin.repo) }));
    }
    let (Some(origin), Some(tracker)) = (&job.origin.issue, repo.forge.tracker()) else { return Ok(None) };
    let issue = tracker.issue(repository, origin.number).await?;
    let latest = match issue {
        Some(_) => tracker.labelling(repository, origin.number, &origin.label).await?,
        None => None,
    };
    Ok(policy::revocation(origin, issue.as_ref(), latest.as_ref()))
}

struct Poll<'a> {
    runner: &'a Runner,
    repo: &'a Repo,
    repository: Repository,
    tracker: &'a dyn Tracker,
    /// Fetched for the first job of this poll, or the error that this gave.
    base: Option<Result<Base, String>>,
    access: HashMap<String, bool>,
}

impl Poll<'_> {
    async fn labelling(&self, issue: &Issue, memory: &mut Memory) -> forge::Result<Option<Labelling>> {
        let fresh = || Seen { updated_at: issue.updated_at, since: Instant::now(), settled: None };
        let seen = memory.issues.entry(issue.number).or_insert_with(fresh);
        if seen.updated_at != issue.updated_at || issue.updated_at.is_none() {
            *seen = fresh();
        }
        if seen.settled.is_some() {
            return Ok(seen.settled.clone());
        }
        let labelling =
            self.tracker.labelling(&self.repository, issue.number, &self.repo.config.fix_label).await?;
        seen.settled = labelling.clone().filter(|_| seen.since.elapsed() > SETTLING);
        Ok(labelling)
    }

    /// An issue can be missed while pages shift, so one that is not in the list is asked about.
    async fn withdraw_if_revoked(
        &self,
        job: &Job,
        labellings: &BTreeMap<u64, Option<Labelling>>,
    ) -> Result<()> {
        let listed = job.origin.issue.as_ref().is_some_and(|origin| {
            let latest = labellings.get(&origin.number).and_then(Option::as_ref);
            same_label(&origin.label, &self.repo.config.fix_label)
                && latest.is_some_and(|latest| latest.id == origin.labelling)
        });
        // The publisher makes this check itself, at the last moment.
        if listed || job.progress.state == State::Publishing || job.progress.writes > 0 {
            return Ok(());
        }
        let Some(event) = revocation(self.repo, &self.repository, job).await? else { return Ok(()) };
        match self.runner.store.apply(Actor::Daemon, job.id, event).await {
            Ok(_) | Err(store::Error::Refused(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Makes a job of a labelling that has not been judged yet. Returns why there is no open job, if there is none.
    async fn consider(&mut self, number: u64, labelling: Option<Labelling>) -> Result<Option<String>> {
        let Some(labelling) = labelling else {
            return Ok(Some("waiting to learn who applied the label".into()));
        };
        let (store, identity) = (&self.runner.store, self.repository.identity.clone());
        match store.judgement(&identity, number, labelling.id).await? {
            Some(Judgement::Refused(why)) => return Ok(Some(why)),
            Some(Judgement::Taken(job)) => {
                let withdrawn = store.job(job).await?.progress.state == State::Withdrawn;
                return Ok(
                    withdrawn.then(|| format!("job {job} was withdrawn. Retry it, or apply the label again"))
                );
            }
            None => {}
        }
        let refusal = match policy::check_labeller(&labelling, &self.writers([&labelling.by]).await?) {
            Ok(()) => self.admit(number, &labelling).await?,
            Err(why) => Some(why),
        };
        if let Some(why) = &refusal {
            store.refuse_labelling(&self.repo.config.name, &identity, number, labelling.id, why).await?;
        }
        Ok(refusal)
    }

    /// The text is read after the labelling and before its history, so no edit can fall in between.
    async fn admit(&mut self, number: u64, labelling: &Labelling) -> Result<Option<String>> {
        let label = self.repo.config.fix_label.clone();
        let issue = self.tracker.issue(&self.repository, number).await?;
        let Some(issue) = issue.filter(|issue| issue.open && issue.has_label(&label)) else {
            return Ok(None);
        };
        let history = self.tracker.history(&self.repository, number).await?;
        let people = history
            .edits
            .iter()
            .map(|edit| &edit.by)
            .chain(history.comments.iter().map(|comment| &comment.author));
        let writers = self.writers(people.chain([&issue.author, &labelling.by]).collect::<Vec<_>>()).await?;
        let admitted = match policy::admit(&issue, labelling, &history, &writers) {
            Ok(admitted) => admitted,
            Err(why) => return Ok(Some(why)),
        };
        let origin = Origin {
            repo: self.repo.config.name.clone(),
            repo_identity: self.repository.identity.clone(),
            kind: Kind::Fix,
            title: admitted.title,
            requested_by: labelling.by.clone().unwrap_or_default(),
            issue: Some(IssueOrigin { number, label, labelling: labelling.id, url: issue.url }),
            strangers: admitted.strangers,
            unknowns: admitted.unknowns,
        };
        let base = self.base().await?;
        self.runner.store.create_job(Actor::Daemon, origin, admitted.request, base).await?;
        Ok(None)
    }

    async fn base(&mut self) -> Result<Base> {
        let base = match self.base.take() {
            Some(base) => base,
            None => self.repo.fetch_base(&self.repository).await.map_err(|error| error.to_string()),
        };
        self.base.insert(base).clone().map_err(anyhow::Error::msg)
    }

    async fn writers(&mut self, people: impl IntoIterator<Item = &Person>) -> forge::Result<Writers> {
        let logins: BTreeSet<&String> = people.into_iter().flatten().collect();
        for login in logins {
            if !self.access.contains_key(login) {
                self.access.insert(login.clone(), self.tracker.can_write(&self.repository, login).await?);
            }
        }
        Ok(Writers(
            self.access.iter().filter(|(_, writes)| **writes).map(|(login, _)| login.clone()).collect(),
        ))
    }
}
