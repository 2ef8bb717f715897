//! Notices when a server has stopped answering, long before a request's own deadline.

use std::{
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

/// A server counts as silent for this long after the last unanswered request was given up.
const REMEMBERED: Duration = Duration::from_secs(60);

/// The requests that one server has yet to answer.
pub struct Silence {
    patience: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: usize,
    /// Since this moment, requests have waited and none was answered.
    unanswered_since: Option<(Instant, Timestamp)>,
    given_up_at: Option<Instant>,
}

/// A request that waits for its answer. Dropping it gives the request up.
struct Waiting<'a> {
    silence: &'a Silence,
    began_at: Instant,
    is_answered: bool,
}

impl Silence {
    /// Watches a server that is silent once it has answered no waiting request for `patience`.
    pub fn new(patience: Duration) -> Self {
        Self {
            patience,
            state: Mutex::default(),
        }
    }

    /// Makes a request. It counts as unanswered if it fails, or if it is dropped.
    pub async fn watch<T, E>(&self, request: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let waiting = self.wait();
        let answer = request.await?;
        waiting.answered();
        Ok(answer)
    }

    fn wait(&self) -> Waiting<'_> {
        let mut state = self.lock();
        state.waiting += 1;
        state.unanswered_since.get_or_insert_with(now);

        Waiting {
            silence: self,
            began_at: Instant::now(),
            is_answered: false,
        }
    }

    /// Returns since when the server has been silent, if it is.
    pub fn since(&self) -> Option<Timestamp> {
        let (instant, timestamp) = self.lock().unanswered_since?;
        (instant.elapsed() >= self.patience).then_some(timestamp)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().expect("no holder panics");
        let is_long_ago = state.given_up_at.is_none_or(|at| at.elapsed() > REMEMBERED);
        if state.waiting == 0 && is_long_ago {
            state.unanswered_since = None;
        }
        state
    }
}

impl Waiting<'_> {
    fn answered(mut self) {
        self.is_answered = true;
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let was_silent = self.silence.since().is_some();
        let has_waited_long = self.began_at.elapsed() >= self.silence.patience;
        let mut state = self.silence.lock();
        state.waiting -= 1;

        if self.is_answered {
            state.unanswered_since = Some(now());
            state.given_up_at = None;
        } else if was_silent && has_waited_long {
            state.given_up_at = Some(Instant::now());
        }
    }
}

fn now() -> (Instant, Timestamp) {
    (Instant::now(), Timestamp::now())
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(5);

    #[tokio::test(start_paused = true)]
    async fn any_answer_ends_the_silence_and_an_idle_server_is_not_silent() {
        let silence = Silence::new(PATIENCE);
        let hanging = silence.wait();
        assert!(silence.since().is_none());
        advance(PATIENCE).await;
        assert!(silence.since().is_some());

        silence.wait().answered();
        assert!(silence.since().is_none());

        drop(hanging);
        advance(PATIENCE).await;
        assert!(silence.since().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn a_silence_outlasts_the_request_that_was_given_up_for_a_minute() {
        let silence = Silence::new(PATIENCE);
        let hanging = silence.wait();
        advance(PATIENCE).await;
        drop(hanging);

        // A request that fails at once does not make the silence last longer.
        advance(REMEMBERED).await;
        drop(silence.wait());
        assert!(silence.since().is_some());
        advance(PATIENCE).await;
        assert!(silence.since().is_none());
    }
}
