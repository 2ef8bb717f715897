//! The plan that a job has now, as the start of a new plan.

use std::sync::Arc;

use anyhow::Context;

use super::{
    common::Decisions,
    error::{DecisionError, Result},
};
use crate::{
    domain::{
        ids::{Digest, Sha},
        job::{Job, transition::Refusal},
        plan::{Message, Plan, proposal::Texts},
    },
    runner::shared::{
        Repo, Shared,
        plan_files::{self, TemporaryGit},
    },
};

/// The plan of a fix or a revision, with the parts that a new plan is made from.
pub struct CurrentPlan {
    pub job: Job,
    /// The job's repository, under today's config.
    pub repo: Arc<Repo>,
    pub digest: Digest,
    pub plan: Plan,
    pub commit: Sha,
}

impl Decisions {
    /// Returns the job's plan, if that has the digest `digest` and pushes a commit.
    pub(super) async fn current_plan(
        &self,
        job: Job,
        digest: Digest,
        decision: &'static str,
    ) -> Result<CurrentPlan> {
        if job.progress.gate.plan.as_ref() != Some(&digest) {
            return Err(self.refused(job.id, decision, Refusal::OtherPlan).await);
        }

        if let Some(plan) = self.shared.store.open_plan(digest.clone()).await?
            && Texts::of(&job, &plan).is_some()
            && let Some(commit) = plan.commit().cloned()
        {
            let repo = self.shared.config.repo(&job.origin.repo);
            let repo = repo.context("its repository has left the config");
            return Ok(CurrentPlan {
                repo: repo.map_err(not_made)?,
                job,
                digest,
                plan,
                commit,
            });
        }
        Err(DecisionError::Invalid(format!(
            "job {} has no commit\nOnly the plan of a fix or a revision can be changed.",
            job.id
        )))
    }
}

impl CurrentPlan {
    /// Returns the plan's words, with any edits.
    pub fn texts(&self) -> Texts {
        Texts::of(&self.job, &self.plan).unwrap_or_default()
    }

    /// Returns the message for the next commit: `written`, signed off as today's config says.
    pub fn message(&self, written: &str) -> Message {
        let earlier_sign_off = self.plan.sign_off.as_deref();
        self.repo.config.commits.message(written, earlier_sign_off)
    }

    /// Opens the plan's objects. If the mirror has lost their parent, `branch` is fetched for it.
    pub async fn objects(&self, shared: &Shared, branch: &str) -> anyhow::Result<TemporaryGit> {
        let Self { job, repo, .. } = self;
        if !repo.mirror.pin(job.id, &job.progress.base.commit).await? {
            let remote = repo.open().await?.remote;
            repo.mirror.fetch(&remote, branch).await?;
        }
        Ok(plan_files::open_objects(shared, repo, Some(&self.digest))?)
    }

    /// Commits `tree` on top of the base of `job`, and plans that commit under today's config.
    ///
    /// The new plan has the words of this one. `job` is this plan's job, with the base to use.
    pub async fn plan_again(
        &self,
        shared: &Shared,
        objects: &TemporaryGit,
        job: &Job,
        tree: &Sha,
    ) -> anyhow::Result<Plan> {
        let repo = &self.repo;
        let texts = self.texts();
        let message = self.message(&texts.message);
        let commit =
            plan_files::make_commit(shared, repo, job, &objects.git, tree, &message.text).await?;

        let conventions = &repo.config.workflow.conventions;
        let plan = Plan::for_change(job, texts, commit, conventions, &shared.store.installation);
        Ok(plan.with_message(message))
    }
}

/// Returns the error for a new plan that could not be made.
pub fn not_made(error: impl Into<anyhow::Error>) -> DecisionError {
    DecisionError::NotNow(format!(
        "cannot make the new plan: {:#}\nThe old one stands.",
        error.into()
    ))
}
