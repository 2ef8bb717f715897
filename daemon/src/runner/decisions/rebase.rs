//! Moves a waiting change onto another base. Only a conflict needs the agent.

use anyhow::{Context, ensure};

use super::{
    common::Decisions,
    current_plan::{CurrentPlan, not_made},
    error::{DecisionError, Result},
    new_commit::NewCommit,
};
use crate::{
    domain::{
        ids::{JobId, Sha, Subject},
        job::{Base, Event, Job, Kind, gate::Decision},
        plan::{Branches, inspection::listed},
    },
    forge::{self, Repository},
    git::Merge,
    runner::shared::{
        drift::{Drift, target_branch},
        inspection::keep_with_conflicts,
        plan_files::TemporaryGit,
    },
    store::Actor,
};

const MOVED: &str = "An operator moved it onto a newer base, with no agent.";

/// What comes of applying a change to another base. The job has not changed yet.
pub struct Attempt {
    /// A git directory that has the merged tree.
    pub objects: TemporaryGit,
    /// The tree of the moved change, or else how that failed.
    pub outcome: std::result::Result<Sha, Merge>,
}

impl Decisions {
    /// Moves the job's change onto today's base, as a new plan.
    ///
    /// A conflict changes nothing, unless the operator wants the agent to `resolve` it.
    /// If the change is in an open pull request already, a new job merges the base into that.
    pub async fn rebase(
        &self,
        actor: Actor,
        id: JobId,
        plan: Option<&str>,
        resolve: bool,
    ) -> Result<Job> {
        let store = &self.shared.store;
        let job = store.job(id).await?;
        if let Some(number) = store.extras_of(job.clone()).await?.open_pull_of(&job) {
            return self.bring_up_to_date(actor, &job, number).await;
        }

        let mut current = self.change_to(Decision::Rebase, "rebase", id, plan).await?;
        let (today, branches) = todays_base(&current).await.map_err(not_made)?;
        if today == current.plan.base {
            return Err(DecisionError::NotNow(format!(
                "job {id} is on today's {} already\nThere is nothing to move.",
                today.branch
            )));
        }

        let Attempt { objects, outcome } = self.try_to_move(&current, &today).await?;
        let tree = match outcome {
            Ok(tree) => tree,
            Err(Merge::Conflicts { tree, paths }) if resolve => {
                return self
                    .ask_to_resolve(actor, &current, &objects, today, &tree, paths)
                    .await;
            }
            Err(failed) => return Err(self.not_moved(&current.job, &today, failed)),
        };

        current.texts.add_note(MOVED);
        let new = NewCommit {
            objects: &objects,
            tree: &tree,
            base: &today,
            branches: &branches,
            what: Some(MOVED.into()),
        };
        let new = self.plan_new_commit(&current, new).await;
        self.store_new_plan(actor, &current, new.map_err(not_made)?, "rebase")
            .await
    }

    /// Lists the repository's branches, and finds where a fix would start from today.
    pub(super) async fn survey(&self, current: &CurrentPlan) -> anyhow::Result<(Branches, Drift)> {
        let CurrentPlan { job, repo, .. } = current;
        let repository = same_repository(current).await?;

        let branches = repository.remote.branches().await?;
        let drift = Drift::of(&self.shared, repo, &repository, job, &branches).await?;
        Ok((branches, drift))
    }

    /// Applies the current change to `onto`, which the mirror must have.
    pub(super) async fn try_to_move(&self, current: &CurrentPlan, onto: &Base) -> Result<Attempt> {
        let merging = async {
            let objects = current.objects(&self.shared, &onto.branch).await?;
            let git = &objects.git;
            let parent = &current.plan.base.commit;

            let (merge, unchanged) = tokio::try_join!(
                git.apply_change(parent, &current.commit, &onto.commit),
                git.tree_of(&onto.commit)
            )?;
            let outcome = match merge {
                Merge::Clean(tree) if tree != unchanged => Ok(tree),
                failed => Err(failed),
            };
            anyhow::Ok(Attempt { objects, outcome })
        };
        merging.await.map_err(not_made)
    }

