//! The plan that a job has now, or its unfinished work, as the start of a new plan.

use std::sync::Arc;

use anyhow::Context;

use super::{
    common::Decisions,
    error::{DecisionError, Result},
};
use crate::{
    domain::{
        ids::{Digest, JobId, Sha},
        job::{
            Approval, Job,
            gate::{Decision, refusal_of},
            transition::Refusal,
        },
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
    /// The plan's words, with any edits.
    pub texts: Texts,
}

impl Decisions {
    /// Returns the change that `decision` is about, if the job's state allows that decision.
    ///
    /// `plan` is the digest that the operator gave, if there was one.
    pub(super) async fn change_to(
        &self,
        decision: Decision,
        name: &'static str,
        id: JobId,
        plan: Option<&str>,
    ) -> Result<CurrentPlan> {
        let job = self.shared.store.job(id).await?;
        if !job.origin.kind.changes_code() {
            return Err(has_no_commit(id));
        }
        let refusal = refusal_of(decision, job.origin.kind, &job.progress);
        let (None, Some(current)) = (&refusal, job.progress.plan_or_work()) else {
            let refusal = refusal.unwrap_or(Refusal::NoPlan);
            return Err(self.refused(id, name, refusal).await);
        };

        let digest = match plan {
            Some(typed) => self.digest_named(id, typed, name).await?,
            None => current.clone(),
        };
        self.current_plan(job, digest, name).await
    }

    /// Returns the job's plan or its unfinished work, if that has the digest `digest`.
    pub(super) async fn current_plan(
        &self,
        mut job: Job,
        digest: Digest,
        decision: &'static str,
    ) -> Result<CurrentPlan> {
        let shared = &self.shared;
        if job.progress.plan_or_work() != Some(&digest) {
            return Err(self.refused(job.id, decision, Refusal::OtherPlan).await);
        }
        let repo = shared.config.repo(&job.origin.repo);
        let repo = repo.context("its repository has left the config");
        let repo = repo.map_err(not_made)?;

        let plan = shared.store.open_plan(digest.clone()).await?;
        let plan = plan.ok_or_else(|| has_no_commit(job.id))?;
        let commit = plan.commit().ok_or_else(|| has_no_commit(job.id))?.clone();

        let texts = if job.progress.gate.plan.is_some() {
            Texts::of(&job, &plan).ok_or_else(|| has_no_commit(job.id))?
        } else {
            let agent = shared.store.step(job.run().agent()).await?;
            if !repo.publishes(&agent.spec) {
                return Err(DecisionError::Invalid(format!(
                    "the tier of {} publishes nothing\n`cordon diff {}` prints the changes.",
                    job.origin.repo, job.id
                )));
            }

            // The work may be older than the latest run, and so have an older base.
            job.progress.base = plan.base.clone();
            job.origin.title.mask(&shared.config.scanner());
            Texts::of_unfinished_work(
                &job,
                &agent.spec,
                &repo.config.workflow.conventions.closing(&job),
            )
        };
        Ok(CurrentPlan {
            job,
            repo,
            digest,
            plan,
            commit,
            texts,
        })
    }
}

impl CurrentPlan {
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
        let texts = self.texts.clone();
        let message = self.message(&texts.message);
        let commit =
            plan_files::make_commit(shared, repo, job, &objects.git, tree, &message.text).await?;

        let conventions = &repo.config.workflow.conventions;
        let mut plan =
            Plan::for_change(job, texts, commit, conventions, &shared.store.installation);
        plan.state_approval(Approval::ByAPerson);
        Ok(plan.with_message(message))
    }
}

fn has_no_commit(job: JobId) -> DecisionError {
    DecisionError::Invalid(format!(
        "job {job} has no commit\nOnly a fix or a revision that changes files has one. \
         `cordon edit` changes the text of any plan."
    ))
}

/// Returns the error for a new plan that could not be made.
pub fn not_made(error: impl Into<anyhow::Error>) -> DecisionError {
    DecisionError::NotNow(format!(
        "cannot make the new plan: {:#}\nThe old one stands.",
        error.into()
    ))
}
