//! Makes a new plan that changes the same files: with other text, or under today's config.

use std::fs;

use anyhow::Context;

use super::{
    common::Decisions,
    error::{DecisionError, Result},
    input::{check_has_no_secret, parse_digest},
};
use crate::{
    domain::{
        ids::{Digest, JobId, Sha},
        job::{Event, Job, transition::Refusal},
        plan::{Plan, SealedPlan, edit::Edit, proposal::Texts},
    },
    runner::shared::{
        Repo,
        plan_files::{self, TemporaryGit},
    },
    state::layout::{PATCH_FILE, SINCE_FILE},
    store::Actor,
};

/// The plan of a fix or a revision, with the parts that a new plan is made from.
struct CurrentPlan {
    plan: Plan,
    texts: Texts,
    commit: Sha,
}

impl Decisions {
    /// Changes the commit message, the title or the body of the plan that has the digest `plan`.
    pub async fn edit(&self, actor: Actor, id: JobId, plan: &str, edit: Edit) -> Result<Job> {
        let from = parse_digest(id, plan)?;
        let edit = edit.cleaned().map_err(DecisionError::Invalid)?;
        let job = self.shared.store.job(id).await?;
        for text in [&edit.commit_message, &edit.title, &edit.body] {
            check_has_no_secret(&self.shared.config.scanner(), text.as_deref())?;
        }

        let CurrentPlan {
            plan,
            texts,
            commit,
        } = self.current_plan(&job, &from, "edit").await?;
        let opens_a_pull_request = job.origin.issue.is_some();
        if !opens_a_pull_request && (edit.title.is_some() || edit.body.is_some()) {
            let message = format!("job {id} opens no pull request\nEdit its commit message alone.");
            return Err(DecisionError::Invalid(message));
        }

        let message = edit.commit_message.as_ref().unwrap_or(&texts.message);
        let make_plan = |_: &Repo, new_commit: &Sha| edit.apply(plan, &commit, new_commit);
        let new = self
            .remake(&job, &from, &commit, message, make_plan)
            .await
            .map_err(not_made)?;

        let event = Event::Edited {
            from: from.clone(),
            plan: new.digest.clone(),
        };
        let stored = self
            .shared
            .store
            .replace_plan(actor, id, from, new, event)
            .await;
        self.conclude(id, "edit", stored).await
    }

    /// Makes the job's plan again, with the same words.
    ///
    /// The branch, the commit's names and signature, and the pull request's settings then follow
    /// today's config.
    pub async fn replan(&self, actor: Actor, id: JobId) -> Result<Job> {
        let store = &self.shared.store;
        let job = store.job(id).await?;
        let Some(from) = job.progress.gate.plan.clone() else {
            return Err(self.refused(id, "replan", Refusal::NoPlan).await);
        };
        let CurrentPlan { texts, commit, .. } = self.current_plan(&job, &from, "replan").await?;

        let message = texts.message.clone();
        let make_plan = |repo: &Repo, new_commit: &Sha| {
            let conventions = &repo.config.workflow.conventions;
            Plan::for_change(
                &job,
                texts,
                new_commit.clone(),
                conventions,
                &store.installation,
            )
        };
        let new = self
            .remake(&job, &from, &commit, &message, make_plan)
            .await
            .map_err(not_made)?;
        if new.digest == from {
            return Err(DecisionError::NotNow(format!(
                "the daemon's config gives job {id} the plan that it has\nChange the config and \
                 run `cordon reload`. If the forge's rules have changed instead, approve the plan \
                 again."
            )));
        }

        let event = Event::Replanned {
            from: from.clone(),
            plan: new.digest.clone(),
        };
        let stored = store.replace_plan(actor, id, from, new, event).await;
        self.conclude(id, "replan", stored).await
    }

    async fn current_plan(
        &self,
        job: &Job,
        digest: &Digest,
        decision: &'static str,
    ) -> Result<CurrentPlan> {
        if job.progress.gate.plan.as_ref() != Some(digest) {
            return Err(self.refused(job.id, decision, Refusal::OtherPlan).await);
        }

        if let Some(plan) = self.shared.store.open_plan(digest.clone()).await?
            && let Some(texts) = Texts::of(job, &plan)
            && let Some(commit) = plan.commit().cloned()
        {
            return Ok(CurrentPlan {
                plan,
                texts,
                commit,
            });
        }
        Err(DecisionError::Invalid(format!(
            "job {} has no commit\nOnly the plan of a fix or a revision can be changed.",
            job.id
        )))
    }

    /// Commits the tree of `old_commit` again, and stores the files of the plan for that commit.
    async fn remake(
        &self,
        job: &Job,
        from: &Digest,
        old_commit: &Sha,
        message: &str,
        make_plan: impl FnOnce(&Repo, &Sha) -> Plan,
    ) -> anyhow::Result<SealedPlan> {
        let shared = &self.shared;
        let repo = shared
            .config
            .repo(&job.origin.repo)
            .context("its repository has left the config")?;
        let base = &job.progress.base;
        if !repo.mirror.pin(job.id, &base.commit).await? {
            repo.mirror
                .fetch(&repo.open().await?.remote, &base.branch)
                .await?;
        }

        let TemporaryGit { git, directory } = plan_files::open_objects(shared, &repo, Some(from))?;
        let tree = git.tree_of(old_commit).await?;
        let commit = plan_files::make_commit(shared, &repo, job, &git, &tree, message).await?;

        let draft = directory.path().join("plan");
        git.save(&base.commit, &commit, &draft).await?;
        for name in [PATCH_FILE, SINCE_FILE] {
            let patch = shared.layout.plan(from).join(name);
            if patch.exists() {
                fs::hard_link(patch, draft.join(name))?;
            }
        }
        plan_files::seal(shared, draft, make_plan(&repo, &commit)).await
    }
}

fn not_made(error: anyhow::Error) -> DecisionError {
    DecisionError::NotNow(format!(
        "cannot make the new plan: {error:#}\nThe old one stands."
    ))
}
