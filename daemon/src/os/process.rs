//! Ends a program and all that it started, if its deadline passes or the daemon stops.

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Child;

/// A guard that sends SIGTERM to a child's process group when it is dropped.
pub struct ProcessGroup {
    leader: Option<Pid>,
}

impl ProcessGroup {
    /// Guards the group of `child`, which must lead a group of its own.
    pub fn of(child: &Child) -> Self {
        let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Self { leader }
    }

    /// Returns the child's process id, or `None` once the guard has been released.
    pub fn leader(&self) -> Option<Pid> {
        self.leader
    }

    /// Keeps the guard from sending its signal.
    ///
    /// Call this once the child has been waited for, since its id may then go to another process.
    pub fn release(&mut self) {
        self.leader = None;
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let Some(leader) = self.leader else {
            return;
        };
        // SIGTERM lets git remove its lock files.
        if let Err(error) = kill_process_group(leader, Signal::TERM) {
            tracing::debug!("a program had already ended: {error}");
        }
    }
}
