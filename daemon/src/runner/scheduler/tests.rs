use tokio::{task::JoinSet, time::timeout};

use crate::runner::shared::agent_spec::agent_spec;
use crate::{
    domain::{
        ids::JobId,
        job::{Event, State, turns::Turns},
    },
    runner::rig::{DEADLINE, Rig, hangs},
    store::Actor,
};

/// A rig whose scheduler makes a round only when the test asks for one.
struct Stepped {
    rig: Rig,
    tasks: JoinSet<()>,
    turns: Turns,
}

impl Stepped {
    async fn new() -> Self {
        Self {
            rig: Rig::new("", hangs).await,
            tasks: JoinSet::new(),
            turns: Turns::default(),
        }
    }

    /// Makes a round, and returns the jobs that then have a task.
    async fn round(&mut self) -> Vec<JobId> {
        let runner = &self.rig.runner;
        runner
            .scheduler
            .round(&mut self.tasks, &mut self.turns)
            .await
            .unwrap();

        let mut jobs: Vec<_> = runner.shared.tasks.snapshot().into_keys().collect();
        jobs.sort();
        jobs
    }

    async fn wait_reason(&self, job: JobId) -> String {
        let origin = self.rig.job(job).await.origin;
        let reason = self.rig.runner.scheduler.wait_reason(&origin).await;
        reason.unwrap().unwrap_or_default()
    }
}

#[tokio::test]
async fn the_slots_are_shared_between_repositories_and_never_exceeded() {
    let mut test = Stepped::new().await;
    for repo in ["app", "app", "app", "lib"] {
        test.rig.submit(repo).await;
    }

    assert_eq!(test.round().await, [1, 4]);
    assert_eq!(test.round().await, [1, 4]);
}

#[tokio::test]
async fn a_run_that_waits_for_its_provider_lends_its_slot_and_a_slot_is_lent_only_once() {
    let mut test = Stepped::new().await;
    for _ in 0..5 {
        test.rig.submit("app").await;
    }
    assert_eq!(test.round().await, [1, 2]);

    let shared = test.rig.runner.shared.clone();
    shared.tasks.set_awaited_provider(1, Some("slow.example"));
    assert_eq!(test.round().await, [1, 2, 3]);

    for job in [2, 3] {
        shared.tasks.set_awaited_provider(job, Some("slow.example"));
    }
    assert_eq!(test.round().await, [1, 2, 3, 4]);
}

#[tokio::test]
async fn a_job_that_has_ended_loses_its_task_and_frees_its_slot() {
    let mut test = Stepped::new().await;
    for _ in 0..3 {
        test.rig.submit("app").await;
    }
    test.round().await;
    test.rig.until(1, State::Running).await;

    // Only the database is changed, so the scheduler must be what ends the worker.
    let store = test.rig.runner.shared.store.clone();
    store.apply(Actor::Daemon, 1, Event::Killed).await.unwrap();
    test.round().await;
    timeout(DEADLINE, test.tasks.join_next()).await.unwrap();

    assert!(test.rig.executor.calls().contains(&"kill 1-1-agent".into()));
    assert_eq!(test.round().await, [2, 3]);
}

#[tokio::test]
async fn a_pause_holds_up_only_its_own_repository() {
    let mut test = Stepped::new().await;
    let paused = test.rig.submit("app").await;
    let other = test.rig.submit("lib").await;
    let runner = test.rig.runner.clone();
    runner
        .decisions
        .pause(Actor::Daemon, Some("app"))
        .await
        .unwrap();

    assert_eq!(test.round().await, [other]);
    assert_eq!(test.wait_reason(paused).await, "app is paused");

    runner
        .decisions
        .resume(Actor::Daemon, Some("app"))
        .await
        .unwrap();
    assert_eq!(test.round().await, [paused, other]);
}

#[tokio::test]
async fn no_run_starts_while_the_backend_is_down() {
    let mut test = Stepped::new().await;
    let job = test.rig.submit("app").await;
    test.rig.executor.set_down(true);
    test.rig.runner.intake.poll_all().await;

    assert!(test.round().await.is_empty());
    assert_eq!(test.wait_reason(job).await, "the engine is down");

    test.rig.executor.set_down(false);
    test.rig.runner.intake.poll_all().await;
    assert_eq!(test.round().await, [job]);
}

#[tokio::test]
async fn a_run_that_an_earlier_daemon_was_preparing_starts_again_at_no_cost() {
    let mut test = Stepped::new().await;
    let id = test.rig.submit("app").await;
    let shared = test.rig.runner.shared.clone();
    let repo = shared.config.repo("app").unwrap();
    let spec = agent_spec(&repo.config, &test.rig.job(id).await.origin);
    shared.store.schedule(id, spec).await.unwrap();

    test.round().await;
    let progress = test.rig.until(id, State::Running).await.progress;
    assert_eq!(progress.run, 2);
    assert_eq!(
        progress.counts.attempts_spent + progress.counts.runs_lost,
        0
    );
}
