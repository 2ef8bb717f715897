//! The spare checkouts that are ready, and those that have been ordered.

use std::{
    path::PathBuf,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use tokio::{sync::Notify, time::Instant};

use crate::{
    domain::ids::Sha,
    git::{PrivateGitDir, Spare},
    os::files::Owner,
};

/// A smaller checkout is written while its sandbox starts, so a spare would gain nothing.
pub const FEWEST_FILES: usize = 2000;
/// Only the repositories that were used last keep a spare.
const MAX_SPARES: usize = 8;
const KEPT_FOR: Duration = Duration::from_hours(24);

/// At most one spare, or one order, for each repository.
#[derive(Default)]
pub struct Spares {
    stock: Mutex<Stock>,
    /// This is notified of each new order.
    pub ordered: Notify,
}

/// A wish for a spare.
#[derive(Clone)]
pub struct Order {
    pub repo: String,
    pub commit: Sha,
    pub owner: Option<Owner>,
}

/// The lists are oldest first.
#[derive(Default)]
struct Stock {
    orders: Vec<Order>,
    making: Option<Order>,
    ready: Vec<Ready>,
}

struct Ready {
    order: Order,
    spare: Spare,
    made_at: Instant,
}

impl Spares {
    /// Moves the repository's spare into `git` and returns it, if one is ready for this `owner`.
    pub fn take(&self, repo: &str, owner: Option<Owner>, git: &PrivateGitDir) -> Option<Spare> {
        let mut stock = self.lock();
        let place = stock.ready.iter().position(|it| it.order.repo == repo)?;
        let Ready {
            order, mut spare, ..
        } = stock.ready.remove(place);

        // A spare that is left behind is removed by the next upkeep.
        (order.owner == owner && spare.give_to(git).is_ok()).then_some(spare)
    }

    /// Asks for a spare, in place of any earlier order for the same repository.
    pub fn order(&self, order: Order) {
        let orders = &mut self.lock().orders;
        orders.retain(|other| other.repo != order.repo);
        orders.push(order);
        self.ordered.notify_one();
    }

    /// Replaces the repository's spare with one that is begun after now, if it has one.
    pub fn renew(&self, repo: &str) {
        let mut stock = self.lock();
        let unfinished = stock.making.take_if(|order| order.repo == repo);
        let finished = stock
            .ready
            .extract_if(.., |it| it.order.repo == repo)
            .next();
        drop(stock);

        if let Some(order) = unfinished.or(finished.map(|it| it.order)) {
            self.order(order);
        }
    }

    /// Returns the oldest order of a repository that has no spare. That order is then being made.
    pub fn next_order(&self) -> Option<Order> {
        let Stock {
            orders,
            making,
            ready,
        } = &mut *self.lock();
        orders.retain(|order| !ready.iter().any(|it| it.order.repo == order.repo));
        *making = (!orders.is_empty()).then(|| orders.remove(0));
        making.clone()
    }

    /// Adds the spare that was being made. Returns false if it is no longer wanted.
    pub fn deliver(&self, spare: Spare) -> bool {
        let mut stock = self.lock();
        let Some(order) = stock.making.take() else {
            return false;
        };
        stock.ready.push(Ready {
            order,
            spare,
            made_at: Instant::now(),
        });
        true
    }

    /// Forgets every spare.
    pub fn forget_all(&self) {
        self.lock().ready.clear();
    }

    /// Forgets the spares that are too old or too many, and returns the directories of the rest.
    pub fn prune(&self) -> Vec<PathBuf> {
        let ready = &mut self.lock().ready;
        ready.retain(|it| it.made_at.elapsed() < KEPT_FOR);
        ready.drain(..ready.len().saturating_sub(MAX_SPARES));
        ready.iter().map(|it| it.spare.directory.clone()).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Stock> {
        self.stock.lock().expect("no holder panics")
    }
}
