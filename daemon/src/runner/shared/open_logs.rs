//! Tells readers which logs are still growing.

use std::collections::HashSet;

use tokio::sync::watch;

use crate::domain::ids::StepId;

/// The steps whose logs are being written.
#[derive(Default)]
pub struct OpenLogs(watch::Sender<HashSet<StepId>>);

/// Keeps one step among the open logs, until this is dropped.
pub struct OpenLog {
    /// The log of a service has none. It is open for no longer than its step's own.
    step: Option<StepId>,
    all: watch::Sender<HashSet<StepId>>,
}

impl OpenLogs {
    /// Adds a step to the open logs.
    pub fn open(&self, step: StepId) -> OpenLog {
        self.0.send_modify(|steps| {
            steps.insert(step);
        });
        OpenLog {
            step: Some(step),
            all: self.0.clone(),
        }
    }

    /// Returns the means to wake the readers of a service's log.
    pub fn beside_a_step(&self) -> OpenLog {
        OpenLog {
            step: None,
            all: self.0.clone(),
        }
    }

    /// Returns the number of open logs, which is the number of steps that are being supervised.
    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    /// Returns a channel that wakes whenever a log is opened, grows or is closed.
    pub fn subscribe(&self) -> watch::Receiver<HashSet<StepId>> {
        self.0.subscribe()
    }
}

impl OpenLog {
    /// Tells readers that the log has grown.
    pub fn wake_readers(&self) {
        self.all.send_modify(|_| {});
    }
}

impl Drop for OpenLog {
    fn drop(&mut self) {
        self.all.send_modify(|steps| {
            steps.retain(|step| Some(*step) != self.step);
        });
    }
}
