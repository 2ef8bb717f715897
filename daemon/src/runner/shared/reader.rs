//! Reads what people have written on the forge, and makes a job's request of it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use tokio::sync::OnceCell;

use super::{history::posted_inline, repo::Repo, state::Shared};
use crate::{
    domain::{
        facts::{Access, Comment, History, Issue, PeerReview, Person, Pull},
        ids::{JobId, Sha},
        job::request::{Request, RequestComment},
        policy::{
            self, Admitted, Writers,
            command::{self, Command, Feedback},
        },
    },
    forge::{self, Repository, Tracker},
    store::SubjectKey,
};

/// Only so many failed checks have their annotations and their logs read.
const MAX_DETAILED_CHECKS: usize = 5;
/// How many issues, pull requests or people the forge is asked about at the same time.
pub const AT_ONCE: usize = 8;

/// A reader of one repository's tracker. It asks about each person's access only once.
pub struct Reader<'a> {
    shared: &'a Shared,
    repo: &'a Repo,
    repository: &'a Repository,
    tracker: &'a dyn Tracker,
    access: Mutex<AccessByLogin>,
}

/// Whoever needs an answer that has been asked for already waits for that answer.
type AccessByLogin = HashMap<String, Arc<OnceCell<Access>>>;

/// An issue, with all that decides which of its text a worker gets.
pub struct ReadIssue {
    pub issue: Issue,
    pub history: History,
    pub writers: Writers,
}

/// What has been said on a pull request.
pub struct Discussion {
    pub comments: Vec<Comment>,
    pub reviews: Vec<PeerReview>,
    /// The commands among all of that, and among the comments on lines. Anybody may have given
    /// them.
    pub commands: Vec<Command>,
}

impl Discussion {
    /// Reads a pull request's discussion. While nothing changes, that costs no rate limit.
    pub async fn read(
        tracker: &dyn Tracker,
        repository: &Repository,
        number: u64,
    ) -> forge::Result<Self> {
        let (comments, reviews) = tokio::try_join!(
            tracker.discussion(repository, number),
            tracker.reviews(repository, number)
        )?;
        let on_lines = tracker.line_comments(repository, number, &reviews).await?;

        Ok(Self {
            commands: command::commands(&comments, &reviews, &on_lines),
            comments,
            reviews,
        })
    }
}

impl<'a> Reader<'a> {
    /// Returns a reader, unless the repository has no issues and no pull requests.
    pub fn of(shared: &'a Shared, repo: &'a Repo, repository: &'a Repository) -> Option<Self> {
        Some(Self {
            tracker: repo.forge.tracker()?,
            shared,
            repo,
            repository,
            access: Mutex::default(),
        })
    }

