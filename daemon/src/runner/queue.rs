//! Gives each job that should be moving a task, and each free slot a job.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use anyhow::anyhow;
use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Runner, Task};
use crate::{
    domain::{
        ids::JobId,
        job::{Event, Job, Origin, State, Wait, turns::Turns},
        policy,
        policy::spend::DaySpend,
        sandbox::{StepCommand, StepSpec},
    },
    store::{
        Pauses, {self},
    },
};

/// Also bounds the harm of a clock that jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// Keeps a failing database from being tried in a tight loop.
const AFTER_A_FAULT: Duration = Duration::from_secs(1);

impl Runner {
    pub(super) async fn keep_reconciling(self: &Arc<Self>, jobs: &mut JoinSet<()>) {
        let (mut changes, mut tasks) = (self.store.changes(), self.tasks.subscribe());
        let mut turns = Turns::default();
        loop {
            while jobs.try_join_next().is_some() {}
            self.turns.send_replace(());
            let sleep = match self.reconcile(jobs, &mut turns).await {
                Ok(Some(next)) => next
                    .duration_since(Timestamp::now())
                    .try_into()
                    .unwrap_or_default(),
                Ok(None) => LONGEST_SLEEP,
                Err(error) => {
                    tracing::error!("cannot work the queue: {error}");
                    AFTER_A_FAULT
                }
            };
            tokio::select! {
                _ = changes.changed() => {}
                _ = tasks.changed() => {}
                () = self.reconsider.notified() => {}
                () = tokio::time::sleep(sleep.min(LONGEST_SLEEP)) => {}
            }
        }
    }

    /// Returns when the database has been read and the queue has had a turn.
    pub async fn is_responsive(&self) -> bool {
        let mut turns = self.turns.subscribe();
        self.reconsider.notify_one();
        turns.changed().await.is_ok()
    }

    /// Returns when the next wait ends.
    async fn reconcile(
        self: &Arc<Self>,
        jobs: &mut JoinSet<()>,
        turns: &mut Turns,
    ) -> store::Result<Option<Timestamp>> {
        // Taken first: a job whose task ends during the query may look as if it still had work to do.
        let busy = self.tasks.borrow().clone();
        let moving = self.store.jobs_in(&State::MOVING).await?;
        for (_, task) in busy
            .iter()
            .filter(|(id, _)| !moving.iter().any(|job| job.id == **id))
        {
            task.obsolete.cancel();
        }
        let mut waits: Vec<_> = self
            .settings()
            .repos
            .iter()
            .filter_map(|repo| Some(repo.outage()?.until))
            .collect();
        // One whose inspection waits keeps its slot.
        let mut reserved = 0;
        for job in moving.iter().filter(|job| !busy.contains_key(&job.id)) {
            let is_delayed = job.progress.state == State::Inspecting && job.progress.wait.is_some();
            let is_blocked = is_delayed
                && self
                    .repo(&job.origin.repo)
                    .is_some_and(|repo| repo.health().sandbox_fails);
            match (job.waits_until(Timestamp::now()), job.progress.state) {
                (_, State::Publishing) if waits_its_turn(job, &moving, &busy) => {}
                _ if is_blocked => reserved += 1,
                (Some(until), _) => {
                    reserved += usize::from(is_delayed);
                    waits.push(until);
                }
                // Its worker never started, and nothing of a half-made workspace is worth keeping.
                (_, State::Preparing) => self.record(job, Event::Interrupted).await?,
                _ => self.spawn(jobs, job.clone()),
            }
        }

        let (pauses, today) = (self.store.pauses().await?, self.store.spend_today().await?);
        while self.slots_held(None) + reserved < self.settings().config.workers as usize {
            let (mut ready, next) = self.store.ready().await?;
            waits.extend(next);
            ready.retain(|job| {
                self.hold(&job.origin, &pauses, &today).is_none()
                    && !self.tasks.borrow().contains_key(&job.id)
            });
            let Some(job) = turns.next(&ready, |repo| self.slots_held(Some(repo))) else {
                break;
            };
            let Some(repo) = self.repo(&job.origin.repo) else {
                break;
            };
            let confined = |chore: &StepCommand| StepCommand {
                confinement: policy::confinement_for(&job.origin, &chore.confinement),
                ..chore.clone()
            };
            let spec = StepSpec {
                kind: job.origin.kind,
                tier: repo.config.tier,
                harness: repo.config.worker.harness,
                command: repo.config.worker.command.clone(),
                model: repo
                    .config
                    .model
                    .as_ref()
                    .map(|model| model.names[0].clone()),
                timeout: repo.config.worker.timeout,
                confinement: policy::confinement_for(&job.origin, &repo.config.confinement),
                setup: repo.config.setup.as_ref().map(confined),
                verify: repo
                    .config
                    .verify
                    .as_ref()
                    .filter(|_| job.origin.kind.changes_code())
                    .map(confined),
                caches: repo.config.setup.is_some(),
                submodules: !repo.config.workflow.submodules.is_empty(),
            };
            match self.store.schedule(job.id, spec).await {
                Err(store::Error::Refused(_)) => {}
                scheduled => self.spawn(jobs, scheduled?),
            }
        }
        Ok(waits.into_iter().min())
    }

