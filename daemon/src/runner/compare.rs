//! Fetches what a review is about, and fixes its merge base and diff for the run.

use std::path::PathBuf;

use anyhow::Result;

use super::{Repo, Runner, revocation::revocation};
use crate::{
    domain::{
        ids::Sha,
        job::{Event, Job, Kind, Reason, State},
        plan::ChangedFile,
        review::Review,
    },
    git::{Binary, Fetched, GitError, PrivateGitDir},
    sandbox::DIFF_FILE,
};

/// How far back the last revision's findings are looked for.
const EARLIER_REVISIONS: u32 = 20;

pub struct Comparison {
    pub merge_base: Sha,
    pub files: Vec<ChangedFile>,
    pub patch: PathBuf,
}

impl Runner {
    /// The inner error is the event that ends the run.
    pub(super) async fn compare(
        &self,
        repo: &Repo,
        job: &Job,
    ) -> Result<Result<Comparison, Event>> {
        if let Some(why) = self.refusal_of_reviews() {
            return Ok(Err(Event::Withdrawn { why }));
        }
        let repository = repo.open(&self.store).await?;
        if job.progress.next_run.renew_base
            && let Some(event) = revocation(repo, &repository, job).await?
        {
            return Ok(Err(event));
        }
        let (remote, revision) = (&repository.remote, &job.progress.base);
        let stale = |what: &str| {
            Ok(Err(Event::flag(
                Reason::Stale,
                format!("{what} is no longer in the repository"),
            )))
        };
        let unusable = |why: String| Ok(Err(Event::flag(Reason::UnusableCommit, why)));

        let target = match &job.origin.range_base {
            Some(commit) => repo
                .mirror
                .fetch_commit(remote, job.id, commit)
                .await?
                .then(|| commit.clone()),
            None => repo.mirror.fetch(remote, &revision.branch).await?,
        };
        let Some(target) = target else {
            return stale("its base");
        };
        if !job.origin.is_fork()
            && !repo
                .mirror
                .fetch_commit(remote, job.id, &revision.commit)
                .await?
        {
            return stale("its commit");
        }
        let scratch = PrivateGitDir::create(
            self.layout.agent_dirs(job.run()).private_git(),
            &repo.mirror,
            None,
        )?;
        if job.origin.is_fork() {
            match scratch
                .fetch_untrusted(
                    remote,
                    &revision.commit,
                    &target,
                    repo.config.workflow.review.max_fork_bytes,
                )
                .await?
            {
                Fetched::Taken => {}
                Fetched::Missing => return stale("its commit"),
                Fetched::Rejected(why) => return unusable(why),
                Fetched::Unusable(error) => return unusable(error.to_string()),
            }
        }

        let Some(merge_base) = scratch.merge_base(&target, &revision.commit).await? else {
            return unusable(format!(
                "it has no history in common with {}",
                revision.branch
            ));
        };
        let patch = self.layout.agent_dirs(job.run()).control().join(DIFF_FILE);
        let files = match scratch
            .diff(&merge_base, &revision.commit, &patch, Binary::Named)
            .await
        {
            Err(error @ GitError::TooMuchOutput(_)) => return unusable(error.to_string()),
            files => files?,
        };
        if files.is_empty() {
            let remarks = vec![format!("it does not differ from {}", revision.branch)];
            return Ok(Err(Event::NothingChanged {
                summary: Default::default(),
                remarks,
            }));
        }
        Ok(Ok(Comparison {
            merge_base,
            files,
            patch,
        }))
    }

    /// A worker on the host could reach whatever a hostile change leaves there.
    pub(super) fn refusal_of_reviews(&self) -> Option<String> {
        let settings = self.settings();
        let repo = settings
            .repos
            .iter()
            .find(|repo| repo.config.is_unconfined())?;
        Some(format!(
            "a daemon runs no reviews while it has a repository on the host executor, as {} is",
            repo.config.name
        ))
    }

    /// For a review, all those of its pull request, newest first.
    pub(super) async fn revisions_of(
        &self,
        job: &Job,
        limit: u32,
    ) -> crate::store::Result<Vec<Job>> {
        let (origin, Kind::Review, Some(pull)) = (&job.origin, job.origin.kind, &job.origin.pull)
        else {
            return Ok(Vec::new());
        };
        self.store
            .jobs_on(
                (&origin.repo, &origin.repo_identity, pull.number),
                Kind::Review,
                limit,
            )
            .await
    }

    /// The latest review of an earlier revision, unless the operator threw it out or has yet to clear it.
    pub(super) async fn last_review(&self, job: &Job) -> Result<Option<Review>> {
        let earlier = self
            .revisions_of(job, EARLIER_REVISIONS)
            .await?
            .into_iter()
            .filter(|earlier| earlier.id < job.id);
        let mut sound = earlier.filter(|earlier| {
            !earlier.progress.is_quarantined() && earlier.progress.state != State::Discarded
        });
        let Some(plan) = sound.find_map(|earlier| earlier.progress.gate.plan) else {
            return Ok(None);
        };
        Ok(self
            .store
            .changes_of(plan)
            .await?
            .and_then(|changes| changes.review))
    }
}
