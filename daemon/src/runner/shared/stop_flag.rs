//! Tells whether `stop-all` is in force.

use std::io;

use tokio::sync::watch;

use crate::state::stop_file::StopFile;

/// Whether `stop-all` is in force. While it is, nothing runs, polls or is published.
pub struct StopFlag {
    /// A command can make this file while the daemon is dead or hung.
    pub file: StopFile,
    /// This is true from when the daemon has carried out a stop until the stop is lifted.
    carried_out: watch::Sender<bool>,
}

impl StopFlag {
    /// Makes the flag. It is set already if `file` exists.
    pub fn new(file: StopFile) -> Self {
        Self {
            file,
            carried_out: watch::Sender::new(false),
        }
    }

    /// Returns true if a stop is in force, whether or not the daemon has carried it out yet.
    pub fn is_set(&self) -> bool {
        *self.carried_out.borrow() || self.file.is_set()
    }

    /// Returns true if somebody else made the file, and the daemon has yet to act on it.
    pub fn is_pending(&self) -> bool {
        !*self.carried_out.borrow() && self.file.is_set()
    }

    /// Wakes everything that waits in [`StopFlag::stopped`].
    pub fn mark_carried_out(&self) {
        self.carried_out.send_replace(true);
    }

    /// Removes the file, and lets work start again.
    pub fn lift(&self) -> io::Result<()> {
        self.file.lift()?;
        self.carried_out.send_replace(false);
        Ok(())
    }

    /// Returns when the daemon carries out a stop.
    pub async fn stopped(&self) {
        let mut carried_out = self.carried_out.subscribe();
        // This fails only without a sender, and `self` has the sender.
        carried_out.wait_for(|is_stopped| *is_stopped).await.ok();
    }
}
