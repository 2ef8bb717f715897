//! Shows what a running worker has changed so far. Nothing of it is stored, so none can be
//! published.

use std::path::PathBuf;

use anyhow::Context;
use tempfile::TempDir;

use super::{
    common::Decisions,
    error::{DecisionError, Result},
};
use crate::{
    domain::{
        ids::JobId,
        job::{Job, State},
        plan::ChangedFile,
    },
    git::{Binary, PrivateGitDir, Workspace},
    runner::shared::merging::start_of_change,
    state::layout::PATCH_FILE,
};

/// A worker's changes at one moment. No secret in them is masked yet.
pub struct Preview {
    pub files: Vec<ChangedFile>,
    /// The file with the patch, which lasts as long as this value.
    pub patch: PathBuf,
    _directory: TempDir,
}

impl Decisions {
    /// Returns the changes so far of a job whose agent runs, or is being inspected.
    pub async fn preview(&self, id: JobId) -> Result<Preview> {
        let _turn = self.previewing.lock().await;
        let job = self.shared.store.job(id).await?;
        let progress = &job.progress;

        let is_at_work = matches!(progress.state, State::Running | State::Inspecting);
        if !is_at_work || progress.gate.recheck.is_some() || !job.origin.kind.changes_code() {
            return Err(DecisionError::NotNow(format!(
                "no agent is changing files for job {id}\nRun `cordon show {id}` to see where the \
                 job stands."
            )));
        }

        let spec = self.shared.store.step(job.run().agent()).await?.spec;
        let executor = self.shared.executors.of(&spec.confinement);
        if progress.state == State::Running && !executor.capabilities().shares_the_disk {
            return Err(DecisionError::NotNow(format!(
                "job {id} runs in a microVM or a pod, whose files cannot be read until its agent \
                 has ended\nRun `cordon logs {id} --follow` to watch the agent."
            )));
        }

        self.preview_of(&job).await.map_err(|error| {
            let mut message = format!("cannot preview job {id}: {error:#}\nTry again in a moment.");
            self.shared.config.scanner().mask(&mut message);
            DecisionError::NotNow(message)
        })
    }

    async fn preview_of(&self, job: &Job) -> anyhow::Result<Preview> {
        let layout = &self.shared.layout;
        let repo = self.shared.config.repo(&job.origin.repo);
        let repo = repo.context("its repository has left the config")?;
        let live = layout.agent_dirs(job.run());

        let directory = tempfile::tempdir_in(layout.publishing())?;
        let private = directory.path().join("git");
        let git = PrivateGitDir::create(private.clone(), &repo.mirror, Some(&live.private_git()))?;
        let copy = Workspace::at(directory.path().join("files"), private);

        let base = &job.progress.base.commit;
        let capture = copy.preview(&live.git_workspace(), base).await?;
        let tree = capture.tree.as_ref().unwrap_or(base);

        let start = start_of_change(&git, &job.progress).await?;
        let patch = directory.path().join(PATCH_FILE);
        Ok(Preview {
            files: git.diff(&start, tree, &patch, Binary::Named).await?,
            patch,
            _directory: directory,
        })
    }
}
