//! Tells the gate what has happened in the repository since a waiting plan was made.

use std::collections::HashMap;

use anyhow::Result;

use crate::{
    domain::{
        ids::{Digest, JobId},
        job::{Base, Event, Job, Kind, State},
        plan::{Branches, Plan, inspection::listed},
    },
    forge::Repository,
    git::Merge,
    runner::shared::{
        Repo, Shared,
        drift::{Drift, target_branch},
        plan_files,
        withdrawal::head_moved,
    },
};

/// For each waiting job, what was last compared.
pub type CheckedBases = HashMap<JobId, Compared>;

/// All that the result of comparing a plan with its repository depends on.
#[derive(PartialEq)]
pub struct Compared {
    plan: Digest,
    /// The branch that the change is meant for, and its tip.
    target: Base,
    /// Another branch is in the way of the plan's new branch.
    has_an_obstacle: bool,
}

/// Compares each change that waits at the gate with its branch, unless neither has changed.
pub async fn check_bases(
    shared: &Shared,
    repo: &Repo,
    repository: &Repository,
    checked: &mut CheckedBases,
) -> Result<()> {
    let mut jobs = shared.store.open_jobs_of(&repo.config.name).await?;
    jobs.retain(|job| {
        State::AT_THE_GATE.contains(&job.progress.state)
            && job.origin.kind.changes_code()
            && job.progress.gate.writes == 0
            && job.progress.gate.plan.is_some()
    });
    checked.retain(|id, _| jobs.iter().any(|job| job.id == *id));
    if jobs.is_empty() {
        return Ok(());
    }

    let branches = repository.remote.branches().await?;
    let today = Today {
        shared,
        repo,
        repository,
        branches,
    };
    for job in &jobs {
        today.check(job, checked).await?;
    }
    Ok(())
}

/// A repository as this poll finds it.
struct Today<'a> {
    shared: &'a Shared,
    repo: &'a Repo,
    repository: &'a Repository,
    branches: Branches,
}

impl Today<'_> {
    async fn check(&self, job: &Job, checked: &mut CheckedBases) -> Result<()> {
        let store = &self.shared.store;
        let gate = &job.progress.gate;
        let Ok(branch) = target_branch(self.repo, self.repository, job, &self.branches) else {
            return Ok(());
        };
        let Some((digest, tip)) = gate.plan.as_ref().zip(self.branches.tip(branch)) else {
            return Ok(());
        };
        let Some(plan) = store.open_plan(digest.clone()).await? else {
            return Ok(());
        };

        let new_branch = plan.new_branch();
        let obstacle = new_branch.and_then(|(name, commit)| self.branches.obstacle(name, commit));
        let compared = Compared {
            plan: digest.clone(),
            target: Base {
                branch: branch.into(),
                commit: tip.clone(),
            },
            has_an_obstacle: obstacle.is_some(),
        };
        if checked.get(&job.id) == Some(&compared) {
            return Ok(());
        }

        let has_moved = *tip != job.progress.base.commit;
        let event = match job.origin.kind {
            Kind::Revise if has_moved && job.progress.state == State::AwaitingApproval => {
                head_moved(branch)
            }
            Kind::Revise => Event::BaseMoved {
                conflict: has_moved
                    .then(|| format!("Somebody has pushed to {branch} since, so it is stale.")),
                outdated: None,
            },
            _ => self.compare_fix(job, digest, &plan).await?,
        };

        let is_known = matches!(&event, Event::BaseMoved { conflict, outdated }
            if *conflict == gate.conflict && *outdated == gate.outdated);
        if is_known || store.apply_if_unchanged(job, event).await? {
            checked.insert(job.id, compared);
        }
        Ok(())
    }

    /// Returns the event that says whether a fix conflicts, and whether it needs a new plan.
    async fn compare_fix(&self, job: &Job, digest: &Digest, plan: &Plan) -> Result<Event> {
        let drift = Drift::of(self.shared, self.repo, self.repository, job, &self.branches).await?;
        let advice = drift.advice(job, plan, &self.branches);

        let mut conflict = None;
        if drift.today.commit != plan.base.commit && !drift.parent_is_gone {
            conflict = self.find_conflict(digest, &drift.today).await?;
        }
        if let Some(text) = &mut conflict {
            self.shared.config.scanner().mask(text);
        }
        Ok(Event::BaseMoved {
            conflict,
            outdated: advice.map(|advice| format!("{advice}.")),
        })
    }

    /// Returns a sentence if the plan's change does not apply to `onto`.
    async fn find_conflict(&self, plan: &Digest, onto: &Base) -> Result<Option<String>> {
        let planned = plan_files::commit_of(self.shared, plan).await?;
        let objects = plan_files::open_objects(self.shared, self.repo, Some(plan))?;
        let merge = objects
            .git
            .apply_change(&planned.parent, &planned.commit, &onto.commit)
            .await?;

        let branch = &onto.branch;
        Ok(match merge {
            Merge::Clean(_) => None,
            Merge::Conflicts { paths, .. } => listed(
                &format!("It now conflicts with {branch}, which a retry would start from"),
                paths,
            ),
            Merge::GitIsTooOld => Some(format!(
                "{branch} has moved. With git 2.38 or later, Cordon would say whether it conflicts."
            )),
        })
    }
}
