//! Removes the sandboxes, workspaces and pins that no job needs, whoever left them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use futures_util::future::join_all;

use super::Runner;
use crate::{
    domain::{
        ids::RunId,
        job::{Event, State},
    },
    os::files::{blocking, names_in, remove_tree},
    store::{
        Actor, {self},
    },
};

const SOON: Duration = Duration::from_secs(3);
const INTERVAL: Duration = Duration::from_secs(30);

impl Runner {
    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        let mut reported = Vec::new();
        loop {
            let unrevoked: Vec<_> = self
                .unrevoked
                .lock()
                .await
                .extract_if(|job| !self.tasks.borrow().contains_key(job))
                .collect();
            for job in unrevoked {
                join_all(
                    self.repos_in_use()
                        .iter()
                        .map(|repo| self.revoke(repo, job)),
                )
                .await;
            }
            let pause = if self.release_former_repos().await {
                SOON
            } else {
                INTERVAL
            };
            let faults = self.sweep_once().await;
            for fault in faults.iter().filter(|fault| !reported.contains(*fault)) {
                tracing::warn!("cannot clean up yet: {fault}");
            }
            reported = faults;
            tokio::select! {
                () = self.sweep.notified() => {}
                () = tokio::time::sleep(pause) => {}
            }
        }
    }

    /// Ends every job, and returns when all that they had is removed.
    pub async fn wind_up(&self) -> Result<()> {
        self.store.set_paused(Actor::Daemon, None, true).await?;
        for job in self.store.jobs_in(&State::OPEN).await? {
            self.record(&job, Event::Killed).await?;
            self.record(&job, Event::Discarded).await?;
        }
        self.tasks.subscribe().wait_for(HashMap::is_empty).await?;
        let faults = self.sweep_once().await;
        ensure!(faults.is_empty(), "cannot clean up: {}", faults.join("; "));
        Ok(())
    }

    /// Things are listed before their jobs are looked up, so nothing is taken from a run that starts meanwhile.
    async fn sweep_once(&self) -> Vec<String> {
        let _sweeping = self.sweeping.lock().await;
        let mut outcomes = Vec::new();
        match names_in::<RunId>(&self.layout.runs()) {
            Ok(runs) => {
                for run in runs {
                    outcomes.push(self.sweep_run(run).await);
                }
            }
            Err(error) => outcomes.push(Err(error.into())),
        }
        for executor in self.executors.all() {
            let strays = async {
                for step in executor.list().await? {
                    if self.need_for(step.step().run).await? != Need::All {
                        executor.remove(step).await?;
                    }
                }
                Ok(())
            };
            outcomes.push(strays.await);
        }
        for repo in &self.settings().repos {
            for mirror in repo.mirrors() {
                let open = async {
                    Ok(self
                        .store
                        .open_jobs_of(&repo.config.name)
                        .await?
                        .iter()
                        .map(|job| job.id)
                        .collect())
                };
                outcomes.push(mirror.unpin_all_but(open).await);
            }
        }
        outcomes
            .into_iter()
            .filter_map(|outcome| Some(format!("{:#}", outcome.err()?)))
            .collect()
    }

    /// The files go only when nothing can be running in them.
    async fn sweep_run(&self, run: RunId) -> Result<()> {
        match self.need_for(run).await? {
            Need::All => return Ok(()),
            // The private git directory is no part of the evidence, and may be a fork's clone.
            Need::Files => {
                let private = self.layout.agent_dirs(run).private_git();
                return Ok(blocking(move || remove_tree(&private)).await?);
            }
            Need::Nothing => {}
        }
        for (step, spec, _) in self.store.steps_of(run).await? {
            self.executors
                .of(&spec.confinement)
                .remove(crate::sandbox::Resource::Step(step))
                .await?;
        }
        let directory = self.layout.run(run);
        Ok(blocking(move || remove_tree(&directory)).await?)
    }

    async fn need_for(&self, run: RunId) -> Result<Need> {
        let progress = match self.store.job(run.job).await {
            Err(store::Error::NoJob(_)) => return Ok(Need::Nothing),
            job => job?.progress,
        };
        let has_task = self
            .tasks
            .borrow()
            .get(&run.job)
            .is_some_and(|task| task.run == Some(run));
        Ok(match progress.state {
            _ if has_task => Need::All,
            _ if progress.run != run.number => Need::Nothing,
            state if state.is_in_a_run() => Need::All,
            _ if progress.is_quarantined() => Need::Files,
            _ => Need::Nothing,
        })
    }
}

#[derive(PartialEq)]
enum Need {
    All,
    Files,
    Nothing,
}
