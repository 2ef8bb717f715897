//! Which jobs the daemon is working on right now.

use std::collections::HashMap;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::domain::{
    ids::{JobId, RunId},
    job::Job,
};

/// The tasks that work on jobs. Only the scheduler adds and removes them.
#[derive(Default)]
pub struct Tasks(watch::Sender<HashMap<JobId, Task>>);

/// A task that takes one job through a run, or through publishing.
#[derive(Clone)]
pub struct Task {
    pub repo: String,
    /// The number of the job's issue or pull request.
    pub number: Option<u64>,
    /// The run, if the task holds a slot. A task that publishes holds none.
    pub run: Option<RunId>,
    /// The host of the model's provider, while the run has long waited for a reply from there.
    pub awaited_provider: Option<String>,
    /// This is cancelled when the job has left the states that the task works in.
    pub cancel: CancellationToken,
}

impl Tasks {
    /// Registers a task for `job`, and returns the token that cancels the task.
    pub fn add(&self, job: &Job) -> CancellationToken {
        let cancel = CancellationToken::new();
        let task = Task {
            repo: job.origin.repo.clone(),
            number: job.origin.number(),
            run: job.progress.state.is_in_a_run().then(|| job.run()),
            awaited_provider: None,
            cancel: cancel.clone(),
        };
        self.0.send_modify(|tasks| {
            tasks.insert(job.id, task);
        });
        cancel
    }

    /// Records that the task of `job` has ended, which frees its slot.
    pub fn remove(&self, job: JobId) {
        self.0.send_modify(|tasks| {
            tasks.remove(&job);
        });
    }

    /// Records which provider the run of `job` waits for, if it waits for one.
    pub fn set_awaited_provider(&self, job: JobId, host: Option<&str>) {
        self.0.send_if_modified(|tasks| {
            let Some(task) = tasks.get_mut(&job) else {
                return false;
            };
            let has_changed = task.awaited_provider.as_deref() != host;
            task.awaited_provider = host.map(Into::into);
            has_changed
        });
    }

    /// Returns the host of the awaited provider, for each run that waits for one.
    pub fn awaited_providers(&self) -> Vec<String> {
        let tasks = self.0.borrow();
        let awaited = tasks.values().map(|task| task.awaited_provider.clone());
        awaited.flatten().collect()
    }

    /// Returns the tasks as they are now, by job.
    pub fn snapshot(&self) -> HashMap<JobId, Task> {
        self.0.borrow().clone()
    }

    /// Returns a channel that wakes whenever a task starts or ends.
    pub fn changes(&self) -> watch::Receiver<HashMap<JobId, Task>> {
        self.0.subscribe()
    }

    /// Returns true if a task works on `job`. That can be so for a while after the job has ended.
    pub fn has(&self, job: JobId) -> bool {
        self.0.borrow().contains_key(&job)
    }

    /// Returns true if a task works on this very run.
    pub fn has_run(&self, run: RunId) -> bool {
        let tasks = self.0.borrow();
        tasks
            .get(&run.job)
            .is_some_and(|task| task.run == Some(run))
    }

    /// Returns the number of slots that tasks hold.
    pub fn slots_held(&self) -> usize {
        let tasks = self.0.borrow();
        tasks.values().filter(|task| task.run.is_some()).count()
    }

    /// Returns the runs that the tasks of one repository work on.
    pub fn runs_of(&self, repo: &str) -> Vec<RunId> {
        let tasks = self.0.borrow();
        let of_the_repo = tasks.values().filter(|task| task.repo == repo);
        of_the_repo.filter_map(|task| task.run).collect()
    }

    /// Returns the number of slots that the tasks of one repository hold.
    pub fn slots_held_by(&self, repo: &str) -> usize {
        self.runs_of(repo).len()
    }

    /// Returns when no task is left for which `matters` is true.
    pub async fn until_none(&self, matters: fn(&Task) -> bool) {
        let mut tasks = self.changes();
        // This fails only without a sender, and `self` has the sender.
        tasks
            .wait_for(|tasks| !tasks.values().any(matters))
            .await
            .ok();
    }
}
