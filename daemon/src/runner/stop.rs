//! `stop-all`: no worker, gateway, publisher or minted token is left, and none starts until `resume`.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::join_all;
use jiff::Timestamp;
use serde_json::json;
use tokio::time::timeout;

use super::{Runner, Task};
use crate::{
    domain::{
        ids::JobId,
        job::token::{
            TokenEvent, {self},
        },
    },
    forge::{
        Ledger, {self},
    },
    state::{stop_file::StopFile, stop_report::StopReport},
    store::{Actor, Store},
};

/// How soon the daemon notices a hold file that somebody else made.
const TICK: Duration = Duration::from_millis(500);
const WIND_DOWN: Duration = Duration::from_secs(10);

impl Runner {
    pub fn is_stopped(&self) -> bool {
        *self.stopping.borrow() || self.layout.stop_file().is_set()
    }

    /// Each step is tried, whatever became of the one before it.
    pub async fn stop_all(&self, actor: Actor) -> StopReport {
        let _turn = self.stop_turn.lock().await;
        let mut failures = Vec::from_iter(
            self.layout
                .stop_file()
                .set()
                .err()
                .map(|error| format!("the hold will not outlive a restart: {error}")),
        );
        // Before any worker dies, so that its end is not taken for a failure.
        let killed = self
            .store
            .stop_all(actor)
            .await
            .inspect_err(|error| failures.push(error.to_string()));
        self.stopping.send_replace(true);
        let workers = async {
            let (mut tasks, watched) = (self.tasks.subscribe(), self.open_logs.borrow().len());
            let runs = |tasks: &HashMap<JobId, Task>| {
                tasks.values().filter(|task| task.run.is_some()).count()
            };
            // A sandbox that is being started is not cut short, so it may appear after the first look.
            let starting = runs(&tasks.borrow()) != watched;
            let mut outcome = self.executors.kill_all().await;
            let closed = timeout(WIND_DOWN, tasks.wait_for(|tasks| runs(tasks) == 0))
                .await
                .is_ok();
            if starting {
                outcome.failures = self.executors.kill_all().await.failures;
            }
            (outcome, closed)
        };
        let repos = self.repos_in_use();
        let revocations = join_all(repos.iter().map(|repo| repo.forge.revoke(None)));
        let (
            (
                crate::sandbox::KillReport {
                    killed: workers,
                    failures: faults,
                },
                closed,
            ),
            revocations,
        ) = tokio::join!(workers, revocations);
        failures.extend(faults);
        failures.extend((!closed).then(|| "a run has not wound up".into()));
        failures.extend(
            revocations
                .into_iter()
                .filter_map(|outcome| Some(format!("cannot revoke a token: {}", outcome.err()?))),
        );
        let tokens = self
            .store
            .token_events()
            .await
            .inspect_err(|error| failures.push(error.to_string()))
            .unwrap_or_default();
        let credentials = StopReport::credentials(
            self.settings().repos.iter().map(|repo| &repo.config),
            token::live(&tokens, Timestamp::now()),
        );
        self.sweep.notify_one();
        StopReport {
            jobs: killed.unwrap_or_default(),
            workers,
            credentials,
            failures,
        }
    }

    pub(super) async fn lift_stop(&self, actor: Actor) -> anyhow::Result<()> {
        self.obey_hold().await;
        let _turn = self.stop_turn.lock().await;
        if self.is_stopped() {
            self.store
                .note(actor, json!({ "event": "stop_lifted" }))
                .await?;
            self.layout.stop_file().lift()?;
            self.stopping.send_replace(false);
        }
        Ok(())
    }

    /// Finishes a stop that began while the daemon was dead or hung.
    pub(super) async fn obey_hold(&self) {
        let is_new = || !*self.stopping.borrow() && self.layout.stop_file().is_set();
        if is_new() {
            drop(self.stop_turn.lock().await);
        }
        if is_new() {
            self.stop_all(Actor::Daemon)
                .await
                .failures
                .iter()
                .for_each(|failure| tracing::error!("stop-all: {failure}"));
        }
    }

    pub(super) async fn keep_obeying_hold(self: Arc<Self>) {
        loop {
            self.obey_hold().await;
            tokio::time::sleep(TICK).await;
        }
    }

    pub(super) async fn stopped(&self) {
        // The sender lives as long as the runner.
        self.stopping
            .subscribe()
            .wait_for(|stopping| *stopping)
            .await
            .ok();
    }
}

pub(super) struct Books {
    pub store: Store,
    pub hold: StopFile,
}

#[async_trait]
impl Ledger for Books {
    async fn note(&self, job: Option<JobId>, event: TokenEvent) -> forge::Result<()> {
        self.store
            .note_token(job, event)
            .await
            .map_err(|error| forge::Error::unavailable(error.to_string()))
    }

    fn may_mint(&self) -> bool {
        !self.hold.is_set()
    }
}
