//! A fix: the workspace's changes become a commit.

use anyhow::{Context, Result};

use super::worker_failed;
use crate::{
    domain::{
        claim::Claim,
        inspection::Alarm,
        job::{Job, Reason},
        plan::{Changes, Plan, commit_message},
        policy,
        request::Untrusted,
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
        let (spec, started) = self.store.step(job.run().agent()).await?;
        let capture = match &claim.patch {
            _ if spec.tier.lets_the_worker_write() => workspace.capture(parent).await,
            Some(patch) => workspace.apply(patch, parent).await,
            None => return self.report(job, summary).await,
        };
        let capture = match capture {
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

        let (scanner, mut job) = (self.scanner(), job.clone());
        // It stands in for a title that the worker did not give.
        job.origin.title.mask(&scanner);
        let job = &job;
        let (scratch, message) = (&workspace.scratch, commit_message(job, &claim));
        // The commit has the run's time, so that inspecting again after a crash gives the same plan.
        let commit =
            scratch.commit(&tree, parent, &message, started.context("the step never started")?).await?;
        let draft = self.draft(job)?;
        let patch = draft.join(PATCH_FILE);
        let mut files = match tokio::try_join!(
            scratch.diff(parent, &commit, &patch, Binary::Whole),
            scratch.save(parent, &commit, &draft)
        ) {
            Err(error @ GitError::TooMuchOutput(_)) => return oversized(error.to_string()),
            other => other?.0,
        };

        let (mut secrets, mut links) = tokio::try_join!(
            scratch.new_secrets((parent, &commit), &files, &patch, scanner.clone()),
            scratch.new_escapes(parent, &commit, &files)
        )?;
        // These go into the database and the audit log, for good.
        let (mut remarks, adds_a_secret) = (capture.remarks, !secrets.is_empty());
        let paths = files.iter_mut().map(|file| &mut file.path);
        paths
            .chain(&mut secrets)
            .chain(&mut links)
            .chain(&mut remarks)
            .for_each(|text| _ = scanner.mask(text));
        let publishes = spec.tier.publishes() && repo.config.tier.publishes();
        let mut plan = if publishes {
            Plan::for_fix(job, &claim, commit, repo.config.close_issue, &self.store.installation)
        } else {
            Plan::for_the_operator(job, commit)
        };
        let alarms = [
            Alarm::at(Reason::SecretFound, "it adds a secret", secrets),
            self.alarm_about_text(&mut plan, claim.secret),
            Alarm::at(Reason::UnsafeLink, "links lead out of the tree", links),
        ];
        let alarms: Vec<_> = alarms.into_iter().flatten().chain(repo.config.rules.alarms(&files)).collect();

        let route = match alarms.is_empty() {
            _ if !publishes => {
                remarks.extend(alarms.iter().map(|alarm| format!("Inspection: {}.", alarm.text)));
                Route::Deliver
            }
            false => Route::Quarantine { alarms },
            true if policy::auto_approves(
                &repo.config.auto_approve,
                &job.origin,
                &spec.confinement,
                None,
            ) =>
            {
                Route::Publish
            }
            true => Route::Gate,
        };
        self.propose(
            job,
            draft,
            plan,
            Changes { files, remarks, adds_a_secret, review: None },
            summary,
            route,
        )
        .await
    }

    /// A result that is words alone.
    async fn report(&self, job: &Job, summary: Untrusted) -> Result<Stage> {
        let (draft, plan) = (self.draft(job)?, Plan::for_the_operator(job, job.progress.base.commit.clone()));
        std::fs::write(draft.join(PATCH_FILE), "")?;
        self.propose(job, draft, plan, Changes::default(), summary, Route::Deliver).await
    }
}
