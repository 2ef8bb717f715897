//! Makes a new plan of a fix's, with the same files: with other text, or under today's config.

use std::fs;

use anyhow::Context;

use super::{
    DecisionError, Repo, Runner,
    decide::{Result, digest},
};
use crate::{
    domain::{
        ids::{Digest, JobId, Sha},
        job::{Event, Job, transition::Refusal},
        plan::{Plan, SealedPlan, edit::Edit, proposal::Texts},
    },
    state::layout::{PATCH_FILE, SINCE_FILE},
    store::Actor,
};

impl Runner {
    pub async fn edit(&self, actor: Actor, id: JobId, plan: &str, edit: Edit) -> Result<Job> {
        let (from, edit, job) = (
            digest(id, plan)?,
            edit.cleaned().map_err(DecisionError::Invalid)?,
            self.store.job(id).await?,
        );
        self.refuse_secrets([&edit.commit_message, &edit.title, &edit.body])?;
        let (plan, texts, commit) = self.current(&job, &from, "edit").await?;
        if job.origin.issue.is_none() && (edit.title.is_some() || edit.body.is_some()) {
            return Err(DecisionError::Invalid(format!(
                "job {id} opens no pull request\nEdit its commit message alone."
            )));
        }
        let message = edit.commit_message.as_ref().unwrap_or(&texts.message);
        let plan = self
            .remake(&job, &from, (&commit, message), |_, new| {
                edit.apply(plan, &commit, new)
            })
            .await
            .map_err(not_made)?;
        let event = Event::Edited {
            from: from.clone(),
            plan: plan.digest.clone(),
        };
        self.decided(
            id,
            "edit",
            self.store.replace_plan(actor, id, from, plan, event).await,
        )
        .await
    }

    /// The branch, the commit's names and signature, and the pull request's settings follow the config. Its words stay.
    pub async fn replan(&self, actor: Actor, id: JobId) -> Result<Job> {
        let job = self.store.job(id).await?;
        let Some(from) = job.progress.gate.plan.clone() else {
            return Err(self.refusal(id, "replan", Refusal::NoPlan).await);
        };
        let (_, texts, commit) = self.current(&job, &from, "replan").await?;
        let message = texts.message.clone();
        let plan = |repo: &Repo, new: &Sha| {
            Plan::for_change(
                &job,
                texts,
                new.clone(),
                &repo.config.workflow.conventions,
                &self.store.installation,
            )
        };
        let plan = self
            .remake(&job, &from, (&commit, &message), plan)
            .await
            .map_err(not_made)?;
        if plan.digest == from {
            return Err(DecisionError::NotNow(format!(
                "the daemon's config gives job {id} the plan that it has\nChange the config and run `cordon reload`. If the forge's rules have changed instead, approve the plan again."
            )));
        }
        let event = Event::Replanned {
            from: from.clone(),
            plan: plan.digest.clone(),
        };
        self.decided(
            id,
            "replan",
            self.store.replace_plan(actor, id, from, plan, event).await,
        )
        .await
    }

    /// The job's plan, with its words and its commit.
    async fn current(
        &self,
        job: &Job,
        digest: &Digest,
        decision: &'static str,
    ) -> Result<(Plan, Texts, Sha)> {
        if job.progress.gate.plan.as_ref() != Some(digest) {
            return Err(self.refusal(job.id, decision, Refusal::OtherPlan).await);
        }
        let plan = self.store.open_plan(digest.clone()).await?;
        plan.and_then(|plan| Some((plan.clone(), Texts::of(job, &plan)?, plan.commit()?.clone())))
            .ok_or_else(|| {
                DecisionError::Invalid(format!(
                    "job {} has no commit\nOnly the plan of a fix or a revision can be changed.",
                    job.id
                ))
            })
    }

    async fn remake(
        &self,
        job: &Job,
        from: &Digest,
        (old, message): (&Sha, &str),
        plan: impl FnOnce(&Repo, &Sha) -> Plan,
    ) -> anyhow::Result<SealedPlan> {
        let (repo, base) = (
            &self
                .repo(&job.origin.repo)
                .context("its repository has left the config")?,
            &job.progress.base,
        );
        if !repo.mirror.pin(job.id, &base.commit).await? {
            repo.mirror
                .fetch(&repo.open(&self.store).await?.remote, &base.branch)
                .await?;
        }
        let (scratch, directory) = self.objects(repo, Some(from))?;
        let (home, draft) = (self.layout.plan(from), directory.path().join("plan"));
        let commit = self
            .commit(repo, job, &scratch, &scratch.tree_of(old).await?, message)
            .await?;
        scratch.save(&base.commit, &commit, &draft).await?;
        for file in [PATCH_FILE, SINCE_FILE]
            .into_iter()
            .filter(|file| home.join(file).exists())
        {
            fs::hard_link(home.join(file), draft.join(file))?;
        }
        self.keep_plan(draft, plan(repo, &commit)).await
    }
}

fn not_made(error: anyhow::Error) -> DecisionError {
    DecisionError::NotNow(format!(
        "cannot make the new plan: {error:#}\nThe old one stands."
    ))
}
