//! Makes a plan with another commit than the job's current one, with no model.
//!
//! The new commit is inspected like a worker's. If the repository has checks, the new plan takes
//! the old plan's place only after `pipeline::recheck` has run them.

use std::fs;

use anyhow::{Context, ensure};

use super::{
    common::Decisions,
    current_plan::{CurrentPlan, not_made},
    error::{DecisionError, Result},
};
use crate::{
    domain::{
        ids::Sha,
        job::{Base, Event, Job, MovedChange, Reason},
        plan::{Branches, Changes, SealedPlan, inspection::Alarm},
    },
    runner::shared::{
        inspection::{Inspection, has_unresolved_conflicts, inspect_commit},
        plan_files::{self, TemporaryGit},
    },
    store::Actor,
};

/// What a new plan is to be made of.
pub struct NewCommit<'a> {
    /// A git directory that has `tree`.
    pub objects: &'a TemporaryGit,
    pub tree: &'a Sha,
    /// The commit's parent, which the mirror must have.
    pub base: &'a Base,
    /// The plan's new branch gets a name that these leave free.
    pub branches: &'a Branches,
    /// What the operator did, for the audit log and the gate.
    pub what: Option<String>,
}

/// The plan of a new commit. Its files are stored, and its row is not.
pub struct NewPlan {
    plan: SealedPlan,
    changes: Changes,
    change: MovedChange,
}

impl Decisions {
    /// Commits and inspects a tree, and plans that commit with the words of the `current` plan.
    pub(super) async fn plan_new_commit(
        &self,
        current: &CurrentPlan,
        new: NewCommit<'_>,
    ) -> anyhow::Result<NewPlan> {
        let shared = &self.shared;
        let NewCommit { objects, base, .. } = new;

        let mut job = current.job.clone();
        job.progress.base = base.clone();
        let mut plan = current.plan_again(shared, objects, &job, new.tree).await?;
        plan.choose_free_name(new.branches);
        let commit = plan.commit().context("the plan has no commit")?;

        let draft = objects.directory.path().join("plan");
        fs::create_dir(&draft)?;
        let repo = &current.repo;
        let mut inspection =
            inspect_commit(shared, repo, &objects.git, &job, commit, &draft).await?;
        ensure!(
            !has_unresolved_conflicts(&job, &objects.git, commit, &draft).await?,
            "a file still has git's conflict markers. Resolve them with `cordon shell {} --amend`",
            job.id
        );
        self.carry_over(current, &new, &mut inspection).await?;

        if !will_be_checked(current, &inspection.changes) {
            plan.restate_checks(job.verification(), None);
        }
        plan.mask(&shared.config.scanner());
        let plan = plan_files::seal(shared, draft, plan).await?;
        Ok(NewPlan {
            change: MovedChange {
                plan: plan.digest.clone(),
                base: base.clone(),
                alarms: inspection.alarms,
                what: new.what,
            },
            changes: inspection.changes,
            plan,
        })
    }

    /// Gives the job its new plan, or starts the checks that come first.
    pub(super) async fn store_new_plan(
        &self,
        actor: Actor,
        current: &CurrentPlan,
        new: NewPlan,
        decision: &'static str,
    ) -> Result<Job> {
        let id = current.job.id;
        let from = current.digest.clone();
        let change = new.change;

        let event = if !will_be_checked(current, &new.changes) {
            let pinned = current.repo.mirror.pin(id, &change.base.commit).await;
            pinned.map_err(not_made)?;
            Event::Rebased {
                from,
                change,
                verification: None,
            }
        } else if self.shared.stop.is_set() {
            let message = "no check runs after `cordon stop-all`\nLift that with `cordon resume`.";
            return Err(DecisionError::NotNow(message.into()));
        } else {
            Event::RecheckBegun { from, change }
        };

        let store = &self.shared.store;
        let stored = store
            .add_plan(actor, id, new.plan, new.changes, event)
            .await;
        self.conclude(id, decision, stored).await
    }

    /// Adds what was known about the old plan, and that a look at the new commit cannot show.
    async fn carry_over(
        &self,
        current: &CurrentPlan,
        new: &NewCommit<'_>,
        inspection: &mut Inspection,
    ) -> anyhow::Result<()> {
        let old = self.shared.store.changes_of(current.digest.clone()).await?;
        let old = old.context("the plan is gone")?;
        let Inspection { changes, alarms } = inspection;

        // An alarm about a secret in the plan's text stands, since the text is the same. It comes
        // after the alarm about a secret in the old commit.
        let old_alarms = current.job.progress.gate.alarms.iter();
        let mut of_secrets = old_alarms.filter(|alarm| alarm.reason == Reason::SecretFound);
        let about_the_text: Option<&Alarm> = of_secrets.nth(old.adds_a_secret.into());
        if let Some(alarm) = about_the_text {
            alarms.insert(changes.adds_a_secret.into(), alarm.clone());
            changes.clean = Some(false);
        }

        changes.remarks = old.remarks;
        let old_parent = &current.plan.base.commit;
        let was_moved = new.base.commit != *old_parent;
        if was_moved {
            changes.remarks.push(format!(
                "Cordon moved the change from {old_parent:.10} onto {:.10}. The agent has not seen \
                 that code.",
                new.base.commit
            ));
        } else {
            changes.remarks.extend(new.what.clone());
        }

        changes.second_opinion = old.second_opinion;
        let mut opinions = changes.second_opinion.iter();
        let is_reviewed = opinions.any(|opinion| opinion.review().is_some());
        let how = if was_moved { "moved" } else { "amended" };
        let remark = format!("The second opinion is about the change before it was {how}.");
        if is_reviewed && !changes.remarks.contains(&remark) {
            changes.remarks.push(remark);
        }
        Ok(())
    }
}

/// As after a run, no check runs beside a secret that the change adds.
fn will_be_checked(current: &CurrentPlan, changes: &Changes) -> bool {
    current.repo.config.verify.is_some() && !changes.adds_a_secret
}
