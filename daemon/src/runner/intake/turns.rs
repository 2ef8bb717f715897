//! Decides when a poll that is due may begin. Repositories with recent work have turns of their own.

use std::{pin::pin, time::Duration};

use jiff::Timestamp;
use tokio::{sync::Semaphore, time::timeout};

use crate::runner::shared::{Repo, Shared};

/// How many polls of active repositories begin at the same time, and how many of the others.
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
}

impl Turns {
    /// Starts with every place free.
    pub fn new() -> Self {
        Self {
            active: Semaphore::new(PLACES),
            idle: Semaphore::new(PLACES),
        }
    }

    /// Runs `poll` when it is the turn of a repository that is active, or of one that is not.
    pub async fn take(&self, repo: &Repo, is_active: bool, poll: impl Future<Output = ()>) {
        repo.forge.wait_to_poll(is_active).await;
        let places = if is_active { &self.active } else { &self.idle };
        let place = places.acquire().await;

        let mut poll = pin!(poll);
        if timeout(LONGEST_TURN, &mut poll).await.is_err() {
            drop(place);
            poll.await;
        }
    }
}

/// Returns true if the repository's newest job is open, or has changed within a day.
pub async fn is_active(shared: &Shared, repo: &Repo) -> bool {
    // If the store fails, the poll itself reports that.
    let newest = shared.store.newest_job_of(&repo.config.name).await;
    newest.ok().flatten().is_some_and(|job| {
        job.progress.state.is_open() || job.updated_at + ACTIVE_FOR > Timestamp::now()
    })
}
