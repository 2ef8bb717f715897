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

#[cfg(test)]
mod tests {
    use std::{cell::Cell, future::pending, sync::Arc};

    use futures_util::{FutureExt, future::LocalBoxFuture};
    use tokio::{task::unconstrained, time::advance};

    use super::*;
    use crate::runner::rig::{Rig, hangs};

    /// Returns a repository whose last poll succeeded, and one whose last poll failed.
    fn healthy_and_failing(rig: &Rig) -> [Arc<Repo>; 2] {
        let repos = ["app", "lib"].map(|name| rig.runner.shared.config.repo(name).unwrap());
        repos[1].health().failure = Some("the forge answered 502".into());
        repos
    }

    /// Asks for the turn of a poll that never ends. The poll counts itself in `begun`.
    fn endless_poll<'a>(
        turns: &'a Turns,
        repo: &'a Repo,
        is_active: bool,
        begun: &'a Cell<usize>,
    ) -> LocalBoxFuture<'a, ()> {
        let poll = async {
            begun.set(begun.get() + 1);
            pending().await
        };
        unconstrained(turns.take(repo, is_active, poll)).boxed_local()
    }

    /// Lets each poll go as far as it can now.
    fn drive(polls: &mut [LocalBoxFuture<'_, ()>]) {
        for poll in polls {
            assert!(poll.now_or_never().is_none());
        }
    }

    #[tokio::test]
    async fn active_repositories_never_wait_for_idle_ones_and_neither_waits_for_failing_ones() {
        let rig = Rig::new("", hangs).await;
        let [healthy, failing] = healthy_and_failing(&rig);
        tokio::time::pause();

        let turns = Turns::new();
        let begun = Cell::new(0);
        let mut polls = Vec::new();
        let mut begun_of_thirteen = |repo, is_active| {
            polls.extend((0..13).map(|_| endless_poll(&turns, repo, is_active, &begun)));
            drive(&mut polls);
            begun.take()
        };

        assert_eq!(begun_of_thirteen(&failing, true), 12);
        assert_eq!(begun_of_thirteen(&failing, false), 0);
        assert_eq!(begun_of_thirteen(&healthy, false), 12);
        assert_eq!(begun_of_thirteen(&healthy, true), 12);
    }

    #[tokio::test]
    async fn a_poll_gives_its_place_up_after_a_second() {
        let rig = Rig::new("", hangs).await;
        let [healthy, _] = healthy_and_failing(&rig);
        tokio::time::pause();

        let turns = Turns::new();
        let begun = Cell::new(0);
        let mut polls =
            Vec::from_iter((0..13).map(|_| endless_poll(&turns, &healthy, true, &begun)));
        drive(&mut polls);

        advance(Duration::from_millis(998)).await;
        drive(&mut polls);
        assert_eq!(begun.get(), 12);

        // Tokio rounds each deadline up to a whole millisecond.
        advance(Duration::from_millis(4)).await;
        drive(&mut polls);
        assert_eq!(begun.get(), 13);
    }
}
