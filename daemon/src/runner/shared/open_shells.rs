//! Which runs have an operator's shell open, so that the sweep leaves their files alone.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex, MutexGuard},
};

use crate::domain::ids::RunId;

/// Shells take no slot, so they have a limit of their own.
const MAX_SHELLS: usize = 8;

/// The shells that are open now. None outlasts the daemon.
#[derive(Default)]
pub struct OpenShells {
    runs: Arc<Mutex<HashSet<RunId>>>,
    /// This is locked for the length of a sweep.
    pub sweeping: tokio::sync::Mutex<()>,
}

/// Keeps one run among those with a shell, until this is dropped.
pub struct OpenShell {
    run: RunId,
    runs: Arc<Mutex<HashSet<RunId>>>,
}

impl OpenShells {
    /// Adds a shell to `run`, or says why there is no room for it.
    pub async fn open(&self, run: RunId) -> Result<OpenShell, String> {
        // A sweep that is under way may be removing the run's directory.
        let _no_sweep = self.sweeping.lock().await;

        let mut runs = lock(&self.runs);
        if runs.len() >= MAX_SHELLS {
            return Err(format!(
                "{MAX_SHELLS} shells are open\nEnd one of them first."
            ));
        }
        if !runs.insert(run) {
            return Err(format!(
                "job {} has a shell open already\nEnd that one first.",
                run.job
            ));
        }
        Ok(OpenShell {
            run,
            runs: self.runs.clone(),
        })
    }

    /// Returns true if the run has a shell.
    pub fn has(&self, run: RunId) -> bool {
        lock(&self.runs).contains(&run)
    }
}

impl Drop for OpenShell {
    fn drop(&mut self) {
        lock(&self.runs).remove(&self.run);
    }
}

fn lock(runs: &Mutex<HashSet<RunId>>) -> MutexGuard<'_, HashSet<RunId>> {
    runs.lock().expect("no holder panics")
}
