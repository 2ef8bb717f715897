//! Work that an operator queues for a local repository.

use super::{
    DecisionError, Repo, Runner,
    decide::{MAX_TEXT, MAX_TITLE, Result, check_length},
};
use crate::{
    config::Source,
    domain::{
        ids::Sha,
        job::{Base, Job, Kind, Origin, request::Request},
    },
    forge::Repository,
    store::Actor,
};

impl Runner {
    /// With a `range`, this is a review of it. Otherwise it is a fix.
    pub async fn submit(
        &self,
        actor: Actor,
        repo: &str,
        title: &str,
        body: String,
        range: Option<&str>,
    ) -> Result<Job> {
        let repo = &self.named(repo)?;
        let name = &repo.config.name;
        if let Source::GitHub { api, .. } = &repo.config.source {
            let label = &repo.config.workflow.fix_label;
            let next = if range.is_some() {
                "Set review = true for it".into()
            } else {
                format!("Give an issue there the label {label}")
            };
            return Err(DecisionError::Invalid(format!(
                "{name} is on {}\n{next}.",
                api.dialect()
            )));
        }
        let title = Some(title.trim())
            .filter(|title| !title.is_empty())
            .or(range);
        let title = title.ok_or_else(|| {
            DecisionError::Invalid(
                "the title is empty\nSay in a few words what should change.".into(),
            )
        })?;
        check_length("title", title, MAX_TITLE)?;
        check_length("body", &body, MAX_TEXT)?;
        let repository = repo.open(&self.store).await.map_err(not_now)?;
        let origin = |kind| {
            Origin::new(
                name,
                &repository.identity,
                kind,
                title.into(),
                &actor.name(),
            )
        };
        let (origin, base) = match range {
            None => (
                origin(Kind::Fix),
                repo.fetch_base(&repository).await.map_err(not_now)?,
            ),
            Some(range) => {
                if let Some(why) = self.refusal_of_reviews() {
                    return Err(DecisionError::NotNow(format!(
                        "{why}\nGive that repository a container."
                    )));
                }
                let (from, revision) = resolve(repo, &repository, range).await?;
                (
                    Origin {
                        range_base: Some(from),
                        ..origin(Kind::Review)
                    },
                    revision,
                )
            }
        };
        // The operator may just have mended what the last poll found.
        if repo.health().blocker.is_some() {
            self.poll(repo).await;
        }
        Ok(self
            .store
            .create_job(
                actor,
                origin,
                Request {
                    body: body.into(),
                    ..Request::default()
                },
                base,
            )
            .await?)
    }
}

/// As in git, a side that is left out is `HEAD`. Two dots or three, the diff starts at the merge base.
async fn resolve(repo: &Repo, repository: &Repository, range: &str) -> Result<(Sha, Base)> {
    check_length("range", range, MAX_TITLE)?;
    let sides = range
        .split_once("...")
        .or(range.split_once(".."))
        .filter(|_| !range.contains('\0'));
    let (from, to) = sides.ok_or_else(|| {
        DecisionError::Invalid(format!(
            "{range:?} is not a range\nWrite it like main..my-branch."
        ))
    })?;
    let [from, to] = [from, to].map(|side| {
        Some(side.trim())
            .filter(|side| !side.is_empty())
            .unwrap_or("HEAD")
    });
    let commit = async |side: &str| {
        repository
            .remote
            .resolve(side)
            .await
            .map_err(not_now)?
            .ok_or_else(|| {
                DecisionError::Invalid(format!(
                    "{} has no commit {side:?}\nName a branch, a tag or a commit there.",
                    repo.config.name
                ))
            })
    };
    Ok((
        commit(from).await?,
        Base {
            branch: from.into(),
            commit: commit(to).await?,
        },
    ))
}

fn not_now(error: impl Into<anyhow::Error>) -> DecisionError {
    DecisionError::NotNow(format!("{:#}", error.into()))
}
