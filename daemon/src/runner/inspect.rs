//! Makes a plan of what a dead worker left.

use std::fs::{self, File};

use anyhow::{Context, Result};

use super::{Repo, Runner, queue::Stage};
use crate::{
    domain::{
        claim::Status,
        job::{Job, Reason},
        plan::{Changes, Plan, commit_message},
        policy,
        request::Untrusted,
        transition::Event,
    },
    files::{blocking, remove_tree, sync_tree},
    git::CaptureError,
    harness,
    layout::PATCH_FILE,
};

impl Runner {
    pub(super) async fn inspect(&self, repo: &Repo, job: &Job) -> Result<Stage> {
        let run = job.run();
        let claim = harness::read_claim(&self.layout.inputs(run).output).context("cannot read the result")?;
        let claim = match (claim, job.progress.detail.clone()) {
            (Ok(claim), None) => claim,
            // The result often explains a failure.
            (claim, Some(failure)) => {
                return Ok(worker_failed(repo, failure, claim.ok().map(|claim| claim.summary)));
            }
            (Err(fault), None) => return Ok(worker_failed(repo, fault, None)),
        };
        let summary = claim.summary.clone();
        let flag = |reason, detail| {
            Ok(Stage::Ended(Event::Flagged { reason, detail, summary: Some(summary.clone()) }))
        };
        match claim.status {
            Status::Success => {}
            Status::Failure => {
                return Ok(worker_failed(repo, "the worker reported failure".into(), Some(summary)));
            }
            Status::Question => {
                return flag(
                    Reason::Question,
                    "the worker has a question. Answer it in a retry's note".into(),
                );
            }
        }

        let (workspace, parent) = (self.layout.workspace(run), &job.progress.base.commit);
        let capture = match workspace.capture(parent).await {
            Ok(capture) => capture,
            Err(CaptureError::TooLarge(detail)) => return flag(Reason::OversizedChange, detail),
            Err(fault @ CaptureError::Unstorable(_)) => {
                return Ok(worker_failed(repo, fault.to_string(), Some(summary)));
            }
            Err(error) => return Err(error).context("cannot read the workspace"),
        };
        let Some(tree) = capture.tree else {
            return Ok(Stage::Ended(Event::NothingChanged { summary, remarks: capture.remarks }));
        };

        // The commit has the run's time, so that inspecting again after a crash gives the same plan.
        let (spec, started) = self.store.step(run.agent()).await?;
        let message = commit_message(job, &claim);
        let commit = workspace
            .scratch
            .commit(&tree, parent, &message, started.context("the step never started")?)
            .await?;
        let draft = self.layout.run(run).join("plan");
        remove_tree(&draft).and_then(|()| fs::create_dir(&draft))?;
        let patch = draft.join(PATCH_FILE);
        let (files, ()) = tokio::try_join!(
            workspace.scratch.diff(parent, &commit, &patch),
            workspace.scratch.save(parent, &commit, &draft)
        )?;

        let plan =
            Plan::for_fix(job, &claim, commit, repo.config.close_issue, &self.store.installation).seal();
        let (home, plans) = (self.layout.plan(&plan.digest), self.layout.plans());
        blocking(move || {
            if !home.exists() {
                sync_tree(&draft)?;
                fs::rename(draft, home)?;
            }
            File::open(plans)?.sync_all()
        })
        .await
        .context("cannot store the plan")?;
        let auto_approved = policy::auto_approves(&repo.config.auto_approve, &job.origin, &spec.confinement);
        let changes = Changes { files, remarks: capture.remarks };
        Ok(self.store.add_plan(job.id, plan, changes, summary, auto_approved).await?.into())
    }
}

fn worker_failed(repo: &Repo, cause: String, summary: Option<Untrusted>) -> Stage {
    let worker = &repo.config.worker;
    Event::WorkerFailed { cause, summary, attempts: worker.attempts, backoff: worker.retry_backoff }.into()
}
