//! Ends a program and all that it started, if its deadline passes or the daemon stops.

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Child;

pub struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    /// The child must lead a group of its own.
    pub fn of(child: &Child) -> Self {
        Self(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)))
    }

    pub fn leader(&self) -> Option<Pid> {
        self.0
    }

    /// For when the child has been waited for, after which its id may be another process's.
    pub fn release(&mut self) {
        self.0 = None;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // SIGTERM lets git remove its lock files.
        if let Some(Err(error)) = self.0.map(|group| kill_process_group(group, Signal::TERM)) {
            tracing::debug!("a program had already ended: {error}");
        }
    }
}
