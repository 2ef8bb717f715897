//! Gives each job that should be moving a task, and each free slot a job.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::{sync::watch, task::JoinSet, time::sleep};
use tracing::{Instrument, error_span};

use super::wait_reason::{QueueLimits, is_silent};
use crate::{
    domain::{
        ids::JobId,
        job::{Event, Job, Origin, State, turns::Turns},
    },
    runner::{
        pipeline,
        shared::{Shared, Task, agent_spec::agent_spec},
    },
    store,
};

/// The longest time between two rounds. It also bounds the harm of a clock that jumps.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// Keeps a failing database from being tried in a tight loop.
const PAUSE_AFTER_A_FAULT: Duration = Duration::from_secs(1);
const BLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Compares the database with the running tasks in rounds, and starts or cancels tasks to match.
pub struct Scheduler {
    shared: Arc<Shared>,
    /// This changes at the start of each round.
    rounds: watch::Sender<()>,
}

/// One comparison of the database with the tasks.
struct Round<'a> {
    shared: &'a Arc<Shared>,
    job_tasks: &'a mut JoinSet<()>,
    /// When each wait that was seen ends.
    wait_ends: Vec<Timestamp>,
    /// A job whose inspection waits has no task, but it keeps its slot.
    reserved_slots: usize,
}

impl Scheduler {
    /// Makes a scheduler that has started no task yet.
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            rounds: watch::Sender::default(),
        }
    }

    /// Makes a round whenever anything has changed, for ever. The tasks go into `job_tasks`.
    pub async fn keep_scheduling(&self, job_tasks: &mut JoinSet<()>) {
        let mut store_changes = self.shared.store.changes();
        let mut task_changes = self.shared.tasks.changes();
        let mut turns = Turns::default();

        loop {
            while job_tasks.try_join_next().is_some() {}
            let pause = match self.round(job_tasks, &mut turns).await {
                Ok(Some(next)) => next
                    .duration_since(Timestamp::now())
                    .try_into()
                    .unwrap_or_default(),
                Ok(None) => LONGEST_SLEEP,
                Err(error) => {
                    tracing::error!("cannot work the queue: {error}");
                    PAUSE_AFTER_A_FAULT
                }
            };

            tokio::select! {
                _ = store_changes.changed() => {}
                _ = task_changes.changed() => {}
                () = self.shared.wake_scheduler.notified() => {}
                () = sleep(pause.min(LONGEST_SLEEP)) => {}
            }
        }
    }

    /// Returns when another round has begun. If the scheduler or the database hangs, so does this.
    pub async fn is_responsive(&self) -> bool {
        let mut rounds = self.rounds.subscribe();
        self.shared.wake_scheduler.notify_one();
        rounds.changed().await.is_ok()
    }

    /// Returns a message if a queued job with this origin may not start, even in a free slot.
    pub async fn wait_reason(&self, origin: &Origin) -> store::Result<Option<String>> {
        let limits = QueueLimits::read(&self.shared).await?;
        Ok(limits.wait_reason(&self.shared, origin))
    }

    /// Makes one round, and returns the time at which the next wait ends.
    pub(super) async fn round(
        &self,
        job_tasks: &mut JoinSet<()>,
        turns: &mut Turns,
    ) -> store::Result<Option<Timestamp>> {
        self.rounds.send_replace(());

        let settings = self.shared.config.settings();
        let outages = settings.repos.iter().filter_map(|repo| repo.outage());
        let mut round = Round {
            shared: &self.shared,
            job_tasks,
            wait_ends: outages.map(|outage| outage.until).collect(),
            reserved_slots: 0,
        };

        // A provider or a forge tells nobody when it answers again.
        let mut standings = settings.providers.standings();
        if standings.any(|it| it.block().is_some() || it.silence().is_some())
            || settings.repos.iter().any(|it| it.silence().is_some())
        {
            round
                .wait_ends
                .push(Timestamp::now() + BLOCK_CHECK_INTERVAL);
        }

        round.match_tasks_to_moving_jobs().await?;
        round.fill_free_slots(turns).await?;
        Ok(round.wait_ends.into_iter().min())
    }
}