    /// Returns the error that says why a change cannot be moved, and what to do instead.
    pub(super) fn not_moved(&self, job: &Job, onto: &Base, merge: Merge) -> DecisionError {
        let id = job.id;
        let branch = &onto.branch;
        let by_hand = format!("`cordon diff {id}` prints the change, to apply by hand");

        match merge {
            Merge::Clean(_) => DecisionError::NotNow(format!(
                "{branch} has the change of job {id} already\nRun `cordon discard {id}`."
            )),
            Merge::Conflicts { paths, .. } => {
                let what = format!("the change of job {id} conflicts with today's {branch}");
                let mut cause = listed(&what, paths).unwrap_or(what);
                self.shared.config.scanner().mask(&mut cause);

                let other_way = match job.progress.gate.writes {
                    0 => format!(
                        "`cordon rebase {id} --resolve` has the agent resolve the conflict, and \
                         `cordon retry {id}` has it start again"
                    ),
                    _ => format!("`cordon discard {id}` then ends the job"),
                };
                DecisionError::Conflict(format!(
                    "{cause}\nThe old plan stands. {by_hand}. {other_way}."
                ))
            }
            Merge::GitIsTooOld => DecisionError::NotNow(format!(
                "moving the change of job {id} onto today's {branch} needs git 2.38 or later\n\
                 Upgrade git. Or {by_hand}."
            )),
        }
    }

    /// Queues a run that starts from `tree`, which is the change on `base` with conflicts in
    /// `paths`.
    async fn ask_to_resolve(
        &self,
        actor: Actor,
        current: &CurrentPlan,
        objects: &TemporaryGit,
        base: Base,
        tree: &Sha,
        paths: Vec<String>,
    ) -> Result<Job> {
        let shared = &self.shared;
        let mut job = current.job.clone();
        job.progress.base = base.clone();
        let work = keep_with_conflicts(shared, &current.repo, &job, objects, tree, paths);
        let work = work.await.map_err(not_made)?;

        let event = Event::ResolutionAsked {
            from: current.digest.clone(),
            work: work.plan.digest.clone(),
            base,
            conflicts: work.conflicts,
        };
        let stored = shared
            .store
            .add_plan(actor, job.id, work.plan, work.changes, event)
            .await;
        self.conclude(job.id, "rebase", stored).await
    }

    /// Queues a new job that merges the base into pull request `number`, which `job` has pushed to.
    async fn bring_up_to_date(&self, actor: Actor, job: &Job, number: u64) -> Result<Job> {
        let repo = self.repo_named(&job.origin.repo)?;
        let queued = self.intake.queue_merge(&repo, actor, number).await;
        queued.map_err(|error| {
            let pull = repo.forge.reference(Subject::Pull(number));
            DecisionError::NotNow(format!(
                "cannot bring {pull} up to date: {error:#}\nNothing has changed."
            ))
        })
    }
}

/// Returns where the change would start from today, and the branches that its own must avoid.
async fn todays_base(current: &CurrentPlan) -> anyhow::Result<(Base, Branches)> {
    let CurrentPlan { job, repo, .. } = current;
    let repository = same_repository(current).await?;
    let branch = current.plan.base.branch.clone();

    // A revision goes on top of its pull request's branch, and needs no new one.
    if job.origin.kind == Kind::Revise {
        let tip = repo.fetch(&repository, &branch).await?;
        let commit = tip.context("the pull request's branch is gone")?;
        return Ok((Base { branch, commit }, Branches::default()));
    }

    // The change is nearly always meant for the same branch as before, so that is fetched at once.
    let (branches, mut tip) = tokio::try_join!(
        repository.remote.branches(),
        repo.fetch(&repository, &branch)
    )?;
    let target = target_branch(repo, &repository, job, &branches)?.to_owned();
    if target != branch {
        tip = repo.fetch(&repository, &target).await?;
    }

    let base = Base {
        branch: target,
        commit: tip.ok_or_else(|| forge::Error::no_base(&repo.config.workflow))?,
    };
    Ok((base, branches))
}

async fn same_repository(current: &CurrentPlan) -> anyhow::Result<Repository> {
    let origin = &current.job.origin;
    let repository = current.repo.identify().await?;
    ensure!(
        repository.identity == origin.repo_identity,
        "{} is now another repository",
        origin.repo
    );
    Ok(repository)
}
