//! Makes a plan again, so that it fits today's config and today's repository.

use jiff::Timestamp;

use super::{
    common::Decisions,
    current_plan::{CurrentPlan, not_made},
    error::{DecisionError, Result},
    new_commit::NewCommit,
    rebase::Attempt,
};
use crate::{
    domain::{
        ids::{Digest, JobId},
        job::{
            Event, Job, Kind,
            transition::{Refusal, transition},
        },
        plan::{Branches, SealedPlan},
    },
    runner::shared::plan_files,
    store::Actor,
};

impl Decisions {
    /// Makes the job's plan again, with the same words.
    ///
    /// The branch, the commit's names and signature, and the pull request's settings then follow
    /// today's config. The change keeps its parent, unless it cannot be published from there.
    pub async fn replan(&self, actor: Actor, id: JobId) -> Result<Job> {
        let job = self.shared.store.job(id).await?;
        let Some(from) = job.progress.gate.plan.clone() else {
            return Err(self.refused(id, "replan", Refusal::NoPlan).await);
        };
        let current = self.current_plan(job, from, "replan").await?;

        // A revision goes to its pull request's branch, and on top of its very parent.
        if current.job.origin.kind == Kind::Revise {
            let branch = &current.job.progress.base.branch;
            let new = self
                .plan_in_place(&current, branch, &Branches::default())
                .await;
            return self
                .store_replanned(actor, &current, branch, new.map_err(not_made)?)
                .await;
        }

        let (branches, drift) = self.survey(&current).await.map_err(not_made)?;
        let mut hindrance = None;
        // Workflows can only stand in the way of the push, which is the plan's first write.
        let push_may_be_refused = drift.workflows_differ && current.job.progress.gate.writes == 0;
        if drift.parent_is_gone || push_may_be_refused {
            self.check_may_replan(&current).await?;
            let Attempt { objects, outcome } = self.try_to_move(&current, &drift.today).await?;
            let not_moved = |merge| self.not_moved(&current.job, &drift.today, merge);
            match outcome.map_err(not_moved) {
                Ok(tree) => {
                    let new = NewCommit {
                        objects: &objects,
                        tree: &tree,
                        base: &drift.today,
                        branches: &branches,
                        what: None,
                    };
                    let new = self
                        .plan_new_commit(&current, new)
                        .await
                        .map_err(not_made)?;
                    return self.store_new_plan(actor, &current, new, "replan").await;
                }
                Err(why) if drift.parent_is_gone => {
                    return Err(DecisionError::NotNow(why.to_string()));
                }
                // The token may have the workflows permission, and the config may have changed.
                Err(why) => hindrance = Some(why.to_string()),
            }
        }

        let branch = &drift.today.branch;
        let new = self.plan_in_place(&current, branch, &branches).await;
        let new = new.map_err(not_made)?;
        match hindrance {
            Some(why) if new.digest == current.digest => Err(DecisionError::NotNow(why)),
            _ => self.store_replanned(actor, &current, branch, new).await,
        }
    }

    /// A job that is past replanning is told so, and not that its change conflicts.
    async fn check_may_replan(&self, current: &CurrentPlan) -> Result<()> {
        let trial = Event::Replanned {
            from: current.digest.clone(),
            plan: Digest::of(""),
            base_branch: None,
        };
        match transition(&current.job.progress, &trial, Timestamp::now()) {
            Ok(_) => Ok(()),
            Err(refusal) => Err(self.refused(current.job.id, "replan", refusal).await),
        }
    }

    /// Plans the same files on the same parent, for the base branch `branch`.
    async fn plan_in_place(
        &self,
        current: &CurrentPlan,
        branch: &str,
        branches: &Branches,
    ) -> anyhow::Result<SealedPlan> {
        let shared = &self.shared;
        let mut job = current.job.clone();
        job.progress.base.branch = branch.into();

        let objects = current.objects(shared, branch).await?;
        let tree = objects.git.tree_of(&current.commit).await?;
        let mut plan = current.plan_again(shared, &objects, &job, &tree).await?;
        plan.choose_free_name(branches);
        plan_files::seal_like(shared, &objects, &current.digest, plan).await
    }

    async fn store_replanned(
        &self,
        actor: Actor,
        current: &CurrentPlan,
        branch: &str,
        new: SealedPlan,
    ) -> Result<Job> {
        let id = current.job.id;
        let from = current.digest.clone();
        if new.digest == from {
            return Err(DecisionError::NotNow(format!(
                "the daemon's config gives job {id} the plan that it has\nChange the config and \
                 run `cordon reload`. If the forge's rules have changed instead, approve the plan \
                 again."
            )));
        }

        let has_another_base = branch != current.job.progress.base.branch;
        let event = Event::Replanned {
            from: from.clone(),
            plan: new.digest.clone(),
            base_branch: has_another_base.then(|| branch.into()),
        };
        let stored = self
            .shared
            .store
            .replace_plan(actor, id, from, new, event)
            .await;
        self.conclude(id, "replan", stored).await
    }
}
