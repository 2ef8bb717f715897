//! Runs `setup` or `verify`, each in a sandbox of its own. A daemon that restarts makes it again from the start.

use std::{
    fs::{
        Permissions, {self},
    },
    os::unix::fs::PermissionsExt,
};

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::{Repo, Runner};
use crate::{
    domain::{
        ids::Step,
        job::Job,
        sandbox::{StepCommand, StepSpec},
    },
    os::{files::remove_any, outbound},
    sandbox::{CA_FILE, Ending, Volume},
};

impl Runner {
    /// Returns how it failed, if it did. `agent` is the run's own spec.
    pub(super) async fn run_chore(
        &self,
        repo: &Repo,
        job: &Job,
        agent: &StepSpec,
        (step, chore): (Step, &StepCommand),
        obsolete: &CancellationToken,
    ) -> Result<Option<String>> {
        let (step, spec) = (job.run().step(step), agent.for_command(chore));
        ensure!(
            !self.is_stopped() && !obsolete.is_cancelled(),
            "the run was interrupted"
        );
        let job = self.store.begin_step(step, spec.clone()).await?;
        remove_any(&self.layout.log(step))?;
        self.executors
            .of(&spec.confinement)
            .start(step, &spec, &self.layout.volume(step), None)
            .await?;
        ensure!(
            !self.is_stopped() && !obsolete.is_cancelled(),
            "the run was interrupted"
        );
        let ending = self
            .attend(repo, &job, (step, &spec), false, obsolete)
            .await?
            .0?;
        ensure!(
            !matches!(ending, Ending::Interrupted),
            "the run was interrupted"
        );
        Ok(ending.failure(step.step, &spec))
    }

    /// Makes the empty directories of a step's site.
    pub(super) async fn create_volume(&self, volume: &Volume, spec: &StepSpec) -> Result<()> {
        self.executors
            .of(&spec.confinement)
            .create_volume(volume)
            .await
            .context("cannot create the workspace")?;
        // A proxy of the host's may open TLS, and the worker's tools must then trust it as the host does.
        if spec
            .confinements()
            .any(|confinement| confinement.allowlist().is_some())
            && let Some(authorities) = outbound::host_authorities()?
        {
            fs::write(volume.dirs.control().join(CA_FILE), authorities)?;
            fs::set_permissions(
                volume.dirs.control().join(CA_FILE),
                Permissions::from_mode(0o444),
            )?;
        }
        Ok(())
    }
}
