//! Watches the host's clock and its disk, and wakes the scheduler when either changes.
//!
//! What a full disk does to runs is decided in `shared::disk`.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, clock_gettime};

use crate::runner::shared::{Shared, disk};

const TICK: Duration = Duration::from_secs(1);
/// A smaller change of the clock is not worth a word.
const SMALLEST_JUMP: Duration = Duration::from_secs(60);
/// How long `status` shows a jump.
const JUMP_SHOWN_FOR: Duration = Duration::from_hours(1);

/// Wakes the scheduler when the clock jumps, and when the disk becomes too full or has room again.
pub struct HostMonitor {
    shared: Arc<Shared>,
    last_jump: Mutex<Option<ClockJump>>,
}

#[derive(Clone, Copy)]
struct ClockJump {
    at: Instant,
    by: SignedDuration,
}

impl HostMonitor {
    /// Makes a monitor that has seen no jump.
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            last_jump: Mutex::default(),
        }
    }

    /// Looks at the clock and the disk each second, for ever.
    pub async fn keep_watching(self: Arc<Self>) {
        let mut last_boot_time = boot_time();
        let mut was_too_full = false;
        loop {
            tokio::time::sleep(TICK).await;

            let boot_time = boot_time();
            let jump = boot_time.duration_since(last_boot_time);
            if jump.unsigned_abs() >= SMALLEST_JUMP {
                self.note_jump(jump);
            }
            last_boot_time = boot_time;

            let too_full = disk::too_full_to_start(&self.shared);
            if too_full.is_some() != was_too_full {
                if let Some(message) = &too_full {
                    tracing::warn!("{message}");
                }
                self.shared.wake_scheduler.notify_one();
            }
            was_too_full = too_full.is_some();
        }
    }

    /// Returns a message if the clock has jumped within the last hour.
    pub fn clock_trouble(&self) -> Option<String> {
        let jump = self.clock_jump_within(JUMP_SHOWN_FOR)?;
        let way = if jump.is_negative() {
            "back"
        } else {
            "forward"
        };
        Some(format!(
            "the clock jumped {way} by {:#}. Runs keep their deadlines. Correct it, if it is wrong \
             now",
            jump.abs()
        ))
    }

    /// Returns how far the clock last jumped, if that was less than `time` ago.
    pub fn clock_jump_within(&self, time: Duration) -> Option<SignedDuration> {
        let jump = (*self.last_jump.lock().expect("no holder panics"))?;
        (jump.at.elapsed() < time).then_some(jump.by)
    }

    fn note_jump(&self, jump: SignedDuration) {
        let by = SignedDuration::from_secs(jump.as_secs_f64().round() as i64);
        let jump = ClockJump {
            at: Instant::now(),
            by,
        };
        *self.last_jump.lock().expect("no holder panics") = Some(jump);
        if let Some(trouble) = self.clock_trouble() {
            tracing::warn!("{trouble}");
        }

        // Each wait for a provider was to end at a time on the old clock.
        for repo in &self.shared.config.settings().repos {
            repo.set_outage(None);
        }
        self.shared.wake_scheduler.notify_one();
    }
}

/// Returns when the host booted, by the wall clock.
///
/// That time changes only when the wall clock jumps. It does not change when the host sleeps.
fn boot_time() -> Timestamp {
    let uptime = Duration::try_from(clock_gettime(ClockId::Boottime));
    Timestamp::now() - uptime.unwrap_or_default()
}
