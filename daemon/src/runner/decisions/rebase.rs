//! Moves a waiting change onto another base, with no model.
//!
//! The moved commit is inspected like a worker's. If the repository has checks, the new plan takes
//! the old plan's place only after `pipeline::recheck` has run them.

use std::fs;

use anyhow::Context;

use super::{
    common::Decisions,
    current_plan::{CurrentPlan, not_made},
    error::{DecisionError, Result},
};
use crate::{
    domain::{
        job::{Base, Event, Job, MovedChange, Reason},
        plan::{
            Branches, Changes, SealedPlan,
            inspection::{Alarm, listed},
        },
    },
    git::Merge,
    runner::shared::{
        inspection::{Inspection, inspect_commit},
        plan_files,
    },
    store::Actor,
};

/// What came of trying to move a change. The job has not changed yet, either way.
pub enum Rebase {
    Moved(Box<MovedPlan>),
    /// The change cannot be moved. The message says why, and what to do instead.
    Impossible(String),
}

/// The plan of a change on its new base. Its files are stored, and its row is not.
pub struct MovedPlan {
    plan: SealedPlan,
    base: Base,
    changes: Changes,
    alarms: Vec<Alarm>,
}

impl Decisions {
    /// Applies the current change to `onto`, which the mirror must have, and plans the result.
    ///
    /// The plan's new branch gets a name that `branches` leave free.
    pub(super) async fn rebase(
        &self,
        current: &CurrentPlan,
        onto: &Base,
        branches: &Branches,
    ) -> anyhow::Result<Rebase> {
        let shared = &self.shared;
        let objects = current.objects(shared, &onto.branch).await?;
        let git = &objects.git;

        let old_parent = &current.plan.base.commit;
        let tree = match git
            .apply_change(old_parent, &current.commit, &onto.commit)
            .await?
        {
            Merge::Clean(tree) if tree != git.tree_of(&onto.commit).await? => tree,
            failed => {
                let mut why = why_not_moved(&current.job, onto, failed);
                shared.config.scanner().mask(&mut why);
                return Ok(Rebase::Impossible(why));
            }
        };

        let mut job = current.job.clone();
        job.progress.base = onto.clone();
        let mut plan = current.plan_again(shared, &objects, &job, &tree).await?;
        plan.choose_free_name(branches);
        let commit = plan.commit().context("the plan has no commit")?;

        let draft = objects.directory.path().join("plan");
        fs::create_dir(&draft)?;
        let mut inspection =
            inspect_commit(shared, &current.repo, git, &onto.commit, commit, &draft).await?;
        self.carry_over(current, onto, &mut inspection).await?;

        if !will_be_checked(current, &inspection.changes) {
            plan.restate_checks(job.verification(), None);
        }
        Ok(Rebase::Moved(Box::new(MovedPlan {
            plan: plan_files::seal(shared, draft, plan).await?,
            base: onto.clone(),
            changes: inspection.changes,
            alarms: inspection.alarms,
        })))
    }

    /// Gives the job its moved plan, or starts the checks that come first.
    pub(super) async fn store_moved(
        &self,
        actor: Actor,
        current: &CurrentPlan,
        moved: MovedPlan,
        decision: &'static str,
    ) -> Result<Job> {
        let id = current.job.id;
        let from = current.digest.clone();
        let change = MovedChange {
            plan: moved.plan.digest.clone(),
            base: moved.base,
            alarms: moved.alarms,
        };

        let event = if !will_be_checked(current, &moved.changes) {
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
            .add_plan(actor, id, moved.plan, moved.changes, event)
            .await;
        self.conclude(id, decision, stored).await
    }

    /// Adds what was known about the old plan, and that a look at the new commit cannot show.
    async fn carry_over(
        &self,
        current: &CurrentPlan,
        onto: &Base,
        inspection: &mut Inspection,
    ) -> anyhow::Result<()> {
        let old = self.shared.store.changes_of(current.digest.clone()).await?;
        let old = old.context("the plan is gone")?;
        let Inspection { changes, alarms } = inspection;

        // An alarm about a secret in the plan's text stands, since the text is the same.
        let mut old_alarms = current.job.progress.gate.alarms.iter();
        if !changes.adds_a_secret
            && let Some(alarm) = old_alarms.rfind(|alarm| alarm.reason == Reason::SecretFound)
        {
            alarms.insert(0, alarm.clone());
            changes.clean = Some(false);
        }

        changes.remarks = old.remarks;
        changes.remarks.push(format!(
            "Cordon moved the change from {:.10} onto {:.10}. The agent has not seen that code.",
            current.plan.base.commit, onto.commit
        ));

        changes.second_opinion = old.second_opinion;
        let is_reviewed = changes
            .second_opinion
            .iter()
            .any(|it| it.review().is_some());
        let remark = "The second opinion is about the change before it was moved.".to_owned();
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

fn why_not_moved(job: &Job, onto: &Base, merge: Merge) -> String {
    let id = job.id;
    let branch = &onto.branch;
    let by_hand = format!("`cordon diff {id}` prints the change, to apply by hand");

    match merge {
        Merge::Clean(_) => {
            format!("{branch} has the change of job {id} already\nRun `cordon discard {id}`.")
        }
        Merge::Conflicts(paths) => {
            let what = format!("the change of job {id} conflicts with today's {branch}");
            let cause = listed(&what, paths).unwrap_or(what);
            let other_way = match job.progress.gate.writes {
                0 => format!("`cordon retry {id}` runs the agent again, on today's code"),
                _ => format!("`cordon discard {id}` then ends the job"),
            };
            format!("{cause}\nThe old plan stands. {by_hand}. {other_way}.")
        }
        Merge::GitIsTooOld => format!(
            "moving the change of job {id} onto today's {branch} needs git 2.38 or later\n\
             Upgrade git. Or {by_hand}."
        ),
    }
}
