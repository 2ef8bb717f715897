//! Makes a plan of what a dead worker left.

mod change;
mod fix;
mod investigation;
mod review;

use std::{
    fs::{
        File, {self},
    },
    io,
    path::PathBuf,
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::{Repo, Runner, stage::Stage};
use crate::{
    domain::{
        job::{Event, Job, Kind, PlanDestination, Reason, Wait},
        plan::{
            Changes, Plan, SealedPlan,
            inspection::Alarm,
            worker_result::{Status, WorkerResult},
        },
        text::untrusted::Untrusted,
    },
    harness,
    os::files::{blocking, remove_tree, sync_tree},
};

/// How many times `retry_backoff` a job waits after its provider has failed.
const OUTAGE_BACKOFFS: u32 = 12;

impl Runner {
    pub(super) async fn inspect(
        &self,
        repo: &Repo,
        job: &Job,
        obsolete: &CancellationToken,
    ) -> Result<Stage> {
        let claim =
            harness::read_claim(&self.layout.agent_dirs(job.run()).output(), job.origin.kind)
                .context("cannot read the result")?
                .map(|claim| claim.masked(&self.scanner()));
        let success = match (claim, job.progress.latest_run.worker_failure.clone()) {
            // The result often explains a failure.
            (claim, Some(failure)) => Err(worker_failed(
                repo,
                failure,
                claim.ok().map(|claim| claim.summary),
            )),
            (Err(fault), None) => Err(worker_failed(repo, fault, None)),
            (Ok(claim), None) => success(repo, claim),
        };
        let success =
            success.map_err(
                |event| match (event, job.progress.latest_run.outage.clone()) {
                    // Each such run counts as lost, so the wait must give the provider time to recover.
                    (Event::WorkerFailed { backoff, .. }, Some(cause)) => {
                        let wait = backoff * OUTAGE_BACKOFFS * (job.progress.counts.runs_lost + 1);
                        let until = Timestamp::now() + wait;
                        // A worker can provoke a 429, and a stranger must not hold up the repository's other jobs.
                        if !job.origin.involves_strangers() {
                            repo.set_outage(Some(Wait {
                                until,
                                cause: cause.clone(),
                            }));
                        }
                        Event::InfrastructureFailed {
                            cause,
                            not_before: Some(until),
                        }
                    }
                    (event, _) => event,
                },
            );
        match (job.origin.kind, success) {
            (Kind::Review | Kind::Investigate, success) => obsolete
                .run_until_cancelled(self.inspect_reading(repo, job, success))
                .await
                .unwrap_or(Ok(Event::Interrupted.into())),
            (Kind::Fix | Kind::Revise, Ok(claim)) => {
                self.inspect_fix(repo, job, claim, obsolete).await
            }
            (Kind::Fix | Kind::Revise, Err(event)) => {
                // Only an operator's retry goes on from a run that failed.
                let is_the_last =
                    job.progress.counts.attempts_spent + 1 >= repo.config.worker.attempts;
                if matches!(event, Event::Flagged { .. }) || is_the_last {
                    obsolete
                        .run_until_cancelled(self.keep_work(repo, job))
                        .await;
                }
                Ok(event.into())
            }
        }
    }

    /// For a job that must change nothing. A run that failed is checked too: a touched boundary must not be retried away.
    async fn inspect_reading(
        &self,
        repo: &Repo,
        job: &Job,
        success: Result<WorkerResult, Event>,
    ) -> Result<Stage> {
        let violation = self
            .check_mutations(job)
            .await
            .context("cannot check the workspace")?;
        let is_a_review = job.origin.kind == Kind::Review;
        match (
            success,
            violation.map(|text| Alarm {
                reason: Reason::MutationViolation,
                text,
            }),
        ) {
            (Ok(claim), violation) if is_a_review => {
                self.inspect_review(repo, job, claim, violation).await
            }
            (Ok(claim), violation) => {
                self.inspect_investigation(repo, job, claim, violation)
                    .await
            }
            (Err(_), Some(Alarm { reason, text })) => Ok(Event::flag(
                reason,
                format!(
                    "{text}, and gave no {}",
                    if is_a_review { "verdict" } else { "analysis" }
                ),
            )
            .into()),
            (Err(event), None) => Ok(event.into()),
        }
    }

    /// Where the plan of such a job goes.
    fn route_of_reading(
        &self,
        plan: &mut Plan,
        secret: Option<&str>,
        violation: Option<Alarm>,
        automatic: bool,
    ) -> PlanDestination {
        let secret = self
            .alarm_about_text(plan, secret)
            .filter(|_| !plan.actions.is_empty());
        let alarms: Vec<_> = violation.into_iter().chain(secret).collect();
        match alarms.is_empty() {
            false => PlanDestination::Quarantine { alarms },
            true if plan.actions.is_empty() => PlanDestination::Deliver,
            true if automatic => PlanDestination::Publish,
            true => PlanDestination::Gate,
        }
    }

    /// Masks what is left of any secret in the plan's text. `found` is what was masked before the plan was made.
    fn alarm_about_text(&self, plan: &mut Plan, found: Option<&str>) -> Option<Alarm> {
        Alarm::at(
            Reason::SecretFound,
            "its text had a secret, which is now masked",
            plan.mask(&self.scanner()).or(found),
        )
    }

    /// An empty directory for the files of the run's plan.
    fn draft(&self, job: &Job) -> io::Result<PathBuf> {
        let draft = self.layout.run(job.run()).join("plan");
        remove_tree(&draft).and_then(|()| fs::create_dir(&draft))?;
        Ok(draft)
    }

    async fn propose(
        &self,
        job: &Job,
        draft: PathBuf,
        plan: Plan,
        changes: Changes,
        summary: Untrusted,
        route: PlanDestination,
    ) -> Result<Stage> {
        let plan = self.keep_plan(draft, plan).await?;
        let (verdict, clean) = (
            changes.review.as_ref().map(|review| review.verdict),
            changes.clean,
        );
        let event = Event::Planned {
            plan: plan.digest.clone(),
            summary,
            verdict,
            destination: route,
            clean,
        };
        Ok(self
            .store
            .add_plan(job.id, plan, changes, event)
            .await?
            .into())
    }

    /// A plan's files are on disk before its row is.
    pub(super) async fn keep_plan(&self, draft: PathBuf, plan: Plan) -> Result<SealedPlan> {
        let plan = plan.seal();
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
        Ok(plan)
    }
}

/// The error is the event that ends a run that claims no success.
fn success(repo: &Repo, claim: WorkerResult) -> Result<WorkerResult, Event> {
    match claim.status {
        Status::Success => Ok(claim),
        Status::Failure => Err(worker_failed(
            repo,
            "the worker reported failure".into(),
            Some(claim.summary),
        )),
        Status::Question => Err(Event::Flagged {
            reason: Reason::Question,
            detail: "the worker has a question. Answer it in a retry's note".into(),
            summary: Some(claim.summary),
        }),
    }
}

pub(super) fn worker_failed(repo: &Repo, cause: String, summary: Option<Untrusted>) -> Event {
    let worker = &repo.config.worker;
    Event::WorkerFailed {
        cause,
        summary,
        attempts: worker.attempts,
        backoff: worker.retry_backoff,
    }
}
