//! A fix: the workspace's changes become a commit.

use anyhow::{Context, Result};

use super::worker_failed;
use crate::{
    domain::{
        claim::Claim,
        job::{Job, Reason},
        plan::{Changes, Plan, commit_message},
        policy,
        transition::{Event, Route},
    },
    git::{Binary, CaptureError, GitError},
    layout::PATCH_FILE,
    runner::{Repo, Runner, queue::Stage},
};

impl Runner {
    pub(super) async fn inspect_fix(&self, repo: &Repo, job: &Job, claim: Claim) -> Result<Stage> {
        let summary = claim.summary.clone();
        let oversized = |detail| {
            Ok(Event::Flagged { reason: Reason::OversizedChange, detail, summary: Some(summary.clone()) }
                .into())
        };
        let (workspace, parent) = (self.layout.workspace(job.run()), &job.progress.base.commit);
        let capture = match workspace.capture(parent).await {
            Ok(capture) => capture,
            Err(CaptureError::TooLarge(detail)) => return oversized(detail),
            Err(fault @ CaptureError::Unstorable(_)) => {
                return Ok(worker_failed(repo, fault.to_string(), Some(summary)).into());
            }
            Err(error) => return Err(error).context("cannot read the workspace"),
        };
        let Some(tree) = capture.tree else {
            return Ok(Event::NothingChanged { summary, remarks: capture.remarks }.into());
        };

        // The commit has the run's time, so that inspecting again after a crash gives the same plan.
        let (spec, started) = self.store.step(job.run().agent()).await?;
        let (scratch, message) = (&workspace.scratch, commit_message(job, &claim));
        let commit =
            scratch.commit(&tree, parent, &message, started.context("the step never started")?).await?;
        let draft = self.draft(job)?;
        let patch = draft.join(PATCH_FILE);
        let files = match tokio::try_join!(
            scratch.diff(parent, &commit, &patch, Binary::Whole),
            scratch.save(parent, &commit, &draft)
        ) {
            Err(error @ GitError::TooMuchOutput(_)) => return oversized(error.to_string()),
            other => other?.0,
        };

        let plan = Plan::for_fix(job, &claim, commit, repo.config.close_issue, &self.store.installation);
        let automatic =
            policy::auto_approves(&repo.config.auto_approve, &job.origin, &spec.confinement, None);
        let changes = Changes { files, remarks: capture.remarks, review: None };
        self.propose(job, draft, plan, changes, summary, if automatic { Route::Publish } else { Route::Gate })
            .await
    }
}
