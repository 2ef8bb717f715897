//! Queues work that an operator asks for.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    common::Decisions,
    error::{DecisionError, Result},
    input::{MAX_LINE, MAX_TEXT, check_length},
};
use crate::{
    config::Source,
    domain::{
        ids::Sha,
        job::{Base, IssueOrigin, Job, Kind, Origin, request::Request},
        policy,
    },
    forge::Repository,
    runner::shared::{
        Repo,
        history::strangers_in_analyses,
        reader::{ReadIssue, Reader},
    },
    store::Actor,
};

/// The checkout of a repository that is on a forge is easily mistaken for a local repository.
const BY_NAME: &str = "Name a repository on a forge as OWNER/NAME.";

/// What an operator asks for with `cordon submit`.
#[derive(Default)]
pub struct Submission {
    /// The repository's name or its full path.
    pub repo: String,
    pub title: String,
    pub body: String,
    /// A range of commits to review, such as `main..topic`. Without a range, the job is a fix.
    pub range: Option<String>,
    /// The number of an issue to fix. The issue then gives the title and the body.
    pub issue: Option<u64>,
}

impl Decisions {
    /// Queues a fix or a review, and returns the new job.
    pub async fn submit(&self, actor: Actor, submission: Submission) -> Result<Job> {
        let repo = self
            .repo_named(&submission.repo)
            .map_err(|error| DecisionError::Invalid(format!("{error} {BY_NAME}")))?;
        if let Some(number) = submission.issue {
            check_has_only_the_issue(&submission)?;
            return self.submit_issue(actor, &repo, number).await;
        }

        check_range_is_local(&repo, &submission)?;
        let title = title_of(&submission)?;
        check_length("title", title, MAX_LINE)?;
        check_length("body", &submission.body, MAX_TEXT)?;

        let repository = repo.open().await.map_err(not_now)?;
        let name = &repo.config.name;
        let mut origin = Origin::new(
            name,
            &repository.identity,
            Kind::Fix,
            title.into(),
            &actor.name(),
        );
        origin.is_submitted_to_a_forge = repo.forge.tracker().is_some();
        let base = match &submission.range {
            None => repo.fetch_base(&repository).await.map_err(not_now)?,
            Some(range) => {
                if let Some(why) = self.shared.config.refusal_of_reviews() {
                    return Err(DecisionError::NotNow(format!(
                        "{why}\nGive that repository a container."
                    )));
                }
                let (from, revision) = resolve_range(&repo, &repository, range).await?;
                origin.kind = Kind::Review;
                origin.range_base = Some(from);
                revision
            }
        };

        let request = Request {
            body: submission.body.into(),
            ..Request::default()
        };
        self.queue(actor, &repo, origin, request, base).await
    }

    /// Queues a fix of an issue. The operator vouches for its text as it is now, as a label would.
    async fn submit_issue(&self, actor: Actor, repo: &Repo, number: u64) -> Result<Job> {
        let shared = &self.shared;
        let name = &repo.config.name;
        let repository = repo.open().await.map_err(not_now)?;
        let Some(reader) = Reader::of(shared, repo, &repository) else {
            let message = format!("{name} is on this machine, and has no issues\nGive a title.");
            return Err(DecisionError::Invalid(message));
        };

        let jobs = shared
            .store
            .jobs_on(reader.key(number), Kind::Fix, 1)
            .await?;
        if let Some(Job { id, .. }) = jobs.iter().find(|job| job.progress.state.is_open()) {
            return Err(DecisionError::NotNow(format!(
                "job {id} has {name}#{number} in hand\nRun `cordon retry {id}` to start it again."
            )));
        }

        let pull = reader.tracker().pull(&repository, number).await;
        let read = match pull.map_err(not_now)? {
            Some(_) => None,
            None => reader.open_issue(number).await.map_err(not_now)?,
        };
        let Some(read) = read else {
            return Err(DecisionError::Invalid(format!(
                "{name}#{number} is not an open issue\n\
                 Check the number. On a pull request, comment \
                 `/cordon help`."
            )));
        };

        let at = just_after(&read);
        let admitted = policy::admit(&read.issue, at, &read.history, &read.writers);
        let admitted = admitted.map_err(DecisionError::NotNow)?;
        let mut strangers = strangers_in_analyses(&shared.store, reader.key(number)).await?;
        strangers.extend(admitted.strangers);

        let asker = actor.name();
        let origin = Origin {
            issue: Some(IssueOrigin {
                number,
                label: String::new(),
                labelling: 0,
                url: read.issue.url,
                submitted_at: Some(at),
            }),
            strangers: strangers.into_iter().collect(),
            unknowns: admitted.unknowns,
            notices: repo.config.gives_notice(),
            ..Origin::new(
                name,
                &repository.identity,
                Kind::Fix,
                admitted.title,
                &asker,
            )
        };
        let base = repo.fetch_base(&repository).await.map_err(not_now)?;
        self.queue(actor, repo, origin, admitted.request, base)
            .await
    }

