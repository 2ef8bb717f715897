//! Keeps what one run has spent, and whether its provider is failing.

use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::day_book::{DayBook, Room, Spender};
use super::provider::PATIENCE;
use crate::{
    domain::policy::spend::{Budget, Limit, Spend},
    os::silence::Silence,
};

/// What a run starts with.
pub struct Funds {
    /// What the run has spent under an earlier daemon.
    pub spent: Spend,
    pub spender: Spender,
    pub day_book: Arc<DayBook>,
}

/// What a run's model calls add up to.
pub struct Account {
    budget: Budget,
    spender: Spender,
    day_book: Arc<DayBook>,
    balance: Mutex<Balance>,
    exhausted: CancellationToken,
    outage: Mutex<Option<String>>,
    /// The run's calls whose replies have yet to begin.
    pub calls: Silence,
}

#[derive(Default)]
struct Balance {
    spent: Spend,
    /// The microdollars that are set aside for the calls in progress.
    held: i64,
    /// The cost of the run's dearest call, once one has ended.
    dearest: Option<i64>,
    reached: Option<Limit>,
}

/// The money that is set aside for a call. Drop it after the call's cost has been added.
pub struct Hold {
    account: Arc<Account>,
    microdollars: i64,
}

impl Account {
    /// Opens the account, which cancels `exhausted` once it has reached a limit of the `budget`.
    pub fn new(budget: Budget, funds: Funds, exhausted: CancellationToken) -> Arc<Self> {
        let account = Self {
            budget,
            spender: funds.spender,
            day_book: funds.day_book,
            balance: Mutex::default(),
            exhausted,
            outage: Mutex::new(None),
            calls: Silence::new(PATIENCE),
        };
        account.add_to_the_run(funds.spent);
        Arc::new(account)
    }

    /// Sets money aside for a call that is guessed to cost this much, or says what forbids that.
    ///
    /// While the calls in progress could use up a budget in dollars, this waits for them to end.
    pub async fn hold(self: &Arc<Self>, guess: Spend) -> Result<Hold, Limit> {
        let mut changes = self.day_book.changes();
        loop {
            if let Some(hold) = self.try_to_hold(guess)? {
                return Ok(hold);
            }
            // This fails only without a sender, which the book has.
            changes.changed().await.ok();
        }
    }

    fn try_to_hold(self: &Arc<Self>, guess: Spend) -> Result<Option<Hold>, Limit> {
        let mut balance = self.balance();
        if let Some(limit) = &balance.reached {
            return Err(limit.clone());
        }

        // Nothing is known of what the run's calls cost until the first of them has ended.
        let at_risk = balance.spent.microdollars + balance.held;
        let has_no_room = |cap: i64| balance.dearest.is_none() || at_risk >= cap;
        if balance.held > 0 && self.budget.microdollars.per_run.is_some_and(has_no_room) {
            return Ok(None);
        }

        let microdollars = guess.microdollars.max(balance.dearest.unwrap_or(0));
        match self
            .day_book
            .hold(&self.budget, &self.spender, microdollars)
        {
            Room::Enough => balance.held += microdollars,
            Room::InDoubt => return Ok(None),
            Room::None(why) => {
                self.stop(&mut balance, Limit::Day(why.clone()));
                return Err(Limit::Day(why));
            }
        }
        Ok(Some(Hold {
            account: self.clone(),
            microdollars,
        }))
    }

    /// Counts the cost of a call, which `began` at this time, against the budgets.
    pub fn add(&self, began: Timestamp, cost: Spend) {
        if cost == Spend::default() {
            return;
        }
        {
            let dearest = &mut self.balance().dearest;
            *dearest = Some(cost.microdollars).max(*dearest);
        }
        self.add_to_the_run(cost);
        self.day_book.add(&self.spender, began, cost);
    }

    fn add_to_the_run(&self, cost: Spend) {
        let mut balance = self.balance();
        balance.spent = balance.spent.plus(cost);
        if let Some(limit) = self.budget.limit_of_a_run(balance.spent) {
            self.stop(&mut balance, limit);
        }
    }

    fn stop(&self, balance: &mut Balance, limit: Limit) {
        balance.reached.get_or_insert(limit);
        self.exhausted.cancel();
    }

    /// Returns the limit that has stopped the run, if one has.
    pub fn reached_limit(&self) -> Option<Limit> {
        self.balance().reached.clone()
    }

    /// Returns what was wrong with the provider, if the latest call failed through no fault of the
    /// worker's.
    pub fn outage(&self) -> Option<String> {
        self.outage.lock().expect("no holder panics").clone()
    }

    /// Records that the provider failed the latest call.
    pub fn set_outage(&self, cause: String) {
        *self.outage.lock().expect("no holder panics") = Some(cause);
    }

    /// Records that the provider works, whatever it did before.
    pub fn clear_outage(&self) {
        *self.outage.lock().expect("no holder panics") = None;
    }

    fn balance(&self) -> MutexGuard<'_, Balance> {
        self.balance.lock().expect("no holder panics")
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let account = &self.account;
        account.balance().held -= self.microdollars;
        account
            .day_book
            .release(&account.spender, self.microdollars);
    }
}
