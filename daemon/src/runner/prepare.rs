//! Makes a run's workspace and starts its sandbox, side by side.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
};

use anyhow::{Context, Result};

use super::{Repo, Runner, intake::revocation, queue::Stage};
use crate::{
    domain::{
        job::{Job, Reason},
        policy,
        transition::Event,
    },
    files::Owner,
    harness,
    sandbox::Inputs,
    store::Actor,
};

impl Runner {
    pub(super) async fn prepare(&self, repo: &Repo, mut job: Job) -> Result<Stage> {
        let flag = |reason, detail: &str| {
            Ok(Stage::Ended(Event::Flagged { reason, detail: detail.into(), summary: None }))
        };
        let step = job.run().agent();
        let (spec, _) = self.store.step(step).await?;
        if !policy::may_run(&job.origin, &spec.confinement) {
            let detail = "someone without write access wrote part of the request, so it cannot run on the host. \
                          Give the repository a container, then retry";
            return flag(Reason::StrangerOnHost, detail);
        }
        if job.progress.renew_base {
            let repository = repo.open(&self.store).await?;
            if let Some(event) = revocation(repo, &repository, &job).await? {
                return Ok(Stage::Ended(event));
            }
            let base = repo.fetch_base(&repository).await?;
            job = self.store.apply(Actor::Daemon, job.id, Event::BaseRenewed { base }).await?;
        }
        let base = &job.progress.base;
        if !repo.mirror.pin(job.id, &base.commit).await? {
            // The mirror is only a cache, and may have been deleted.
            repo.mirror.fetch(&repo.open(&self.store).await?.remote, &base.branch).await?;
            if !repo.mirror.pin(job.id, &base.commit).await? {
                return flag(
                    Reason::Stale,
                    "the commit that it starts from is gone. Retry it, to start from today's",
                );
            }
        }

        let executor = self.executors.of(&spec.confinement);
        let (inputs, workspace) = (self.layout.inputs(job.run()), self.layout.workspace(job.run()));
        create_empty(&inputs, executor.owner()).context("cannot create the workspace")?;
        let request = self.store.request(job.id).await?;
        let prompt = harness::prompt::fix(&job, &request, repo.config.worker.instructions.as_deref());
        let prompt = harness::write_control_files(&inputs.control, &job, &prompt)
            .context("cannot write the prompt")?;
        // Neither is dropped when the other fails, so that the sweep finds all that they made.
        let (started, checked_out) = tokio::join!(
            executor.start(step, &spec, &inputs),
            workspace.check_out(&repo.mirror, &base.commit, executor.owner())
        );
        checked_out.context("cannot check out the repository")?;
        started?;
        Ok(self.store.start_step(step, prompt).await?.into())
    }
}

fn create_empty(inputs: &Inputs, owner: Option<Owner>) -> io::Result<()> {
    for directory in [&inputs.workspace, &inputs.workspace.join(".git"), &inputs.control, &inputs.output] {
        fs::create_dir_all(directory)?;
        fs::set_permissions(directory, Permissions::from_mode(0o755))?;
    }
    owner.map_or(Ok(()), |owner| owner.take(&inputs.workspace).and(owner.take(&inputs.output)))
}
