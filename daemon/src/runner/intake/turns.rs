//! Decides when a poll that is due may begin. Active repositories never wait for the others.

use std::{pin::pin, time::Duration};

use jiff::Timestamp;
use tokio::{sync::Semaphore, time::timeout};

use crate::runner::shared::{Repo, Shared};

/// How many polls of one group of repositories begin at the same time.
const PLACES: usize = 12;
/// A poll that takes longer than this gives its place up, and goes on without one.
const LONGEST_TURN: Duration = Duration::from_secs(1);
/// A repository is active for this long after its newest job last changed.
const ACTIVE_FOR: Duration = Duration::from_hours(24);

/// The places for polls. They bound the daemon's connections and memory, however many
/// repositories it has.
pub struct Turns {
    active: Semaphore,
    idle: Semaphore,
    /// For the repositories whose last poll failed.
    failing: Semaphore,
}

impl Turns {
    /// Starts with every place free.
    pub fn new() -> Self {
        Self {
            active: Semaphore::new(PLACES),
            idle: Semaphore::new(PLACES),
            failing: Semaphore::new(PLACES),
        }
    }

    /// Runs `poll` when it is the turn of a repository that is active, or of one that is not.
    pub async fn take(&self, repo: &Repo, is_active: bool, poll: impl Future<Output = ()>) {
        let is_failing = repo.health().failure.is_some();
        let places = match (is_failing, is_active) {
            (true, _) => &self.failing,
            (false, true) => &self.active,
            (false, false) => &self.idle,
        };
        let place = places.acquire().await;

        let mut poll = pin!(poll);
        if timeout(LONGEST_TURN, &mut poll).await.is_err() {
            drop(place);
            poll.await;
        }
    }
}

/// Returns true if the repository has an open job, or its newest job has changed within a day.
pub async fn is_active(shared: &Shared, repo: &Repo) -> bool {
    let since = Timestamp::now() - ACTIVE_FOR;
    // If the store fails, the poll itself reports that.
    let has_work = shared.store.has_work_since(&repo.config.name, since);
    has_work.await.unwrap_or(true)
}
