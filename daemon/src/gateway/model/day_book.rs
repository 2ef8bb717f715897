//! Keeps what all runs have spent today, so that a daily budget in dollars holds during a run.
//!
//! The store has the same sums, but only a moment later. Calls that come together cannot wait for
//! it.

use std::sync::{Arc, Mutex, MutexGuard};

use jiff::{Timestamp, civil::Date, tz::Offset};
use tokio::sync::watch;

use crate::domain::policy::spend::{Budget, DaySpend, Spend};

/// Whose budget a run's calls count against.
pub struct Spender {
    pub repo: String,
    pub is_a_fork: bool,
}

/// What is left of the day's budgets in dollars.
pub enum Room {
    Enough,
    /// The calls in progress may use up the rest.
    InDoubt,
    /// The message says which budget is spent.
    None(String),
}

/// The sums of the day, which the gateways of all runs share.
pub struct DayBook {
    page: Mutex<Page>,
    changes: watch::Sender<()>,
}

struct Page {
    day: Date,
    spent: Vec<DaySpend>,
    /// What is set aside for the calls in progress.
    held: Vec<DaySpend>,
}

impl DayBook {
    /// Opens the book with what the store has for today.
    pub fn new(spent: Vec<DaySpend>) -> Arc<Self> {
        let page = Page {
            day: day_of(Timestamp::now()),
            spent,
            held: Vec::new(),
        };
        Arc::new(Self {
            page: Mutex::new(page),
            changes: watch::Sender::new(()),
        })
    }

    /// Returns a receiver that is told each time that a call ends.
    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Sets `microdollars` aside for a call, if there is enough room.
    pub(super) fn hold(&self, budget: &Budget, spender: &Spender, microdollars: i64) -> Room {
        let mut page = self.today();
        let reached = |sums: &[DaySpend]| {
            let mut caps = budget.reached_dollar_caps(&spender.repo, spender.is_a_fork, sums);
            caps.next()
        };

        if let Some(why) = reached(&page.spent) {
            return Room::None(why);
        }
        if reached(&[&page.spent[..], &page.held[..]].concat()).is_some() {
            return Room::InDoubt;
        }
        add_to(&mut page.held, spender, microdollars);
        Room::Enough
    }

    /// Gives back what was set aside for a call.
    pub(super) fn release(&self, spender: &Spender, microdollars: i64) {
        add_to(&mut self.today().held, spender, -microdollars);
        self.changes.send_replace(());
    }

    /// Adds the cost of a call to the day on which the call `began`, as the store does.
    pub(super) fn add(&self, spender: &Spender, began: Timestamp, cost: Spend) {
        let mut page = self.today();
        if page.day == day_of(began) {
            add_to(&mut page.spent, spender, cost.microdollars);
        }
    }

    fn today(&self) -> MutexGuard<'_, Page> {
        let mut page = self.page.lock().expect("no holder panics");
        let today = day_of(Timestamp::now());
        if page.day != today {
            page.day = today;
            page.spent.clear();
        }
        page
    }
}

fn add_to(sums: &mut Vec<DaySpend>, spender: &Spender, microdollars: i64) {
    let is_theirs = |it: &&mut DaySpend| it.repo == spender.repo && it.fork == spender.is_a_fork;
    match sums.iter_mut().find(is_theirs) {
        Some(sum) => sum.spend.microdollars += microdollars,
        None => sums.push(DaySpend {
            repo: spender.repo.clone(),
            fork: spender.is_a_fork,
            spend: Spend {
                microdollars,
                ..Spend::default()
            },
        }),
    }
}

fn day_of(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}