    /// Why a queued job may not start now.
    pub fn hold(&self, origin: &Origin, pauses: &Pauses, today: &[DaySpend]) -> Option<String> {
        let name = &origin.repo;
        let Some(repo) = self.repo(name) else {
            return Some(format!("{name} is no longer in the config"));
        };
        let health = repo.health();
        if self.is_stopped() {
            Some("all is stopped, until `cordon resume`".into())
        } else if pauses.whole_queue() {
            Some("the queue is paused".into())
        } else if pauses.names(name) {
            Some(format!("{name} is paused"))
        } else if health.polled_at.is_none() {
            Some("the repository is being checked".into())
        } else {
            health
                .blocker
                .clone()
                .or_else(|| self.lack_of_space())
                .or_else(|| {
                    repo.outage().map(|Wait { until, cause }| {
                        format!("{cause}. Runs wait until {until:.0}, or `cordon resume`")
                    })
                })
                .or_else(|| repo.config.model.as_ref()?.budget.hold(origin, today))
        }
    }

    fn slots_held(&self, repo: Option<&str>) -> usize {
        let counts = |task: &&Task| task.run.is_some() && repo.is_none_or(|repo| task.repo == repo);
        self.tasks.borrow().values().filter(counts).count()
    }

    fn spawn(self: &Arc<Self>, jobs: &mut JoinSet<()>, job: Job) {
        let run = job.progress.state.is_in_a_run().then(|| job.run());
        let obsolete = CancellationToken::new();
        let task = Task {
            repo: job.origin.repo.clone(),
            number: job.origin.number(),
            run,
            obsolete: obsolete.clone(),
            began_its_run: job.progress.state == State::Preparing,
        };
        self.tasks
            .send_modify(|tasks| drop(tasks.insert(job.id, task)));
        let runner = self.clone();
        jobs.spawn(async move {
            let outcome = AssertUnwindSafe(runner.advance(job.clone(), &obsolete))
                .catch_unwind()
                .await;
            let outcome = outcome
                .unwrap_or_else(|_| Err(anyhow!("Cordon has a bug here: see the daemon's log")));
            if let Err(error) = runner.conclude(&job, outcome).await {
                tracing::error!(job = job.id, "cannot record what happened: {error}");
                tokio::time::sleep(AFTER_A_FAULT).await;
            }
            runner
                .tasks
                .send_modify(|tasks| drop(tasks.remove(&job.id)));
            runner.sweep.notify_one();
        });
    }
}

/// The reviews of one pull request are published one at a time, oldest first, so that none overwrites a newer one.
fn waits_its_turn(job: &Job, moving: &[Job], busy: &HashMap<JobId, Task>) -> bool {
    let same = |repo: &str, number| {
        job.origin.pull.is_some() && (repo, number) == (&job.origin.repo, job.origin.number())
    };
    let older = |other: &Job| {
        other.id < job.id
            && other.progress.state == State::Publishing
            && same(&other.origin.repo, other.origin.number())
    };
    moving.iter().any(older)
        || busy
            .values()
            .any(|task| task.run.is_none() && same(&task.repo, task.number))
}
