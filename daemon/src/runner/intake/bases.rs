//! Tells the gate what has happened to the branch that a waiting plan is for.

use std::collections::HashMap;

use anyhow::Result;

use crate::{
    domain::{
        ids::{Digest, JobId, Sha},
        job::{Event, Job, Kind, State},
        plan::inspection::listed,
    },
    forge::Repository,
    runner::shared::{Repo, Shared, plan_files, withdrawal::head_moved},
};

/// For each waiting job, the plan and the tip of its branch that were last compared.
pub type CheckedBases = HashMap<JobId, (Digest, Sha)>;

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
    });
    checked.retain(|id, _| jobs.iter().any(|job| job.id == *id));

    let mut tips = HashMap::new();
    for job in &jobs {
        let Some(plan) = &job.progress.gate.plan else {
            continue;
        };
        let base = &job.progress.base;
        if !tips.contains_key(&base.branch) {
            tips.insert(&base.branch, repository.remote.tip(&base.branch).await?);
        }
        let Some(tip) = tips[&base.branch].clone() else {
            continue;
        };

        let has_moved = tip != base.commit;
        let pair = (plan.clone(), tip);
        if checked.get(&job.id) == Some(&pair) {
            continue;
        }

        let conflict = if has_moved {
            find_conflict(shared, repo, repository, job, plan).await?
        } else {
            None
        };
        let is_a_waiting_revision =
            job.origin.kind == Kind::Revise && job.progress.state == State::AwaitingApproval;
        if has_moved && is_a_waiting_revision {
            shared
                .store
                .apply_if_unchanged(job, head_moved(&base.branch))
                .await?;
        } else if conflict != job.progress.gate.conflict {
            shared
                .store
                .apply_if_unchanged(job, Event::BaseMoved { conflict })
                .await?;
        }
        checked.insert(job.id, pair);
    }
    Ok(())
}

/// Returns a sentence if the plan no longer fits its branch, which has moved.
async fn find_conflict(
    shared: &Shared,
    repo: &Repo,
    repository: &Repository,
    job: &Job,
    plan: &Digest,
) -> Result<Option<String>> {
    let branch = &job.progress.base.branch;
    if job.origin.kind == Kind::Revise {
        return Ok(Some(format!(
            "Somebody has pushed to {branch} since, so it is stale."
        )));
    }

    let planned = plan_files::commit_of(shared, plan).await?;
    let Some(tip) = repo.mirror.fetch(&repository.remote, branch).await? else {
        return Ok(None);
    };
    if !repo.mirror.is_ancestor(&planned.parent, &tip).await? {
        return Ok(Some(format!(
            "Its parent is no longer in the history of {branch}, so it is stale."
        )));
    }

    let objects = plan_files::open_objects(shared, repo, Some(plan))?;
    let mut conflict = match objects.git.conflicts(&tip, &planned.commit).await? {
        Some(paths) => listed(
            &format!("It now conflicts with {branch}, which a retry would start from"),
            paths,
        ),
        None => Some(format!(
            "{branch} has moved. With git 2.38 or later, Cordon would say whether it conflicts."
        )),
    };
    if let Some(text) = &mut conflict {
        shared.config.scanner().mask(text);
    }
    Ok(conflict)
}
