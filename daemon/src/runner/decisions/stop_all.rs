//! `stop-all`: it leaves no worker, gateway, publisher or minted token, and none starts until
//! `resume`.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use jiff::Timestamp;
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use crate::{
    domain::job::token,
    runner::shared::Shared,
    sandbox::KillReport,
    state::stop_report::StopReport,
    store::{Actor, AuditEvent},
};

/// How soon the daemon notices a stop file that somebody else made.
const TICK: Duration = Duration::from_millis(500);
/// How long a stop waits for the tasks of the runs to end.
const TASK_END_TIME: Duration = Duration::from_secs(10);

/// Carries out `stop-all`, and lifts it again.
pub struct StopAll {
    shared: Arc<Shared>,
    /// This is locked while a stop is carried out or lifted.
    turn: Mutex<()>,
}

impl StopAll {
    /// Makes the part. It does not look for a stop file until it is asked to.
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            turn: Mutex::default(),
        }
    }

    /// Stops everything. Each step is tried, whatever became of the step before it.
    pub async fn stop(&self, actor: Actor) -> StopReport {
        let _turn = self.turn.lock().await;
        let shared = &self.shared;
        let mut failures = Vec::new();

        if let Err(error) = shared.stop.file.set() {
            failures.push(format!("the stop will not outlive a restart: {error}"));
        }

        // The jobs are marked before any worker dies, so that no death is taken for a failure.
        let jobs = shared.store.stop_all(actor).await.unwrap_or_else(|error| {
            failures.push(error.to_string());
            Vec::new()
        });
        shared.stop.mark_carried_out();

        let (workers, not_revoked) = tokio::join!(self.kill_workers(), self.revoke_tokens());
        failures.extend(workers.failures);
        failures.extend(not_revoked);

        let tokens = shared.store.token_events().await.unwrap_or_else(|error| {
            failures.push(error.to_string());
            Vec::new()
        });
        let settings = shared.config.settings();
        let repos = settings.repos.iter().map(|repo| &repo.config);
        let credentials = StopReport::credentials(repos, token::live(&tokens, Timestamp::now()));

        shared.wake_sweeper.notify_one();
        StopReport {
            jobs,
            workers: workers.killed,
            credentials,
            failures,
        }
    }

    /// Lets work start again. A stop that is still pending is carried out first.
    pub async fn lift(&self, actor: Actor) -> anyhow::Result<()> {
        self.obey_the_stop_file().await;

        let _turn = self.turn.lock().await;
        if self.shared.stop.is_set() {
            self.shared
                .store
                .audit(actor, None, AuditEvent::StopLifted)
                .await?;
            self.shared.stop.lift()?;
        }
        Ok(())
    }

    /// Finishes a stop that a command began while the daemon was dead or hung.
    pub async fn obey_the_stop_file(&self) {
        if !self.shared.stop.is_pending() {
            return;
        }

        // The file may be that of a stop which this daemon is carrying out right now.
        drop(self.turn.lock().await);
        if self.shared.stop.is_pending() {
            for failure in self.stop(Actor::Daemon).await.failures {
                tracing::error!("stop-all: {failure}");
            }
        }
    }

    /// Looks for a stop file twice a second, for ever.
    pub async fn keep_obeying_the_stop_file(self: Arc<Self>) {
        loop {
            self.obey_the_stop_file().await;
            sleep(TICK).await;
        }
    }

    async fn kill_workers(&self) -> KillReport {
        let shared = &self.shared;
        // A start is never cut short, so its sandbox may appear after the first round of kills.
        let may_be_starting = shared.tasks.slots_held() != shared.open_logs.count();
        let mut report = shared.executors.kill_all().await;

        let runs_end = shared.tasks.until_none(|task| task.run.is_some());
        let runs_have_ended = timeout(TASK_END_TIME, runs_end).await.is_ok();

        if may_be_starting {
            report.failures = shared.executors.kill_all().await.failures;
        }
        if !runs_have_ended {
            report.failures.push("a run has not ended yet".into());
        }
        report
    }

    /// Returns a message for each failure.
    async fn revoke_tokens(&self) -> Vec<String> {
        let repos = self.shared.config.repos_in_use();
        let outcomes = join_all(repos.iter().map(|repo| repo.forge.revoke(None))).await;

        let errors = outcomes.into_iter().filter_map(Result::err);
        errors
            .map(|error| format!("cannot revoke a token: {error}"))
            .collect()
    }
}
