//! Spaces an account's writes and polls out, and keeps them within the forge's budgets.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use jiff::Timestamp;
use tokio::{
    sync::Mutex as Queue,
    time::{Instant, sleep},
};

use crate::forge::error::{Error, Result};

/// How often something may happen in any period of one length.
#[derive(Clone, Copy)]
pub struct Budget {
    pub times: usize,
    pub period: Duration,
}

/// What a forge allows one account.
pub struct Budgets {
    /// The budget with the longest period comes first.
    pub writes: &'static [Budget],
    /// The polls of repositories with recent work.
    pub active_polls: Option<Budget>,
    /// The polls of the other repositories.
    pub idle_polls: Option<Budget>,
}

impl Budgets {
    /// The budgets of a forge that documents no limit.
    pub const NONE: Self = Self {
        writes: &[],
        active_polls: None,
        idle_polls: None,
    };
}

/// The times of an account's latest writes and polls.
pub struct Pace {
    forge_name: &'static str,
    budgets: &'static Budgets,
    /// The next write holds this while it waits. A write that is under way does not, so one that
    /// hangs keeps no other back.
    next_write: Queue<()>,
    writes: Mutex<Writes>,
    active_polls: Queue<Times>,
    idle_polls: Queue<Times>,
}

#[derive(Default)]
struct Writes {
    starts: Times,
    last_end: Option<Instant>,
}

/// The latest times at which something happened, newest first.
#[derive(Default)]
struct Times(VecDeque<Instant>);

impl Pace {
    /// Returns the pace of an account that has done nothing yet.
    pub fn new(forge_name: &'static str, budgets: &'static Budgets) -> Self {
        Self {
            forge_name,
            budgets,
            next_write: Queue::default(),
            writes: Mutex::default(),
            active_polls: Queue::default(),
            idle_polls: Queue::default(),
        }
    }

    /// Runs `write` once `interval` has passed since any write began or ended.
    ///
    /// A spent budget is an error and not a sleep, so that the operator sees the wait.
    pub async fn write<T>(&self, interval: Duration, write: impl Future<Output = T>) -> Result<T> {
        let turn = self.next_write.lock().await;
        // An earlier write may end during the sleep.
        while let Some(delay) = self.delay(interval)? {
            sleep(delay).await;
        }
        let largest_budget = self.budgets.writes.iter().map(|it| it.times).max();
        self.writes().starts.note(largest_budget.unwrap_or(1));
        drop(turn);

        let outcome = write.await;
        self.writes().last_end = Some(Instant::now());
        Ok(outcome)
    }

    /// Returns when one more poll is within its budget, and counts that poll.
    pub async fn wait_to_poll(&self, is_active: bool) {
        let (budget, polls) = if is_active {
            (self.budgets.active_polls, &self.active_polls)
        } else {
            (self.budgets.idle_polls, &self.idle_polls)
        };
        let Some(budget) = budget else {
            return;
        };

        let mut polls = polls.lock().await;
        sleep(polls.wait_for_room(budget)).await;
        polls.note(budget.times);
    }

    /// Returns how long the next write must still wait, if at all.
    fn delay(&self, interval: Duration) -> Result<Option<Duration>> {
        let writes = self.writes();
        for &budget in self.budgets.writes {
            let wait = writes.starts.wait_for_room(budget);
            if !wait.is_zero() {
                let seconds = budget.period.as_secs();
                return Err(Error::Unavailable {
                    cause: format!(
                        "{} allows {} writes in {seconds} seconds",
                        self.forge_name, budget.times
                    ),
                    until: Some(Timestamp::now() + wait),
                });
            }
        }

        let latest = writes.starts.0.front().copied().max(writes.last_end);
        let delay = latest.map(|latest| interval.saturating_sub(latest.elapsed()));
        Ok(delay.filter(|delay| !delay.is_zero()))
    }

    fn writes(&self) -> MutexGuard<'_, Writes> {
        self.writes.lock().expect("no holder panics")
    }
}

impl Times {
    /// Adds the present, and keeps only the latest so many times.
    fn note(&mut self, kept: usize) {
        self.0.push_front(Instant::now());
        self.0.truncate(kept);
    }

    /// Returns how long it is until the budget allows one more.
    fn wait_for_room(&self, budget: Budget) -> Duration {
        match self.0.get(budget.times - 1) {
            Some(oldest) => budget.period.saturating_sub(oldest.elapsed()),
            None => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_write_that_hangs_delays_the_next_only_by_the_interval() {
        let pace = Pace::new("Forge", &Budgets::NONE);
        let start = Instant::now();
        let write = |seconds| {
            pace.write(Duration::from_secs(2), async move {
                let began = start.elapsed().as_secs();
                sleep(Duration::from_secs(seconds)).await;
                began
            })
        };

        let began = tokio::try_join!(biased; write(30), write(1), write(0));
        assert_eq!(began.unwrap(), (0, 2, 5));
    }
}