    async fn queue(
        &self,
        actor: Actor,
        repo: &Repo,
        origin: Origin,
        request: Request,
        base: Base,
    ) -> Result<Job> {
        // The operator may just have put right what the last poll found wrong.
        let was_blocked = repo.health().blocker.is_some();
        if was_blocked {
            self.intake.poll(repo).await;
        }

        let store = &self.shared.store;
        Ok(store.create_job(actor, origin, request, base).await?)
    }
}

/// Returns a time, by the forge's own clock, just after the last change to an issue.
fn just_after(read: &ReadIssue) -> Timestamp {
    let history = &read.history;
    let comments = history.comments.iter().map(|comment| comment.written_at);
    let edits = history.edits.iter().map(|edit| edit.at);
    let times = comments
        .chain(edits)
        .chain(history.changed_at)
        .chain(read.issue.updated_at);

    // A time that the forge left out is the latest possible one.
    let latest = times.filter(|at| *at != Timestamp::MAX).max();
    latest.unwrap_or_default() + Duration::from_secs(1)
}

fn check_has_only_the_issue(submission: &Submission) -> Result<()> {
    let Submission {
        title, body, range, ..
    } = submission;
    if title.is_empty() && body.is_empty() && range.is_none() {
        return Ok(());
    }
    let message = "an issue has its own title and text\nLeave yours out, or comment on the issue.";
    Err(DecisionError::Invalid(message.into()))
}

/// On a forge, it is pull requests that are reviewed.
fn check_range_is_local(repo: &Repo, submission: &Submission) -> Result<()> {
    match &repo.config.source {
        Source::Forge { api, .. } if submission.range.is_some() => {
            Err(DecisionError::Invalid(format!(
                "{} is on {}\nSet review = true for it, and open a pull request.",
                repo.config.name,
                api.dialect()
            )))
        }
        Source::Forge { .. } | Source::Local(_) => Ok(()),
    }
}

/// A review with no title is called after its range.
fn title_of(submission: &Submission) -> Result<&str> {
    match (submission.title.trim(), &submission.range) {
        ("", Some(range)) => Ok(range),
        ("", None) => Err(DecisionError::Invalid(
            "the title is empty\nSay in a few words what should change.".into(),
        )),
        (title, _) => Ok(title),
    }
}

/// Returns the commit that a range starts at, and the revision that it ends at.
///
/// As in git, a side that is left out means `HEAD`. With two dots or three, the diff starts at the
/// merge base.
async fn resolve_range(repo: &Repo, repository: &Repository, range: &str) -> Result<(Sha, Base)> {
    check_length("range", range, MAX_LINE)?;
    let sides = range.split_once("...").or(range.split_once(".."));
    let Some((from, to)) = sides.filter(|_| !range.contains('\0')) else {
        let message = format!("{range:?} is not a range\nWrite it like main..my-branch.");
        return Err(DecisionError::Invalid(message));
    };
    let [from, to] = [from, to].map(|side| match side.trim() {
        "" => "HEAD",
        side => side,
    });

    let start = resolve(repo, repository, from).await?;
    let revision = Base {
        branch: from.into(),
        commit: resolve(repo, repository, to).await?,
    };
    Ok((start, revision))
}

async fn resolve(repo: &Repo, repository: &Repository, name: &str) -> Result<Sha> {
    let commit = repository.remote.resolve(name).await.map_err(not_now)?;
    commit.ok_or_else(|| {
        DecisionError::Invalid(format!(
            "{} has no commit {name:?}\nName a branch, a tag or a commit there.",
            repo.config.name
        ))
    })
}

fn not_now(error: impl Into<anyhow::Error>) -> DecisionError {
    DecisionError::NotNow(format!("{:#}", error.into()))
}
