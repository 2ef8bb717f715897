//! Makes a new plan that changes the same files, with other text.

use super::{
    common::Decisions,
    current_plan::{CurrentPlan, not_made},
    error::{DecisionError, Result},
    input::{check_has_no_secret, parse_digest},
};
use crate::{
    domain::{
        ids::JobId,
        job::{Event, Job},
        plan::{SealedPlan, edit::Edit},
    },
    runner::shared::plan_files,
    store::Actor,
};

impl Decisions {
    /// Changes the commit message, the title or the body of the plan that has the digest `plan`.
    pub async fn edit(&self, actor: Actor, id: JobId, plan: &str, edit: Edit) -> Result<Job> {
        let from = parse_digest(id, plan)?;
        let edit = edit.cleaned().map_err(DecisionError::Invalid)?;
        let store = &self.shared.store;
        let job = store.job(id).await?;
        for text in [&edit.commit_message, &edit.title, &edit.body] {
            check_has_no_secret(&self.shared.config.scanner(), text.as_deref())?;
        }

        let current = self.current_plan(job, from.clone(), "edit").await?;
        let opens_a_pull_request = current.job.origin.issue.is_some();
        if !opens_a_pull_request && (edit.title.is_some() || edit.body.is_some()) {
            let message = format!("job {id} opens no pull request\nEdit its commit message alone.");
            return Err(DecisionError::Invalid(message));
        }

        let new = self.edited_plan(&current, &edit).await.map_err(not_made)?;
        let event = Event::Edited {
            from: from.clone(),
            plan: new.digest.clone(),
        };
        let stored = store.replace_plan(actor, id, from, new, event).await;
        self.conclude(id, "edit", stored).await
    }

    /// Commits the same tree with the edited message, and stores the files of the edited plan.
    async fn edited_plan(&self, current: &CurrentPlan, edit: &Edit) -> anyhow::Result<SealedPlan> {
        let shared = &self.shared;
        let CurrentPlan { job, repo, .. } = current;
        let objects = current.objects(shared, &job.progress.base.branch).await?;
        let git = &objects.git;

        let old_message = current.texts().message;
        let message = current.message(edit.commit_message.as_ref().unwrap_or(&old_message));
        let tree = git.tree_of(&current.commit).await?;
        let commit = plan_files::make_commit(shared, repo, job, git, &tree, &message.text).await?;

        let plan = edit.apply(current.plan.clone(), &current.commit, &commit);
        plan_files::seal_like(
            shared,
            &objects,
            &current.digest,
            plan.with_message(message),
        )
        .await
    }
}