    /// Returns the repository's tracker.
    pub fn tracker(&self) -> &'a dyn Tracker {
        self.tracker
    }

    /// Returns the store's name for an issue or a pull request of this repository.
    pub fn key(&self, number: u64) -> SubjectKey {
        SubjectKey {
            repo: self.repo.config.name.clone(),
            identity: self.repository.identity.clone(),
            number,
        }
    }

    /// Returns whether `person` has write access.
    pub async fn access(&self, person: &Person) -> forge::Result<Access> {
        let Some(login) = person else {
            return Ok(Access::Stranger);
        };
        let answer = self.asked().entry(login.clone()).or_default().clone();
        let asking = answer.get_or_try_init(|| self.tracker.access(self.repository, login));
        asking.await.cloned()
    }

    /// Returns the known writers, after asking the forge about each of `people`.
    ///
    /// Somebody whose access the forge does not tell counts as a stranger.
    pub async fn writers(&self, people: &[&Person]) -> forge::Result<Writers> {
        let distinct = Vec::from_iter(BTreeSet::from_iter(people.iter().copied()));
        for some in distinct.chunks(AT_ONCE) {
            try_join_all(some.iter().map(|person| self.access(person))).await?;
        }

        let asked = self.asked();
        let writers = asked
            .iter()
            .filter(|(_, it)| it.get() == Some(&Access::Writer));
        Ok(Writers(writers.map(|(login, _)| login.clone()).collect()))
    }

    /// Returns each reason that the forge has given for not telling somebody's access.
    pub fn doubts(&self) -> BTreeSet<String> {
        let asked = self.asked();
        let doubts = asked.values().filter_map(|access| match access.get()? {
            Access::Unknown(why) => Some(why.clone()),
            Access::Writer | Access::Stranger => None,
        });
        doubts.collect()
    }

    /// Reads an issue, or returns `None` if it is closed or gone.
    ///
    /// The text is read before the history, so no edit can go unseen.
    pub async fn open_issue(&self, number: u64) -> forge::Result<Option<ReadIssue>> {
        let issue = self.tracker.issue(self.repository, number).await?;
        let Some(issue) = issue.filter(|issue| issue.open) else {
            return Ok(None);
        };
        let history = self.tracker.history(self.repository, number).await?;
        Ok(Some(self.with_its_writers(issue, history).await?))
    }

    /// Asks which of the people who had a part in an issue are writers.
    pub async fn with_its_writers(
        &self,
        issue: Issue,
        history: History,
    ) -> forge::Result<ReadIssue> {
        let mut people = vec![&issue.author];
        people.extend(history.edits.iter().map(|edit| &edit.by));
        people.extend(history.comments.iter().map(|comment| &comment.author));
        let writers = self.writers(&people).await?;
        Ok(ReadIssue {
            issue,
            history,
            writers,
        })
    }

    /// Returns the request for a review of `pull`, whose conversation has these `comments`.
    pub async fn for_a_review(&self, pull: &Pull, comments: &[Comment]) -> forge::Result<Admitted> {
        let mut people = vec![&pull.issue.author];
        people.extend(comments.iter().map(|comment| &comment.author));
        let writers = self.writers(&people).await?;
        Ok(policy::admit_pull(pull, comments, &writers))
    }

    /// Returns the request for the revision of `pull` that `commands` ask for.
    ///
    /// `first_job` opened the pull request.
    pub async fn for_a_revision(
        &self,
        pull: &Pull,
        first_job: JobId,
        discussion: &Discussion,
        commands: &[&Command],
    ) -> Result<Request> {
        let store = &self.shared.store;
        let number = pull.issue.number;
        let (unresolved, checks) = tokio::join!(
            self.tracker.unresolved(self.repository, number),
            self.failed_checks(&pull.revision.commit)
        );
        let unresolved = unresolved?;
        let own_findings = posted_inline(store, self.key(number)).await?.into_iter();

        let remarks = discussion.reviews.iter();
        let remarks = remarks.filter(|it| it.requests_changes != Some(true) && !it.is_dismissed);
        let mut conversation: Vec<_> = discussion.comments.iter().collect();
        conversation.extend(remarks.map(|review| &review.comment));
        conversation.sort_by_key(|comment| comment.written_at);

        let on_lines = unresolved.iter().map(|it| &it.comment);
        let all = on_lines.chain(conversation.iter().copied());
        let by_people = all.filter(|comment| command::is_by_a_person(comment));
        let authors: Vec<_> = by_people.map(|comment| &comment.author).collect();
        let writers = self.writers(&authors).await?;

        let feedback = Feedback {
            commands,
            unresolved: &unresolved,
            own_findings: own_findings.map(|it| it.body.trim().into()).collect(),
            checks,
            conversation,
        };
        let first = store.request(first_job).await?;
        let request = command::revision(first, feedback, &writers);
        Ok(request.with_masked_comments(&self.shared.config.scanner()))
    }

    fn asked(&self) -> MutexGuard<'_, AccessByLogin> {
        self.access.lock().expect("no holder panics")
    }

    /// Describes the checks that failed on `head`. People's requests do not wait for unreadable
    /// ones.
    async fn failed_checks(&self, head: &Sha) -> Vec<RequestComment> {
        let checks = self.tracker.checks(self.repository, head).await;
        let failed = checks.unwrap_or_default().failed;

        let detailed = failed.iter().take(MAX_DETAILED_CHECKS);
        let reading = detailed.map(|check| self.tracker.details(self.repository, head, check));
        let mut details = join_all(reading).await.into_iter();

        let scanner = self.shared.config.scanner();
        let describe =
            |check| command::describe_check(check, &details.next().unwrap_or_default(), &scanner);
        failed.iter().map(describe).collect()
    }
}
