//! Spaces an account's writes out, and keeps them within the forge's budgets.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use crate::forge::error::{Error, Result};

/// How many writes a forge allows in any period of one length.
pub struct WriteBudget {
    pub writes: usize,
    pub period: Duration,
}

/// The times of an account's latest writes.
pub struct Pace {
    forge_name: &'static str,
    budgets: &'static [WriteBudget],
    /// Newest first.
    writes: VecDeque<Instant>,
}

impl Pace {
    /// Returns the pace of an account that has not written yet. Put the longest budget first.
    pub fn new(forge_name: &'static str, budgets: &'static [WriteBudget]) -> Self {
        Self {
            forge_name,
            budgets,
            writes: VecDeque::new(),
        }
    }

    /// Returns how long to sleep so that the next write comes `interval` after the last.
    ///
    /// A spent budget is an error and not a sleep, so that the operator sees the wait.
    pub fn delay(&self, interval: Duration) -> Result<Duration> {
        for &WriteBudget { writes, period } in self.budgets {
            let wait = self.wait_for_room(writes, period);
            if !wait.is_zero() {
                let seconds = period.as_secs();
                return Err(Error::Unavailable {
                    cause: format!(
                        "{} allows {writes} writes in {seconds} seconds",
                        self.forge_name
                    ),
                    until: Some(Timestamp::now() + wait),
                });
            }
        }

        Ok(self.wait_for_room(1, interval))
    }

    /// Counts a write that was just sent, whether or not it succeeded.
    pub fn note_write(&mut self) {
        let largest_budget = self.budgets.iter().map(|budget| budget.writes).max();

        self.writes.push_front(Instant::now());
        self.writes.truncate(largest_budget.unwrap_or(1));
    }

    /// Returns how long it is until the last `period` holds fewer than `writes` writes.
    fn wait_for_room(&self, writes: usize, period: Duration) -> Duration {
        match self.writes.get(writes - 1) {
            Some(oldest) => period.saturating_sub(oldest.elapsed()),
            None => Duration::ZERO,
        }
    }
}
