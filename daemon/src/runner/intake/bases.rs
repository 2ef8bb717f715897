//! Tells the gate what has happened to the branch that a waiting plan is for.

use std::collections::HashMap;

use anyhow::Result;

use super::Memory;
use crate::{
    domain::{
        ids::{Digest, Sha},
        job::{Event, Job, Kind, State},
        plan::inspection::listed,
    },
    forge::Repository,
    runner::{Repo, Runner, publish::head_moved},
};

impl Runner {
    pub(super) async fn check_bases(
        &self,
        repo: &Repo,
        repository: &Repository,
        memory: &mut Memory,
    ) -> Result<()> {
        let mut jobs = self.store.open_jobs_of(&repo.config.name).await?;
        jobs.retain(|job| {
            State::AT_THE_GATE.contains(&job.progress.state)
                && job.origin.kind.changes_code()
                && job.progress.gate.writes == 0
        });
        memory
            .merges
            .retain(|id, _| jobs.iter().any(|job| job.id == *id));
        let mut tips = HashMap::new();
        for job in &jobs {
            let (Some(plan), base) = (&job.progress.gate.plan, &job.progress.base) else {
                continue;
            };
            if !tips.contains_key(&base.branch) {
                tips.insert(&base.branch, repository.remote.tip(&base.branch).await?);
            }
            let Some(tip) = tips[&base.branch].clone() else {
                continue;
            };
            let checked = (plan.clone(), tip);
            if memory.merges.get(&job.id) == Some(&checked) {
                continue;
            }
            let has_moved = checked.1 != base.commit;
            let conflict = if has_moved {
                self.conflict(repo, repository, job, plan).await?
            } else {
                None
            };
            let event = match job.origin.kind {
                Kind::Revise if has_moved && job.progress.state == State::AwaitingApproval => {
                    Some(head_moved(&base.branch))
                }
                _ => (conflict != job.progress.gate.conflict)
                    .then_some(Event::BaseMoved { conflict }),
            };
            if let Some(event) = event {
                self.store.apply_if_unchanged(job, event).await?;
            }
            memory.merges.insert(job.id, checked);
        }
        Ok(())
    }

    async fn conflict(
        &self,
        repo: &Repo,
        repository: &Repository,
        job: &Job,
        plan: &Digest,
    ) -> Result<Option<String>> {
        let (branch, (parent, commit)): (_, (Sha, Sha)) =
            (&job.progress.base.branch, self.commit_of(plan).await?);
        if job.origin.kind == Kind::Revise {
            return Ok(Some(format!(
                "Somebody has pushed to {branch} since, so it is stale."
            )));
        }
        let Some(tip) = repo.mirror.fetch(&repository.remote, branch).await? else {
            return Ok(None);
        };
        if !repo.mirror.is_ancestor(&parent, &tip).await? {
            return Ok(Some(format!(
                "Its parent is no longer in the history of {branch}, so it is stale."
            )));
        }
        let (scratch, _directory) = self.objects(repo, Some(plan))?;
        let mut conflict = match scratch.conflicts(&tip, &commit).await? {
            Some(paths) => listed(
                &format!("It now conflicts with {branch}, which a retry would start from"),
                paths,
            ),
            None => Some(format!(
                "{branch} has moved. With git 2.38 or later, Cordon would say whether it conflicts."
            )),
        };
        conflict
            .iter_mut()
            .for_each(|text| _ = self.scanner().mask(text));
        Ok(conflict)
    }
}
