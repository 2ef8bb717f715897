//! Turns the revisions of open pull requests into reviews.

use anyhow::Result;
use jiff::Timestamp;

use super::Poll;
use crate::{
    domain::{
        facts::{Pull, name_of},
        job::{Kind, Origin, PullOrigin},
        policy,
        review::admission::{self, Admission, FORK_RUNS, FORK_WINDOW},
        transition::Event,
    },
    store::Actor,
};

impl Poll<'_> {
    pub(super) async fn take_pulls(&mut self) -> Result<()> {
        let settings = self.repo.config.review;
        let pulls =
            if settings.enabled { self.tracker.open_pulls(&self.repository).await? } else { Vec::new() };
        self.end_revoked(|job| {
            let listed = pulls.iter().find(|pull| Some(pull.issue.number) == job.origin.number());
            job.origin.pull.is_some() && admission::revocation(job, listed, settings).is_some()
        })
        .await?;
        for pull in &pulls {
            let outcome = self.consider_pull(pull).await;
            if let Ok(Some(why)) = &outcome {
                self.runner
                    .store
                    .pass_over(&self.repo.config.name, pull.issue.number, &pull.revision.commit, why)
                    .await?;
            }
            self.note(pull.issue.number, outcome);
        }
        Ok(())
    }

    /// Returns why the revision gets no review, if it gets none.
    async fn consider_pull(&mut self, pull: &Pull) -> Result<Option<String>> {
        let (store, name, number) = (&self.runner.store, &self.repo.config.name, pull.issue.number);
        let latest = store.reviews_of(name, &self.repository.identity, number, 1).await?.pop();
        let reopened =
            match admission::admit(pull, latest.as_ref(), self.repo.config.review, Timestamp::now()) {
                Admission::Covered => return Ok(None),
                Admission::Skip(why) => return Ok(Some(why)),
                Admission::Reopen(job) => Some(job),
                Admission::New => None,
            };
        let author = name_of(&pull.issue.author);
        let from = PullOrigin { number, author: author.into(), fork: pull.fork, url: pull.issue.url.clone() };
        if pull.fork && store.demand(from.lane(name), Timestamp::now() - FORK_WINDOW).await? >= FORK_RUNS {
            return Ok(Some(format!(
                "forks by {author} have had their {FORK_RUNS} runs for this hour. It is taken later"
            )));
        }
        // The list can lag behind the pull request itself, and must not bring an old revision back.
        if latest.is_some() {
            let now = self.tracker.pull(&self.repository, number).await?;
            if !now.is_some_and(|now| now.issue.open && !now.draft && now.revision == pull.revision) {
                return Ok(None);
            }
        }
        if let Some(job) = reopened {
            store.apply(Actor::Daemon, job, Event::Retried { note: None, continues: false }).await?;
            return Ok(None);
        }

        let comments = self.tracker.discussion(&self.repository, number).await?;
        let people: Vec<_> =
            comments.iter().map(|comment| &comment.author).chain([&pull.issue.author]).collect();
        let admitted = policy::admit_pull(pull, &comments, &self.writers(people).await?);
        let origin = Origin {
            pull: Some(from),
            strangers: admitted.strangers,
            ..Origin::new(name, &self.repository.identity, Kind::Review, admitted.title, author)
        };
        store.create_job(Actor::Daemon, origin, admitted.request, pull.revision.clone()).await?;
        Ok(None)
    }
}
