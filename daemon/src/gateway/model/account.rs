//! Keeps one run's token count, and whether its provider is failing.

use std::sync::Mutex;

use tokio_util::sync::CancellationToken;

/// What a run's model calls add up to.
pub struct Account {
    budget: i64,
    tokens: Mutex<i64>,
    exhausted: CancellationToken,
    outage: Mutex<Option<String>>,
}

impl Account {
    /// Opens an empty account, which cancels `exhausted` once it holds more than `budget` tokens.
    pub fn new(budget: i64, exhausted: CancellationToken) -> Self {
        Self {
            budget,
            tokens: Mutex::new(0),
            exhausted,
            outage: Mutex::new(None),
        }
    }

    /// Counts tokens against the run's budget.
    pub fn add_tokens(&self, spent: i64) {
        let mut tokens = self.tokens.lock().expect("no holder panics");
        *tokens += spent;

        if *tokens > self.budget {
            self.exhausted.cancel();
        }
    }

    /// Returns whether the run has spent more than its budget.
    pub fn is_exhausted(&self) -> bool {
        self.exhausted.is_cancelled()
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
}
