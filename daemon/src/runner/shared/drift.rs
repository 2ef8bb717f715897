//! Finds out how a repository has changed under a plan that waits to be published.

use anyhow::Result;

use super::{plan_files, repo::Repo, state::Shared};
use crate::{
    config::{Dialect, Source},
    domain::{
        job::{Base, Job, Kind},
        plan::{Branches, Plan},
    },
    forge::{self, Repository},
};

const WORKFLOWS: &str = ".github/workflows";

/// Where a fix would start from today, compared with where it did start.
pub struct Drift {
    /// The branch that the fix is meant for now, and the tip of that branch.
    pub today: Base,
    /// The commit that the fix starts from is not in the history of that tip.
    pub parent_is_gone: bool,
    /// The tip has other workflow files than that commit.
    ///
    /// GitHub compares a new branch's workflows with the default branch's. If they differ, the push
    /// needs the workflows permission, even though the change touches none of them.
    pub workflows_differ: bool,
}

impl Drift {
    /// Compares the base of a fix with the repository, whose `branches` were just listed.
    pub async fn of(
        shared: &Shared,
        repo: &Repo,
        repository: &Repository,
        job: &Job,
        branches: &Branches,
    ) -> Result<Self> {
        let parent = &job.progress.base.commit;
        let branch = target_branch(repo, repository, job, branches)?.to_owned();
        let tip = match branches.tip(&branch) {
            Some(tip) if tip == parent => Some(tip.clone()),
            _ => repo.fetch(repository, &branch).await?,
        };
        let commit = tip.ok_or_else(|| forge::Error::no_base(&repo.config.workflow))?;

        let parent_is_gone = !repo.mirror.is_ancestor(parent, &commit).await?;
        let mut workflows_differ = false;
        if commit != *parent && !parent_is_gone && guards_workflows(repo) {
            let objects = plan_files::open_objects(shared, repo, None)?;
            workflows_differ = objects.git.differ_in(parent, &commit, WORKFLOWS).await?;
        }

        Ok(Self {
            today: Base { branch, commit },
            parent_is_gone,
            workflows_differ,
        })
    }

    /// Returns what has changed that `replan` would mend, with that advice, if anything has.
    pub fn advice(&self, job: &Job, plan: &Plan, branches: &Branches) -> Option<String> {
        let id = job.id;
        let branch = &self.today.branch;
        if *branch != plan.base.branch {
            return Some(advice_on_another_base(job, branch));
        }

        if self.parent_is_gone {
            return Some(format!(
                "Its parent is no longer in the history of {branch}, so it is stale. \
                 Run `cordon replan {id}` to move the change onto today's {branch}"
            ));
        }
        if let Some((name, commit)) = plan.new_branch()
            && let Some(obstacle) = branches.obstacle(name, commit)
        {
            return Some(format!(
                "The branch {obstacle} is in the way of the plan's new branch. \
                 Run `cordon replan {id}` to use a free name"
            ));
        }
        self.workflows_differ.then(|| {
            format!(
                "A workflow has changed on {branch}, so GitHub takes this push only with the \
                 workflows permission. Run `cordon replan {id}` to move the change onto today's \
                 {branch}"
            )
        })
    }
}

/// Returns the branch that a job's change is meant for today.
pub fn target_branch<'a>(
    repo: &'a Repo,
    repository: &'a Repository,
    job: &'a Job,
    branches: &Branches,
) -> forge::Result<&'a str> {
    let own = &job.progress.base.branch;
    // A local repository's default is whatever its owner has checked out, which changes all day.
    let keeps_its_branch = !job.origin.is_on_a_forge() && branches.tip(own).is_some();

    if job.origin.kind == Kind::Revise || keeps_its_branch {
        Ok(own)
    } else {
        repository.base_branch(&repo.config.workflow)
    }
}

/// Tells the operator that work now goes to the branch `today`, and what to do about that.
pub fn advice_on_another_base(job: &Job, today: &str) -> String {
    format!(
        "The base branch is now {today}, and the plan is for {}. \
         Run `cordon replan {}` to plan the change for {today}",
        job.progress.base.branch, job.id
    )
}

fn guards_workflows(repo: &Repo) -> bool {
    match &repo.config.source {
        Source::Forge { api, .. } => match api.dialect() {
            Dialect::GitHub => true,
            Dialect::Gitea => false,
        },
        Source::Local(_) => false,
    }
}
