//! Makes the runner's parts, and runs their loops.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use futures_util::future::join_all;
use tokio::{task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    decisions::{Decisions, StopAll},
    intake::Intake,
    scheduler::Scheduler,
    shared::{Shared, disk},
    upkeep::{HostMonitor, Notifier, Retention, Sweeper, audit_head, reboot, spares},
};
use crate::{config::Config, domain::ids::RunId, state::layout::Layout, store::Store};

/// How long a daemon that is stopping waits for the disk, and then for the forges.
const SHUTDOWN_TIME: Duration = Duration::from_secs(2);
/// A cluster that is full can hold hundreds of runs up, each for the same reason.
const MOST_HINDRANCES: usize = 5;

/// The parts of a daemon, wired together. Each part owns its own state.
pub struct Runner {
    pub shared: Arc<Shared>,
    pub intake: Arc<Intake>,
    pub scheduler: Scheduler,
    pub decisions: Decisions,
    pub stop_all: Arc<StopAll>,
    pub sweeper: Arc<Sweeper>,
    pub retention: Arc<Retention>,
    host_monitor: Arc<HostMonitor>,
    notifier: Arc<Notifier>,
}

impl Runner {
    /// Makes the parts. Nothing is polled or run until [`Runner::work`] is called.
    pub fn new(config: Config, layout: Layout, store: Store) -> Result<Arc<Self>> {
        let shared = Arc::new(Shared::new(config, layout, store)?);
        let intake = Arc::new(Intake::new(shared.clone()));
        let stop_all = Arc::new(StopAll::new(shared.clone()));
        let host_monitor = Arc::new(HostMonitor::new(shared.clone()));

        Ok(Arc::new(Self {
            scheduler: Scheduler::new(shared.clone()),
            decisions: Decisions::new(shared.clone(), intake.clone(), stop_all.clone()),
            sweeper: Arc::new(Sweeper::new(shared.clone())),
            retention: Arc::new(Retention::new(shared.clone(), host_monitor.clone())),
            notifier: Arc::new(Notifier::new(shared.clone())),
            shared,
            intake,
            stop_all,
            host_monitor,
        }))
    }

    /// Works until `stop` is cancelled. Sandboxes are left running, for the next daemon to adopt.
    pub async fn work(self: Arc<Self>, stop: CancellationToken) -> Result<()> {
        let shared = &self.shared;
        // The sweep and `stop-all` must reach each backend that an earlier config used.
        for confinement in shared.store.confinements_in_use().await? {
            shared.executors.of(&confinement);
        }
        for repo in &shared.config.settings().repos {
            shared
                .store
                .name_forge_in_lanes(&repo.config.name, repo.forge.id())
                .await?;
        }
        reboot::interrupt_unsynced_runs(shared).await?;
        self.stop_all.obey_the_stop_file().await;

        let mut loops = JoinSet::new();
        loops.spawn(self.stop_all.clone().keep_obeying_the_stop_file());
        loops.spawn(audit_head::keep_logging(shared.store.clone()));
        loops.spawn(self.sweeper.clone().keep_sweeping());
        loops.spawn(self.sweeper.clone().keep_revoking());
        loops.spawn(spares::keep_in_stock(shared.clone()));
        loops.spawn(
            self.notifier
                .clone()
                .keep_notifying(self.notifier.cursor().await?),
        );
        loops.spawn(self.intake.clone().keep_polling());
        loops.spawn(self.host_monitor.clone().keep_watching());
        loops.spawn(self.retention.clone().keep_clearing());

        let mut job_tasks = JoinSet::new();
        let outcome = tokio::select! {
            () = stop.cancelled() => Ok(()),
            () = self.scheduler.keep_scheduling(&mut job_tasks) => Ok(()),
            ended = loops.join_next() => Err(anyhow!("a part of the daemon stopped: {ended:?}")),
        };

        loops.shutdown().await;
        job_tasks.shutdown().await;
        self.shut_down().await?;
        outcome
    }

    /// Returns a message for each thing that is wrong with the daemon as a whole.
    pub fn troubles(&self) -> Vec<String> {
        let troubles = [
            disk::too_full_to_start(&self.shared),
            self.host_monitor.clock_trouble(),
            self.notifier.trouble(),
            self.shared.config.trouble(),
        ];
        let settings = self.shared.config.settings();
        let standings = settings.providers.standings();
        let blocks: BTreeSet<_> = standings
            .filter_map(|it| it.block().or_else(|| it.silence()))
            .collect();
        troubles.into_iter().flatten().chain(blocks).collect()
    }

    /// Returns a message for each of a repository's runs that its backend holds up.
    pub fn hindrances_in(&self, repo: &str) -> Vec<String> {
        let mut runs = self.shared.tasks.runs_of(repo);
        runs.sort_by_key(|run| run.job);
        let explain = |run: &RunId| {
            let cause = self.shared.executors.hindrance(*run)?;
            Some(format!("job {} waits: {cause}", run.job))
        };
        let hindrances = runs.iter().filter_map(explain);
        hindrances.take(MOST_HINDRANCES).collect()
    }

    async fn shut_down(&self) -> Result<()> {
        let shared = &self.shared;
        audit_head::log(&shared.store).await;

        let synced = timeout(SHUTDOWN_TIME, reboot::sync_finished_work(shared)).await;
        if !matches!(synced, Ok(Ok(()))) {
            tracing::warn!(
                "finished work is not synced, so it is done again if the host goes down now"
            );
        }

        let repos = shared.config.repos_in_use();
        let revocations = join_all(repos.iter().map(|repo| repo.forge.revoke(None)));
        let revoked = timeout(SHUTDOWN_TIME, revocations).await;
        if !revoked.is_ok_and(|all| all.iter().all(Result::is_ok)) {
            tracing::warn!("some minted tokens were not revoked. They expire within the hour");
        }

        let removed = timeout(SHUTDOWN_TIME, shared.executors.remove_shared()).await;
        if !matches!(removed, Ok(Ok(()))) {
            tracing::warn!("some of Cordon's own pods are left. They end by their deadline");
        }
        shared.executors.kill_unadoptable().await
    }
}
