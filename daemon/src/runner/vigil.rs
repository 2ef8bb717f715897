//! Watches the host: its disk, its clock, and whether it went down.

use std::{
    fs::{self, File},
    io::Write,
    sync::Arc,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use jiff::{SignedDuration, Timestamp};

use super::Runner;
use crate::{
    domain::{job::State, transition::Event},
    sandbox::wire::BYTES_PER_FILE,
    store,
};

const TICK: Duration = Duration::from_secs(1);
/// While a worker could be filling the disk.
const QUICK_TICK: Duration = Duration::from_millis(100);
const LEAST_JUMP: Duration = Duration::from_secs(60);
const JUMP_SHOWN: Duration = Duration::from_hours(1);
/// The most free files that are asked for, however large `min_free_disk` is.
const ENOUGH_FILES: u64 = 10_000;

impl Runner {
    pub(super) async fn keep_vigil(self: Arc<Self>) {
        let (mut before, mut lacked) = ((Timestamp::now(), Instant::now()), false);
        loop {
            tokio::time::sleep(TICK).await;
            let now = (Timestamp::now(), Instant::now());
            let jump = now.0.duration_since(before.0 + (now.1 - before.1));
            before = now;
            if jump.unsigned_abs() >= LEAST_JUMP {
                *self.clock_jump.lock().expect("no holder panics") =
                    Some((now.1, SignedDuration::from_secs(jump.as_secs_f64().round() as i64)));
                self.settings().repos.iter().for_each(|repo| repo.set_outage(None));
                self.clock_trouble().iter().for_each(|trouble| tracing::warn!("{trouble}"));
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
        let way = if jump.is_negative() { "back" } else { "forward" };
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
        self.free_if_below(1).map(|free| format!("the state directory's disk has only {free} free, less than `min_free_disk`. Runs wait until you free some. See `cordon gc`"))
    }

    /// Why no run may go on. It leaves room to record that, and for the rest of the host.
    pub(super) fn want_of_space(&self) -> Option<anyhow::Error> {
        self.free_if_below(2)
            .map(|free| anyhow::anyhow!("the run was stopped, since the disk had only {free} free"))
    }

    pub(super) async fn space_runs_out(&self) -> anyhow::Error {
        loop {
            tokio::time::sleep(QUICK_TICK).await;
            if let Some(error) = self.want_of_space() {
                return error;
            }
        }
    }

    fn free_if_below(&self, divisor: u64) -> Option<String> {
        let (space, wanted) = (self.layout.space().ok()?, self.settings().config.min_free_bytes);
        let files =
            space.files.filter(|files| *files < (wanted / BYTES_PER_FILE).min(ENOUGH_FILES) / divisor);
        (space.bytes < wanted / divisor)
            .then(|| ByteSize(space.bytes).to_string())
            .or(files.map(|files| format!("{files} inodes")))
    }

    /// Returns when the database has been read and the queue has had a turn.
    pub async fn is_responsive(&self) -> bool {
        let mut turns = self.turns.subscribe();
        self.reconsider.notify_one();
        turns.changed().await.is_ok()
    }

    /// Workspaces are not synced. If the host went down under the last daemon, any file in them may be cut short.
    pub(super) async fn distrust_unsynced_work(&self) -> store::Result<()> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        match fs::read_to_string(self.layout.boot()) {
            Ok(last) if last == boot => return Ok(()),
            Ok(last) if !last.is_empty() => {
                for job in self.store.jobs_in(&State::IN_A_RUN).await? {
                    self.record(&job, Event::Interrupted).await?;
                }
            }
            _ => {}
        }
        // A full disk must not keep the daemon from starting, and saying so.
        let noted = File::create(self.layout.boot())
            .and_then(|mut file| file.write_all(boot.as_bytes()).and(file.sync_all()));
        noted.unwrap_or_else(|error| tracing::warn!("cannot note this boot: {error}"));
        Ok(())
    }
}
