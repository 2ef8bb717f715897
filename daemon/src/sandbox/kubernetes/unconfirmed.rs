//! Remembers each pod whose worker was released, until something has proved that worker dead.
//!
//! A pod can vanish from the API server while it still runs, on a node that is cut off. So the
//! record is on disk, and outlasts both the pod and the daemon.

use std::{collections::HashMap, fs, path::PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{domain::ids::StepId, os::files::names_in};

/// The workers that may be running, by the names of their pods. Each has a file of that name.
pub struct Unconfirmed {
    directory: PathBuf,
    workers: watch::Sender<HashMap<String, Worker>>,
}

/// One worker that may be running.
#[derive(Clone, Serialize, Deserialize)]
pub struct Worker {
    /// The id of its step, as text.
    pub step: String,
    pub node: String,
    /// By then its own helper has stopped it.
    pub ends_by: Timestamp,
}

impl Unconfirmed {
    /// Reads the records that an earlier daemon has left in `directory`.
    pub fn load(directory: PathBuf) -> Self {
        let read = |pod: String| {
            let record = fs::read(directory.join(&pod)).ok()?;
            Some((pod, serde_json::from_slice(&record).ok()?))
        };
        let pods = names_in(&directory).unwrap_or_default();
        Self {
            workers: watch::Sender::new(pods.into_iter().filter_map(read).collect()),
            directory,
        }
    }

    /// Records a worker that is about to be released.
    pub fn add(&self, pod: &str, worker: Worker) -> Result<()> {
        fs::create_dir_all(&self.directory)?;
        fs::write(self.directory.join(pod), serde_json::to_vec(&worker)?)?;
        self.workers.send_modify(|workers| {
            workers.insert(pod.into(), worker);
        });
        Ok(())
    }

    /// Records that the worker of this pod is dead.
    pub fn confirm(&self, pod: &str) {
        if self
            .workers
            .send_if_modified(|all| all.remove(pod).is_some())
        {
            // A file that stays only makes a later daemon more careful than it need be.
            fs::remove_file(self.directory.join(pod)).ok();
        }
    }

    /// Returns once the worker of this pod is known to be dead, or was never released.
    pub async fn until_confirmed(&self, pod: &str) {
        self.forget_those_past_their_deadline();
        let mut workers = self.workers.subscribe();
        workers.wait_for(|all| !all.contains_key(pod)).await.ok();
    }

    /// Returns the step's workers that may be running, each with the name of its pod.
    pub fn of_step(&self, step: StepId) -> Vec<(String, Worker)> {
        let step = step.to_string();
        let workers = self.workers.borrow();
        let of_the_step = workers.iter().filter(|(_, worker)| worker.step == step);
        of_the_step
            .map(|(pod, worker)| (pod.clone(), worker.clone()))
            .collect()
    }

    /// Returns the steps that have such a worker.
    pub fn steps(&self) -> Vec<StepId> {
        self.forget_those_past_their_deadline();
        let workers = self.workers.borrow();
        workers.values().flat_map(|it| it.step.parse()).collect()
    }

    fn forget_those_past_their_deadline(&self) {
        let now = Timestamp::now();
        let workers = self.workers.borrow();
        let past = workers.iter().filter(|(_, worker)| worker.ends_by < now);
        let past: Vec<_> = past.map(|(pod, _)| pod.clone()).collect();
        drop(workers);
        past.iter().for_each(|pod| self.confirm(pod));
    }
}