impl Round<'_> {
    async fn match_tasks_to_moving_jobs(&mut self) -> store::Result<()> {
        // The tasks are read first. A job whose task ends during the query could otherwise look as
        // if it still had work to do.
        let tasks = self.shared.tasks.snapshot();
        let moving = self.shared.store.jobs_in(&State::MOVING).await?;

        for (id, task) in &tasks {
            if !moving.iter().any(|job| job.id == *id) {
                task.cancel.cancel();
            }
        }
        for job in &moving {
            if !tasks.contains_key(&job.id) && !waits_its_turn_to_publish(job, &moving, &tasks) {
                self.resume(job).await?;
            }
        }
        Ok(())
    }

    /// Gives a moving job a task, unless the job must wait.
    async fn resume(&mut self, job: &Job) -> store::Result<()> {
        let progress = &job.progress;
        let is_delayed = progress.state == State::Inspecting && progress.wait.is_some();
        let repo = self.shared.config.repo(&job.origin.repo);
        let sandbox_fails = repo.is_some_and(|repo| repo.health().sandbox_fails);

        if is_delayed && sandbox_fails {
            self.reserved_slots += 1;
        } else if let Some(until) = job.waits_until(Timestamp::now()) {
            self.reserved_slots += usize::from(is_delayed);
            self.wait_ends.push(until);
        } else if progress.state == State::Preparing {
            // The agent never started, and a half-made workspace is not worth keeping.
            self.shared
                .store
                .apply_unless_refused(job.id, Event::Interrupted)
                .await?;
        } else if progress.gate.recheck.is_none() || self.has_a_free_slot() {
            // A moved change comes from the gate, so it has no slot yet for its checks.
            self.spawn(job.clone());
        }
        Ok(())
    }

    async fn fill_free_slots(&mut self, turns: &mut Turns) -> store::Result<()> {
        let shared = self.shared;
        let limits = QueueLimits::read(shared).await?;

        while self.has_a_free_slot() || self.has_a_lent_slot() {
            let (mut ready, next_wait_end) = shared.store.ready().await?;
            self.wait_ends.extend(next_wait_end);
            // The task of a job's last run may still be ending.
            ready.retain(|job| !shared.tasks.has(job.id));
            ready.retain(|job| limits.wait_reason(shared, &job.origin).is_none());
            if !self.has_a_free_slot() {
                ready.retain(|job| !self.needs_an_awaited_provider(job));
            }
            let answers = |job: &Job| !is_silent(shared, &job.origin.repo);
            if ready.iter().any(answers) {
                ready.retain(answers);
            }

            let Some(job) = turns.next(&ready, |repo| shared.tasks.slots_held_by(repo)) else {
                break;
            };
            let Some(repo) = shared.config.repo(&job.origin.repo) else {
                break;
            };
            match shared
                .store
                .schedule(job.id, agent_spec(&repo.config, &job.origin))
                .await
            {
                // Somebody has ended the job since it was read.
                Err(store::Error::Refused(_)) => {}
                scheduled => self.spawn(scheduled?),
            }
        }
        Ok(())
    }

    fn has_a_free_slot(&self) -> bool {
        self.slots_taken() < self.slots()
    }

    /// A run that waits for its provider lends its slot, since ending the run would waste its work.
    ///
    /// A slot is lent only once, so there are never more runs than twice the slots.
    fn has_a_lent_slot(&self) -> bool {
        let lent = self.shared.tasks.awaited_providers().len();
        self.slots_taken() < self.slots() + lent.min(self.slots())
    }

    fn needs_an_awaited_provider(&self, job: &Job) -> bool {
        let awaited = self.shared.tasks.awaited_providers();
        let repo = self.shared.config.repo(&job.origin.repo);
        let model = repo.as_ref().and_then(|it| it.model_for(job.origin.kind));
        model.is_some_and(|model| awaited.iter().any(|host| host == model.provider_host()))
    }

    fn slots(&self) -> usize {
        self.shared.config.settings().config.workers as usize
    }

    fn slots_taken(&self) -> usize {
        self.shared.tasks.slots_held() + self.reserved_slots
    }

    fn spawn(&mut self, job: Job) {
        let shared = self.shared.clone();
        let id = job.id;
        let cancel = shared.tasks.add(&job);
        // At this level the span is in every line that is logged, whatever the filter is.
        let span = error_span!("job", id, repo = job.origin.repo);

        let task = async move {
            if let Err(error) = pipeline::work_on(&shared, job, &cancel).await {
                tracing::error!("cannot record what happened: {error}");
                sleep(PAUSE_AFTER_A_FAULT).await;
            }
            shared.tasks.remove(id);
            shared.wake_sweeper.notify_one();
        };
        self.job_tasks.spawn(task.instrument(span));
    }
}

/// The results for one pull request are published one at a time, and oldest first. So an old result
/// never overwrites a newer one.
fn waits_its_turn_to_publish(job: &Job, moving: &[Job], tasks: &HashMap<JobId, Task>) -> bool {
    if job.progress.state != State::Publishing || job.origin.pull.is_none() {
        return false;
    }
    let is_the_same_pull =
        |repo: &str, number| repo == job.origin.repo && number == job.origin.number();

    let an_older_one_is_due = moving.iter().any(|other| {
        other.id < job.id
            && other.progress.state == State::Publishing
            && is_the_same_pull(&other.origin.repo, other.origin.number())
    });
    let another_is_being_published = tasks
        .values()
        .any(|task| task.run.is_none() && is_the_same_pull(&task.repo, task.number));
    an_older_one_is_due || another_is_being_published
}
