//! One poll of one repository's tracker, and what its steps share.

use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, anyhow};
use futures_util::future::join_all;
use tokio::sync::OnceCell;

use crate::{
    domain::{
        ids::Subject,
        job::{Base, Job, Kind, Origin, State},
        text::untrusted::Untrusted,
    },
    forge::{Repository, Tracker},
    runner::shared::{
        Health, Repo, Shared,
        reader::{AT_ONCE, Reader},
        repair_mirror,
        withdrawal::withdrawal,
    },
    store::{Store, SubjectKey},
};

/// A poll that is under way. It asks the forge each question only once.
pub struct Poll<'a> {
    pub shared: &'a Shared,
    pub store: &'a Store,
    pub repo: &'a Repo,
    pub repository: &'a Repository,
    pub tracker: &'a dyn Tracker,
    pub reader: Reader<'a>,
    findings: Mutex<&'a mut Findings>,
    /// The base that was fetched for this poll's new jobs.
    base: OnceCell<Result<Base, FailedFetch>>,
}

struct FailedFetch {
    cause: String,
    suspects_the_mirror: bool,
}

/// What a poll found, apart from new jobs.
#[derive(Default)]
pub struct Findings {
    pub health: Health,
    /// Git failed in a way that a damaged mirror could explain.
    pub suspects_the_mirror: bool,
}

impl<'a> Poll<'a> {
    /// Begins a poll, which adds what it finds to `findings`. A local repository has no tracker.
    pub fn new(
        shared: &'a Shared,
        repo: &'a Repo,
        repository: &'a Repository,
        findings: &'a mut Findings,
    ) -> Option<Self> {
        let reader = Reader::of(shared, repo, repository)?;
        Some(Self {
            shared,
            store: &shared.store,
            repo,
            repository,
            tracker: reader.tracker(),
            reader,
            findings: findings.into(),
            base: OnceCell::new(),
        })
    }

    /// Ends the poll. If the forge did not tell somebody's access, that is a trouble.
    pub fn finish(self) {
        for doubt in self.reader.doubts() {
            self.note_trouble(doubt);
        }
    }

    /// Returns the store's name for an issue or a pull request of this repository.
    pub fn key(&self, number: u64) -> SubjectKey {
        self.reader.key(number)
    }

    /// Returns the origin for a new job in this repository. The caller adds the issue or pull
    /// request.
    pub fn origin(&self, kind: Kind, title: Untrusted, requested_by: &str) -> Origin {
        Origin::new(
            &self.repo.config.name,
            &self.repository.identity,
            kind,
            title,
            requested_by,
        )
    }

    /// Notes why an issue or a pull request got no job, if it got none.
    pub fn note_outcome(&self, subject: Subject, outcome: Result<Option<String>>) {
        let (Subject::Issue(number) | Subject::Pull(number)) = subject;
        match outcome {
            Ok(None) => {}
            Ok(Some(why)) => {
                self.findings().health.skipped.insert(number, why);
            }
            Err(error) => self.note_error(subject, error),
        }
    }

    /// Notes an error about one issue or pull request. The poll goes on with the others.
    pub fn note_error(&self, subject: Subject, error: anyhow::Error) {
        self.findings().suspects_the_mirror |= repair_mirror::is_suspect(&error);

        // Later errors usually have the same cause, so only the first counts as a trouble.
        let is_the_first = self.findings().health.errors.is_empty();
        if is_the_first {
            self.note_trouble(format!("{}: {error:#}", self.repo.forge.reference(subject)));
        }

        let (Subject::Issue(number) | Subject::Pull(number)) = subject;
        let errors = &mut self.findings().health.errors;
        errors.entry(number).or_insert(format!("{error:#}"));
    }

    /// Notes something that the operator should mend, unless this poll has noted it already.
    pub fn note_trouble(&self, trouble: String) {
        let troubles = &mut self.findings().health.troubles;
        if !troubles.contains(&trouble) {
            troubles.push(trouble);
        }
    }

    /// Ends each open job that `is_in_doubt`, if the forge confirms that its request is gone.
    ///
    /// A list can miss an item while its pages shift, so a list alone never ends a job.
    pub async fn end_withdrawn_jobs(&self, is_in_doubt: impl Fn(&Job) -> bool) -> Result<()> {
        let mut jobs = self.store.open_jobs_of(&self.repo.config.name).await?;
        jobs.retain(|job| {
            // The publisher makes this check itself, at the last moment.
            let progress = &job.progress;
            let is_being_published =
                progress.state == State::Publishing || progress.gate.writes > 0;
            !is_being_published && is_in_doubt(job)
        });

        for some in jobs.chunks(AT_ONCE) {
            let outcomes = join_all(some.iter().map(|job| self.end_if_withdrawn(job))).await;
            outcomes.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }

    /// Returns the commit that the new jobs of this poll start from.
    pub async fn base(&self) -> Result<Base> {
        self.fetch_once().await.as_ref().cloned().map_err(|failed| {
            self.findings().suspects_the_mirror |= failed.suspects_the_mirror;
            anyhow!(failed.cause.clone())
        })
    }

    /// Fetches the base for a job that is likely to come. A failure counts only if one does.
    pub async fn fetch_ahead(&self) {
        self.fetch_once().await;
    }

    async fn fetch_once(&self) -> &Result<Base, FailedFetch> {
        let fetch = async || {
            let fetched = self.repo.fetch_base(self.repository).await;
            fetched
                .map_err(anyhow::Error::from)
                .map_err(|error| FailedFetch {
                    cause: format!("{error:#}"),
                    suspects_the_mirror: repair_mirror::is_suspect(&error),
                })
        };
        self.base.get_or_init(fetch).await
    }

    async fn end_if_withdrawn(&self, job: &Job) -> Result<()> {
        let Some(subject) = job.origin.subject() else {
            return Ok(());
        };
        let state = job.progress.state;

        match withdrawal(self.repo, self.repository, job).await {
            Ok(Some(event)) => {
                self.store
                    .apply_if(job.id, event, move |now| now.state == state)
                    .await?;
            }
            Ok(None) => {}
            Err(error) => self.note_error(subject, error.into()),
        }
        Ok(())
    }

    fn findings(&self) -> MutexGuard<'_, &'a mut Findings> {
        self.findings.lock().expect("no holder panics")
    }
}
