//! Turns the revisions of open pull requests into reviews.

use anyhow::Result;
use jiff::Timestamp;

use super::{Memory, Poll};
use crate::{
    domain::{
        facts::{Comment, Pull, name_of},
        job::{Event, Kind, Origin, PullOrigin, State},
        policy,
        policy::command::Command,
        review::admission::{
            Admission, FORK_RUNS, FORK_WINDOW, FORKS_IN_QUARANTINE, {self},
        },
    },
    store::Actor,
};

impl Poll<'_> {
    pub(super) async fn take_pulls(&mut self, memory: &mut Memory) -> Result<()> {
        let (settings, own) = (
            self.repo.config.workflow.review,
            self.runner
                .store
                .own_pulls(&self.repository.identity)
                .await?,
        );
        let pulls = if settings.enabled || !own.is_empty() {
            self.tracker.open_pulls(&self.repository).await?
        } else {
            Vec::new()
        };
        let is_listed = |number| {
            pulls
                .binary_search_by_key(&number, |pull| pull.issue.number)
                .is_ok()
        };
        memory.commands.retain(is_listed);
        let changed: Vec<_> = own
            .iter()
            .filter(|pull| pull.open != is_listed(pull.number))
            .collect();
        for pull in changed {
            let outcome = self.follow_own(*pull).await;
            self.note(pull.number, outcome.map(|()| None));
        }
        self.end_revoked(|job| {
            let listed = pulls
                .iter()
                .find(|pull| Some(pull.issue.number) == job.origin.number());
            job.origin.kind == Kind::Revise
                || job.origin.pull.is_some()
                    && admission::revocation(job, listed, settings).is_some()
        })
        .await?;
        for pull in &pulls {
            let own = own.iter().find(|own| own.number == pull.issue.number);
            if own.is_none() && !settings.enabled {
                continue;
            }
            // A head is on record as passed over only once the commands before it have been judged.
            let outcome = async {
                let refused = self
                    .obey(pull, own.map(|own| own.job), &mut memory.commands)
                    .await?;
                let skipped = if settings.enabled {
                    self.consider_pull(pull).await?
                } else {
                    None
                };
                Ok([refused, skipped]
                    .into_iter()
                    .flatten()
                    .reduce(|refused, skipped| format!("{refused}. For now {skipped}")))
            }
            .await;
            if let Ok(Some(why)) = &outcome {
                self.runner
                    .store
                    .pass_over(
                        &self.repo.config.name,
                        pull.issue.number,
                        &pull.revision.commit,
                        why,
                    )
                    .await?;
            }
            self.note(pull.issue.number, outcome);
        }
        Ok(())
    }

    /// Returns why the revision gets no review, if it gets none.
    async fn consider_pull(&mut self, pull: &Pull) -> Result<Option<String>> {
        let (store, name, number) = (
            &self.runner.store,
            &self.repo.config.name,
            pull.issue.number,
        );
        let latest = store
            .jobs_on(self.key(number), Kind::Review, 1)
            .await?
            .pop();
        let reopened = match admission::admit(
            pull,
            latest.as_ref(),
            self.repo.config.workflow.review,
            Timestamp::now(),
        ) {
            Admission::Covered => return Ok(None),
            Admission::Skip(why) => return Ok(Some(why)),
            Admission::Reopen(job) => Some(job),
            Admission::New => None,
        };
        let author = name_of(&pull.issue.author);

        if pull.fork
            && store
                .demand(
                    PullOrigin::of(pull).lane(&self.repo.forge.id(), name),
                    Timestamp::now() - FORK_WINDOW,
                )
                .await?
                >= FORK_RUNS
        {
            return Ok(Some(format!(
                "forks by {author} have had their {FORK_RUNS} runs for this hour. It is taken later"
            )));
        }
        if pull.fork
            && store
                .jobs_in(&[State::NeedsAttention])
                .await?
                .iter()
                .filter(|job| job.origin.is_fork() && job.progress.is_quarantined())
                .count()
                >= FORKS_IN_QUARANTINE
        {
            return Ok(Some(format!(
                "{FORKS_IN_QUARANTINE} forks' workspaces are in quarantine. It is taken once you have decided on one"
            )));
        }
        // The list can lag behind the pull request itself, and must not bring an old revision back.
        if latest.is_some() {
            let now = self.tracker.pull(&self.repository, number).await?;
            if !now.is_some_and(|now| now.issue.open && !now.draft && now.revision == pull.revision)
            {
                return Ok(None);
            }
        }
        if let Some(job) = reopened {
            store
                .apply(
                    Actor::Daemon,
                    job,
                    Event::Retried {
                        note: None,
                        continues: false,
                    },
                )
                .await?;
            return Ok(None);
        }

        let comments = self.tracker.discussion(&self.repository, number).await?;
        self.queue_review(pull, &comments, None)
            .await
            .map(|()| None)
    }

    pub(super) async fn queue_review(
        &mut self,
        pull: &Pull,
        comments: &[Comment],
        command: Option<&Command>,
    ) -> Result<()> {
        let people: Vec<_> = comments
            .iter()
            .map(|comment| &comment.author)
            .chain([&pull.issue.author])
            .collect();
        let admitted = policy::admit_pull(pull, comments, &self.writers(people).await?);
        let asker = name_of(command.map_or(&pull.issue.author, |command| &command.comment.author));
        let origin = Origin {
            pull: Some(PullOrigin::of(pull)),
            strangers: admitted.strangers,
            commands: command.iter().map(|command| command.key.clone()).collect(),
            ..Origin::new(
                &self.repo.config.name,
                &self.repository.identity,
                Kind::Review,
                admitted.title,
                asker,
            )
        };
        self.runner
            .store
            .create_job(
                Actor::Daemon,
                origin,
                admitted.request,
                pull.revision.clone(),
            )
            .await?;
        Ok(())
    }
}
