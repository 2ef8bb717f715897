//! Makes a new plan of a fix's, with other text and the same files.

use std::fs;

use anyhow::Context;

use super::{
    DecisionError, Runner,
    decide::{Result, digest},
};
use crate::{
    domain::{
        edit::Edit,
        ids::{Digest, JobId, Sha},
        job::Job,
        plan::{Action, Plan, SealedPlan},
        transition::Refusal,
    },
    git::Scratch,
    layout::{PATCH_FILE, SINCE_FILE},
    store::Actor,
};

impl Runner {
    pub async fn edit(&self, actor: Actor, id: JobId, plan: &str, edit: Edit) -> Result<Job> {
        let invalid = |cause: String| DecisionError::Invalid(cause);
        let (from, edit, job) =
            (digest(id, plan)?, edit.cleaned().map_err(invalid)?, self.store.job(id).await?);
        self.refuse_secrets([&edit.commit_message, &edit.title, &edit.body])?;
        if job.progress.plan.as_ref() != Some(&from) {
            return Err(self.refusal(id, "edit", Refusal::OtherPlan).await);
        }
        let plan = self.store.plan(from.clone()).await?.and_then(|sealed| sealed.open());
        let Some((Some(Action::Push { commit, message, .. }), plan)) =
            plan.map(|plan| (plan.actions.first().cloned(), plan))
        else {
            return Err(invalid(format!("job {id} has no commit\nOnly a fix's text can be edited.")));
        };
        if job.origin.number().is_none() && (edit.title.is_some() || edit.body.is_some()) {
            return Err(invalid(format!("job {id} opens no pull request\nEdit its commit message alone.")));
        }
        let message = edit.commit_message.as_ref().unwrap_or(&message);
        let plan = self.remake(&job, &from, (&commit, message), |new| edit.apply(plan, &commit, new)).await;
        let plan = plan.map_err(|error| {
            DecisionError::NotNow(format!("cannot make the new plan: {error:#}\nThe old one stands."))
        })?;
        self.decided(id, "edit", self.store.replace_plan(actor, id, from, plan).await).await
    }

    async fn remake(
        &self,
        job: &Job,
        from: &Digest,
        (old, message): (&Sha, &str),
        plan: impl FnOnce(&Sha) -> Plan,
    ) -> anyhow::Result<SealedPlan> {
        let (repo, base) =
            (self.repo(&job.origin.repo).context("its repository has left the config")?, &job.progress.base);
        if !repo.mirror.pin(job.id, &base.commit).await? {
            repo.mirror.fetch(&repo.open(&self.store).await?.remote, &base.branch).await?;
        }
        let (directory, home) = (tempfile::tempdir_in(self.layout.publishing())?, self.layout.plan(from));
        let (scratch, draft) = (
            Scratch::create(directory.path().join("git"), &repo.mirror, Some(&home))?,
            directory.path().join("plan"),
        );
        let commit = self.commit(repo, job, &scratch, &scratch.tree_of(old).await?, message).await?;
        scratch.save(&base.commit, &commit, &draft).await?;
        for file in [PATCH_FILE, SINCE_FILE].into_iter().filter(|file| home.join(file).exists()) {
            fs::hard_link(home.join(file), draft.join(file))?;
        }
        self.keep_plan(draft, plan(&commit)).await
    }
}
