//! A plan's commit, and its files in the state directory.
//!
//! Each plan has a directory with a pack of its objects and with its patch. So publishing needs no
//! workspace, and showing a diff needs no git.

use std::{
    fs::{self, File},
    io,
    path::PathBuf,
};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{repo::Repo, state::Shared};
use crate::{
    domain::{
        ids::{Digest, Sha},
        job::Job,
        plan::{Plan, SealedPlan},
    },
    git::{PrivateGitDir, commit_text},
    os::files::{blocking, sync_tree},
    state::layout::{PATCH_FILE, SINCE_FILE},
};

/// A git directory that is removed when this is dropped.
pub struct TemporaryGit {
    pub git: PrivateGitDir,
    /// The directory around it, which has room for other temporary files.
    pub directory: TempDir,
}

/// A plan's commit, and the parent of that commit.
pub struct PlanCommit {
    pub parent: Sha,
    pub commit: Sha,
}

/// Makes a git directory that can read the mirror's objects, and those of `plan` if one is given.
pub fn open_objects(
    shared: &Shared,
    repo: &Repo,
    plan: Option<&Digest>,
) -> io::Result<TemporaryGit> {
    let directory = tempfile::tempdir_in(shared.layout.publishing())?;
    let plan = plan.map(|plan| shared.layout.plan(plan));
    let git = PrivateGitDir::create(directory.path().join("git"), &repo.mirror, plan.as_deref())?;
    Ok(TemporaryGit { git, directory })
}

/// Returns the commit of a stored plan.
pub async fn commit_of(shared: &Shared, plan: &Digest) -> Result<PlanCommit> {
    let plan = shared.store.open_plan(plan.clone()).await?;
    let plan = plan.context("an earlier plan is gone")?;
    Ok(PlanCommit {
        commit: plan
            .commit()
            .context("an earlier plan has no commit")?
            .clone(),
        parent: plan.base.commit,
    })
}

/// Commits `tree` on top of the job's base, with the names and the signature that the config gives.
///
/// The commit has the time at which the run started, so making it again gives the same plan.
pub async fn make_commit(
    shared: &Shared,
    repo: &Repo,
    job: &Job,
    git: &PrivateGitDir,
    tree: &Sha,
    message: &str,
) -> Result<Sha> {
    let agent = shared.store.step(job.run().agent()).await?;
    // The latest run may have failed in `setup`, while the changes are those of an earlier run.
    let started_at = agent.started_at.unwrap_or(job.created_at);

    let commits = &repo.config.commits;
    let mut parents = vec![&job.progress.base.commit];
    parents.extend(job.progress.next_run.merges.iter().map(|it| &it.commit));
    let text = commit_text(
        tree,
        &parents,
        &commits.author,
        &commits.committer,
        started_at,
        message,
    );
    let signature = commits.signature(&text).await?;
    Ok(git.commit(&text, signature.as_deref()).await?)
}

/// Seals `plan`, which makes the same change as the stored plan `like`, and stores its files.
///
/// `objects` must have the plan's commit.
pub async fn seal_like(
    shared: &Shared,
    objects: &TemporaryGit,
    like: &Digest,
    plan: Plan,
) -> Result<SealedPlan> {
    let commit = plan.commit().context("the plan has no commit")?;
    let draft = objects.directory.path().join("plan");
    objects.git.save(&plan.base.commit, commit, &draft).await?;

    for name in [PATCH_FILE, SINCE_FILE] {
        let patch = shared.layout.plan(like).join(name);
        if patch.exists() {
            fs::hard_link(patch, draft.join(name))?;
        }
    }
    seal(shared, draft, plan).await
}

/// Seals `plan`, and moves the directory `draft` to the place for the plan's files.
///
/// The files are synced when this returns, so the plan's row can then be stored.
pub async fn seal(shared: &Shared, draft: PathBuf, plan: Plan) -> Result<SealedPlan> {
    let plan = plan.seal();
    let home = shared.layout.plan(&plan.digest);
    let all_plans = shared.layout.plans();

    let store_files = move || {
        if !home.exists() {
            sync_tree(&draft)?;
            fs::rename(draft, home)?;
        }
        File::open(all_plans)?.sync_all()
    };
    blocking(store_files)
        .await
        .context("cannot store the plan")?;
    Ok(plan)
}
