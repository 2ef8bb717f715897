//! Watches the host: its disk and its clock.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, clock_gettime};

use super::Runner;
use crate::{domain::job::Job, sandbox::BYTES_PER_FILE};

const TICK: Duration = Duration::from_secs(1);
/// While a worker could be filling the disk.
const QUICK_TICK: Duration = Duration::from_millis(100);
const LEAST_JUMP: Duration = Duration::from_secs(60);
const JUMP_SHOWN: Duration = Duration::from_hours(1);
/// The most free files that are asked for, however large `min_free_disk` is.
const ENOUGH_FILES: u64 = 10_000;

impl Runner {
    pub(super) async fn keep_vigil(self: Arc<Self>) {
        let (mut before, mut lacked) = (booted_at(), false);
        loop {
            tokio::time::sleep(TICK).await;
            let jump = -std::mem::replace(&mut before, booted_at()).duration_since(before);
            if jump.unsigned_abs() >= LEAST_JUMP {
                *self.clock_jump.lock().expect("no holder panics") = Some((
                    Instant::now(),
                    SignedDuration::from_secs(jump.as_secs_f64().round() as i64),
                ));
                self.settings()
                    .repos
                    .iter()
                    .for_each(|repo| repo.set_outage(None));
                self.clock_trouble()
                    .iter()
                    .for_each(|trouble| tracing::warn!("{trouble}"));
                self.reconsider.notify_one();
            }
            let lack = self.lack_of_space();
            if std::mem::replace(&mut lacked, lack.is_some()) != lacked {
                lack.iter().for_each(|lack| tracing::warn!("{lack}"));
                self.reconsider.notify_one();
            }
        }
    }

    pub(super) fn clock_trouble(&self) -> Option<String> {
        let jump = self.clock_jump_within(JUMP_SHOWN)?;
        let way = if jump.is_negative() {
            "back"
        } else {
            "forward"
        };
        Some(format!(
            "the clock jumped {way} by {:#}. Runs keep their deadlines. Correct it, if it is wrong now",
            jump.abs()
        ))
    }

    pub(super) fn clock_jump_within(&self, time: Duration) -> Option<SignedDuration> {
        self.clock_jump
            .lock()
            .expect("no holder panics")
            .filter(|(at, _)| at.elapsed() < time)
            .map(|(_, jump)| jump)
    }

    /// Why no run may start.
    pub(super) fn lack_of_space(&self) -> Option<String> {
        let free = self.free_if_below(4)?;
        Some(format!(
            "the state directory's disk has only {free} free, less than `min_free_disk`. Runs wait until you free some. See `cordon gc`"
        ))
    }

    /// Why the run may not go on. It leaves room to record that, and for the rest of the host.
    /// A stranger's is stopped first, so that one which fills the disk on purpose costs no other its run.
    pub(super) fn want_of_space(&self, job: &Job) -> Option<anyhow::Error> {
        let free = self.free_if_below(if job.origin.involves_strangers() {
            3
        } else {
            2
        })?;
        Some(anyhow::anyhow!(
            "the run was stopped, since the disk had only {free} free"
        ))
    }

    pub(super) async fn space_runs_out(&self, job: &Job) -> anyhow::Error {
        loop {
            tokio::time::sleep(QUICK_TICK).await;
            if let Some(error) = self.want_of_space(job) {
                return error;
            }
        }
    }

    fn free_if_below(&self, quarters: u64) -> Option<String> {
        let (space, wanted) = (
            self.layout.space().ok()?,
            self.settings().config.min_free_bytes,
        );
        let files = space
            .files
            .filter(|files| *files < (wanted / BYTES_PER_FILE).min(ENOUGH_FILES) * quarters / 4);
        (space.bytes < wanted * quarters / 4)
            .then(|| ByteSize(space.bytes).to_string())
            .or(files.map(|files| format!("{files} inodes")))
    }
}

/// By the wall clock, so it changes only when that jumps. A sleep of the host does not change it.
fn booted_at() -> Timestamp {
    Timestamp::now() - Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default()
}
