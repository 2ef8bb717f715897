//! Removes the sandboxes, workspaces and pins that no job needs, whoever left them.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use tokio::time::{sleep, timeout};

use crate::{
    domain::{
        ids::RunId,
        job::{Event, State},
    },
    os::files::{blocking, names_in, remove_tree},
    runner::shared::{Repo, Shared},
    sandbox::{Executor, Resource, SharedResources},
    store::{self, Actor},
};

const INTERVAL: Duration = Duration::from_secs(30);
/// The interval while a repository of an earlier config may still hold a token.
const SHORT_INTERVAL: Duration = Duration::from_secs(3);

/// Cleans up after jobs. No other part removes a run's sandbox or workspace when the run ends.
pub struct Sweeper {
    shared: Arc<Shared>,
}

/// What a job still needs of one of its runs.
#[derive(PartialEq)]
enum Need {
    Everything,
    /// The workspace is in quarantine.
    Files,
    Nothing,
}

impl Sweeper {
    /// Makes the part. It has removed nothing yet.
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared }
    }

    /// Sweeps at an interval, and whenever it is woken, for ever.
    pub async fn keep_sweeping(self: Arc<Self>) {
        let shared = &self.shared;
        let mut reported = Vec::new();
        loop {
            let faults = self.sweep().await;
            for fault in faults.iter().filter(|fault| !reported.contains(*fault)) {
                tracing::warn!("cannot clean up yet: {fault}");
            }
            reported = faults;

            timeout(INTERVAL, shared.wake_sweeper.notified()).await.ok();
        }
    }

    /// Revokes the tokens that are left over, for ever. A forge that hangs keeps no sweep back.
    pub async fn keep_revoking(self: Arc<Self>) {
        let shared = &self.shared;
        let mut reloads = shared.config.subscribe();
        loop {
            shared
                .revoker
                .retry(&shared.config.repos_in_use(), &shared.tasks)
                .await;
            let has_former_repos = shared.config.release_former_repos().await;

            let pause = if has_former_repos {
                SHORT_INTERVAL
            } else {
                INTERVAL
            };
            let mut task_changes = shared.tasks.changes();
            tokio::select! {
                _ = task_changes.changed() => {}
                _ = reloads.changed() => {}
                () = sleep(pause) => {}
            }
        }
    }

    /// Discards every open job, and returns when all that the jobs had is removed.
    ///
    /// This is for a daemon whose state directory is about to be deleted.
    pub async fn discard_everything(&self) -> Result<()> {
        let store = &self.shared.store;
        store.set_paused(Actor::Daemon, None, true).await?;
        for job in store.jobs_in(&State::OPEN).await? {
            store.apply_unless_refused(job.id, Event::Killed).await?;
            store.apply_unless_refused(job.id, Event::Discarded).await?;
        }
        self.shared.tasks.until_none(|_| true).await;

        let faults = self.sweep().await;
        ensure!(faults.is_empty(), "cannot clean up: {}", faults.join("; "));
        Ok(())
    }

    /// Sweeps once, and returns a message for each thing that could not be removed.
    ///
    /// Things are listed before their jobs are read. So a run that starts meanwhile loses nothing.
    async fn sweep(&self) -> Vec<String> {
        let _turn = self.shared.shells.sweeping.lock().await;
        let mut outcomes = Vec::new();

        let directory = self.shared.layout.runs();
        match blocking(move || names_in::<RunId>(&directory)).await {
            Ok(runs) => {
                for run in runs {
                    outcomes.push(self.sweep_run(run).await);
                }
            }
            Err(error) => outcomes.push(Err(error.into())),
        }
        for executor in self.shared.executors.all() {
            outcomes.push(self.sweep_executor(&*executor).await);
        }
        for repo in &self.shared.config.settings().repos {
            outcomes.extend(self.sweep_pins(repo).await);
        }

        let errors = outcomes.into_iter().filter_map(Result::err);
        errors.map(|error| format!("{error:#}")).collect()
    }

    async fn sweep_run(&self, run: RunId) -> Result<()> {
        let layout = &self.shared.layout;
        match self.need_for(run).await? {
            Need::Everything => Ok(()),
            // The private git directory is no part of the evidence, and may be a fork's clone.
            Need::Files => remove_directory(layout.agent_dirs(run).private_git()).await,
            Need::Nothing => {
                // The files go only when nothing can be running in them.
                for step in self.shared.store.steps_of(run).await? {
                    let executor = self.shared.executors.of(&step.spec.confinement);
                    executor.remove(Resource::Step(step.id)).await?;
                }
                remove_directory(layout.run(run)).await
            }
        }
    }

    async fn sweep_executor(&self, executor: &dyn Executor) -> Result<()> {
        for resource in executor.list().await? {
            if self.need_for(resource.step().run).await? != Need::Everything {
                executor.remove(resource).await?;
            }
        }
        executor.remove_shared(SharedResources::Idle).await
    }

    /// Lets git collect the commits that only jobs which have ended were using.
    async fn sweep_pins(&self, repo: &Repo) -> Vec<Result<()>> {
        let mut outcomes = Vec::new();
        for mirror in repo.mirrors() {
            let open_jobs = async {
                let jobs = self.shared.store.open_jobs_of(&repo.config.name).await?;
                Ok(jobs.iter().map(|job| job.id).collect())
            };
            outcomes.push(mirror.unpin_all_but(open_jobs).await);
        }
        outcomes
    }

    async fn need_for(&self, run: RunId) -> Result<Need> {
        let progress = match self.shared.store.job(run.job).await {
            Err(store::Error::NoJob(_)) => return Ok(Need::Nothing),
            job => job?.progress,
        };
        let is_the_latest = progress.run == run.number;

        let is_in_use = self.shared.tasks.has_run(run) || self.shared.shells.has(run);
        if is_in_use || (is_the_latest && progress.state.is_in_a_run()) {
            Ok(Need::Everything)
        } else if is_the_latest && progress.is_quarantined() {
            Ok(Need::Files)
        } else {
            Ok(Need::Nothing)
        }
    }
}

async fn remove_directory(directory: PathBuf) -> Result<()> {
    Ok(blocking(move || remove_tree(&directory)).await?)
}
