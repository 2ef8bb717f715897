//! Queues work that an operator asks for in a local repository.

use super::{
    common::Decisions,
    error::{DecisionError, Result},
    input::{MAX_LINE, MAX_TEXT, check_length},
};
use crate::{
    config::Source,
    domain::{
        ids::Sha,
        job::{Base, Job, Kind, Origin, request::Request},
    },
    forge::Repository,
    runner::shared::Repo,
    store::Actor,
};

/// The checkout of a repository that is on a forge is easily mistaken for a local repository.
const ONLY_LOCAL: &str = "For a repository on a forge, label an issue instead.";

/// What an operator asks for with `cordon submit`.
#[derive(Default)]
pub struct Submission {
    /// The repository's name or its full path.
    pub repo: String,
    pub title: String,
    pub body: String,
    /// A range of commits to review, such as `main..topic`. Without a range, the job is a fix.
    pub range: Option<String>,
}

impl Decisions {
    /// Queues a fix or a review, and returns the new job.
    pub async fn submit(&self, actor: Actor, submission: Submission) -> Result<Job> {
        let repo = self
            .repo_named(&submission.repo)
            .map_err(|error| DecisionError::Invalid(format!("{error} {ONLY_LOCAL}")))?;
        check_is_local(&repo, &submission)?;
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

        // The operator may just have put right what the last poll found wrong.
        let was_blocked = repo.health().blocker.is_some();
        if was_blocked {
            self.intake.poll(&repo).await;
        }

        let request = Request {
            body: submission.body.into(),
            ..Request::default()
        };
        Ok(self
            .shared
            .store
            .create_job(actor, origin, request, base)
            .await?)
    }
}

/// A repository on a forge gets its work from that forge.
fn check_is_local(repo: &Repo, submission: &Submission) -> Result<()> {
    let api = match &repo.config.source {
        Source::Local(_) => return Ok(()),
        Source::Forge { api, .. } => api,
    };

    let instead = match submission.range {
        Some(_) => "Set review = true for it".into(),
        None => format!(
            "Give an issue there the label {}",
            repo.config.workflow.fix_label
        ),
    };
    let message = format!("{} is on {}\n{instead}.", repo.config.name, api.dialect());
    Err(DecisionError::Invalid(message))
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
