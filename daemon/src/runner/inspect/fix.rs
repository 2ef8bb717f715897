//! A fix or a revision: the workspace's changes become a commit.

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::{change::Change, worker_failed};
use crate::{
    domain::{
        job::{Event, Job, PlanDestination, Reason},
        plan::{
            Changes, Plan,
            inspection::Alarm,
            proposal::{Texts, commit_message},
            worker_result::WorkerResult,
        },
        policy,
        sandbox::StepSpec,
        text::untrusted::Untrusted,
    },
    git::CaptureError,
    runner::{Repo, Runner, stage::Stage},
    state::layout::PATCH_FILE,
};

impl Runner {
    pub(super) async fn inspect_fix(
        &self,
        repo: &Repo,
        job: &Job,
        claim: WorkerResult,
        obsolete: &CancellationToken,
    ) -> Result<Stage> {
        let (spec, _) = self.store.step(job.run().agent()).await?;
        if !spec.tier.lets_the_worker_write() && claim.patch.is_none() {
            return self.report(job, claim.summary).await;
        }
        // It stands in for a title that the worker did not give.
        let masked = |mut job: Job| {
            job.origin.title.mask(&self.scanner());
            job
        };
        let mut job = masked(job.clone());
        let taken = obsolete
            .run_until_cancelled(self.take_change(repo, &job, &spec, &claim))
            .await;
        let Change {
            commit,
            draft,
            mut changes,
            mut alarms,
        } = match taken.unwrap_or(Ok(Err(Event::Interrupted)))? {
            Ok(change) => change,
            Err(event) => return Ok(event.into()),
        };
        // `setup` may reach hosts that the worker could not, and would run its code beside the secret.
        if !changes.adds_a_secret {
            job = masked(
                self.verify(repo, &job, &spec, (&commit, &draft), obsolete)
                    .await?,
            );
        }

        let publishes = repo.publishes(&spec);
        let mut plan = if publishes {
            let mut template = self.template(&job).await?.map(Untrusted::from);
            // It was in the repository already, so it raises no alarm.
            template
                .iter_mut()
                .for_each(|template| _ = template.mask(&self.scanner()));
            Plan::for_change(
                &job,
                Texts::new(&job, &claim, template),
                commit,
                &repo.config.workflow.conventions,
                &self.store.installation,
            )
        } else {
            Plan::for_the_operator(&job, commit)
        };
        alarms.extend(self.alarm_about_text(&mut plan, claim.secret));
        alarms.sort_by_key(|alarm| alarm.reason != Reason::SecretFound);
        changes.clean = Some(alarms.is_empty());
        if !publishes {
            changes.remarks.extend(alarms.iter().map(Alarm::caution));
        }
        let route = route(repo, &job, &spec, alarms, publishes);
        self.propose(&job, draft, plan, changes, claim.summary, route)
            .await
    }

    /// The inner error ends the run.
    async fn take_change(
        &self,
        repo: &Repo,
        job: &Job,
        spec: &StepSpec,
        claim: &WorkerResult,
    ) -> Result<Result<Change, Event>> {
        let summary = claim.summary.clone();
        let oversized = |detail| Event::Flagged {
            reason: Reason::OversizedChange,
            detail,
            summary: Some(claim.summary.clone()),
        };
        let (workspace, parent) = (
            self.layout.agent_dirs(job.run()).checkout(),
            &job.progress.base.commit,
        );
        let capture = match &claim.patch {
            Some(patch) if !spec.tier.lets_the_worker_write() => {
                workspace.apply(patch, parent).await
            }
            _ => {
                workspace
                    .capture(parent, job.progress.next_run.starts_from.is_some())
                    .await
            }
        };
        let capture = match capture {
            Ok(capture) => capture,
            Err(CaptureError::TooLarge(detail)) => return Ok(Err(oversized(detail))),
            Err(fault @ CaptureError::Unstorable(_)) => {
                return Ok(Err(worker_failed(repo, fault.to_string(), Some(summary))));
            }
            Err(error) => return Err(error).context("cannot read the workspace"),
        };
        let Some(tree) = capture.tree else {
            return Ok(Err(Event::NothingChanged {
                summary,
                remarks: capture.remarks,
            }));
        };
        Ok(self
            .read_change(
                repo,
                job,
                (tree, capture.remarks),
                &commit_message(job, claim),
            )
            .await?
            .map_err(oversized))
    }

    /// A result that is words alone.
    async fn report(&self, job: &Job, summary: Untrusted) -> Result<Stage> {
        let (draft, plan) = (
            self.draft(job)?,
            Plan::for_the_operator(job, job.progress.base.commit.clone()),
        );
        std::fs::write(draft.join(PATCH_FILE), "")?;
        self.propose(
            job,
            draft,
            plan,
            Changes::default(),
            summary,
            PlanDestination::Deliver,
        )
        .await
    }
}

/// Where nothing is published, an alarm stops nothing, but it still rules out another attempt.
fn route(
    repo: &Repo,
    job: &Job,
    spec: &StepSpec,
    mut alarms: Vec<Alarm>,
    publishes: bool,
) -> PlanDestination {
    let (worker, verification) = (&repo.config.worker, job.verification());
    let fault = verification.and_then(|verification| verification.fault());
    let may_repeat = alarms.is_empty()
        && !job.progress.gateway.wrote_outside
        && job.progress.counts.attempts_spent + 1 < worker.attempts;
    if let (Some(cause), true) = (fault.clone(), may_repeat) {
        // Changes that break `setup` would keep the next worker from starting.
        let continues = verification.is_some_and(|verification| !verification.breaks_setup);
        return PlanDestination::Again {
            cause,
            attempts: worker.attempts,
            backoff: worker.retry_backoff,
            continues,
        };
    }
    alarms.retain(|_| publishes);
    alarms.extend(fault.map(|text| Alarm {
        reason: Reason::VerifyFailed,
        text,
    }));
    match alarms.is_empty() {
        false => PlanDestination::Quarantine { alarms },
        true if !publishes => PlanDestination::Deliver,
        true if policy::auto_approves(&repo.config.auto_approve, &job.origin, spec, None) => {
            PlanDestination::Publish
        }
        true => PlanDestination::Gate,
    }
}
