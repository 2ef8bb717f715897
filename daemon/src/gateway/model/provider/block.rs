//! Knows whether a server turns away every call to one model, and when that ends.
//!
//! A worker can provoke an error that looks like that. So only the daemon's own call can start a
//! block. Rights and quotas often differ from model to model, so each model has its own.

use std::{
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{request::Addressed, server::Provider};
use crate::os::silence::Silence;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// A refused call costs nothing, so the server is asked at least this often.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A call that is let in costs money, so a worker cannot have it repeated sooner than this.
const ACCEPTANCE_LASTS: Duration = Duration::from_secs(5);
/// A model that has begun no stream for this long gets no further runs. A run that has had no reply
/// for this long lends its slot.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Whether one model at one server can be called.
pub struct Standing {
    pub provider: Arc<Provider>,
    /// The calls whose streams have yet to begin. Any other call may rightly take minutes.
    pub streams: Silence,
    /// The latest block, if there ever was one.
    block: Mutex<Option<Block>>,
    /// When the daemon's own call was last let in. Whoever makes that call has this lock.
    let_in_at: tokio::sync::Mutex<Option<Instant>>,
}

struct Block {
    cause: String,
    is_over: bool,
}

/// What the daemon's own call says about a refusal that a worker has met.
pub enum Finding {
    /// No call can succeed, for this cause.
    Blocked(String),
    /// The account is let in.
    LetIn,
    Unclear,
}

impl Standing {
    /// Starts with no block.
    pub fn new(provider: Arc<Provider>) -> Arc<Self> {
        Arc::new(Self {
            provider,
            streams: Silence::new(PATIENCE),
            block: Mutex::default(),
            let_in_at: tokio::sync::Mutex::default(),
        })
    }

    /// Returns why the server takes no call now, if it takes none.
    pub fn block(&self) -> Option<String> {
        let block = self.lock_block();
        let current = block.as_ref().filter(|block| !block.is_over);
        current.map(|block| block.cause.clone())
    }

    /// Returns a message if the server leaves the calls to this model unanswered.
    pub fn silence(&self) -> Option<String> {
        let since = self.streams.since()?;
        let host = self.provider.server.url.authority();
        Some(format!(
            "the model's provider at {host} has not answered since {since:.0}"
        ))
    }

    /// Returns true if `outage` is the cause of the latest block, even if that block is over.
    pub fn was_blocked_by(&self, outage: &str) -> bool {
        let block = self.lock_block();
        block.as_ref().is_some_and(|block| block.cause == outage)
    }

    /// Checks with the tiny call in `request` whether the account is turned away.
    ///
    /// If it is, that call is repeated in the background until the server takes it.
    pub async fn check(self: &Arc<Self>, request: Addressed) -> Finding {
        let mut let_in_at = self.let_in_at.lock().await;
        if let Some(known) = self.block() {
            return Finding::Blocked(known);
        }
        if let_in_at.is_some_and(|then| then.elapsed() < ACCEPTANCE_LASTS) {
            return Finding::LetIn;
        }

        let trial = self.provider.try_out(&request).await;
        if trial.was_let_in() {
            *let_in_at = Some(Instant::now());
            return Finding::LetIn;
        }
        let Some(cause) = trial.cause_of_a_block(self.provider.server.url.authority()) else {
            return Finding::Unclear;
        };

        let cause = cause.trim_end_matches('.').to_owned();
        tracing::warn!("{cause}. Its jobs wait");
        *self.lock_block() = Some(Block {
            cause: cause.clone(),
            is_over: false,
        });
        tokio::spawn(watch(Arc::downgrade(self), request));
        Finding::Blocked(cause)
    }

    /// Lets the jobs try again.
    pub fn end_block(&self) {
        if let Some(block) = self.lock_block().as_mut().filter(|block| !block.is_over) {
            block.is_over = true;
            let host = self.provider.server.url.authority();
            tracing::info!("jobs no longer wait for the model's provider at {host}");
        }
    }

    fn lock_block(&self) -> MutexGuard<'_, Option<Block>> {
        self.block.lock().expect("no holder panics")
    }
}

/// Repeats the tiny call until the block is over, or a reload has replaced the model.
async fn watch(standing: Weak<Standing>, request: Addressed) {
    let mut pause = FIRST_PAUSE;
    loop {
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);

        let Some(standing) = standing.upgrade().filter(|it| it.block().is_some()) else {
            return;
        };
        if standing.provider.try_out(&request).await.was_let_in() {
            return standing.end_block();
        }
    }
}
