//! Handles the passing of time.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::{event::Notice, state::State};

/// Ages are shown in minutes, so an idle console reads the clock only this often.
const SLOW_TICK: Duration = Duration::from_secs(10);
const FAST_TICK: Duration = Duration::from_secs(1);
const INFO_LIFETIME: SignedDuration = SignedDuration::from_secs(5);
const ERROR_LIFETIME: SignedDuration = SignedDuration::from_secs(15);

/// Returns how long after one tick the next is due.
pub fn tick_interval(state: &State) -> Duration {
    let open = state.open_job.as_ref();
    if state.notice.is_some() || open.is_some_and(|open| open.watches_the_work()) {
        FAST_TICK
    } else {
        SLOW_TICK
    }
}

/// Sets the time, and clears a notice that has been on the screen for long enough.
pub fn on_tick(state: &mut State, now: Timestamp) {
    state.now = now;
    state.report.refresh_if_outdated();

    match &state.notice_since {
        Some((notice, since)) if Some(notice) == state.notice.as_ref() => {
            let lifetime = match notice {
                Notice::Info(_) => INFO_LIFETIME,
                Notice::Working => return,
                Notice::Error(_) => ERROR_LIFETIME,
            };
            if now.duration_since(*since) >= lifetime {
                state.clear_notice();
            }
        }
        _ => state.notice_since = state.notice.clone().map(|notice| (notice, now)),
    }
}
