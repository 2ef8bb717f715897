//! Decides whether the state directory's disk has room for runs.
//!
//! No run starts below `min_free_disk`. Running ones are stopped well before the disk is full,
//! which leaves room to record that, and room for the rest of the host.

use std::time::Duration;

use anyhow::anyhow;
use bytesize::ByteSize;

use super::state::Shared;
use crate::{domain::job::Job, sandbox::BYTES_PER_FILE};

/// How often the disk is looked at while a worker could be filling it.
const TICK: Duration = Duration::from_millis(100);
/// The most free inodes that are asked for, however large `min_free_disk` is.
const ENOUGH_FILES: u64 = 10_000;

/// Returns a message if the disk is too full to start a run.
pub fn too_full_to_start(shared: &Shared) -> Option<String> {
    let free = free_if_below(shared, 4)?;
    Some(format!(
        "the state directory's disk has only {free} free, less than `min_free_disk`. Runs wait \
         until you free some. See `cordon gc`"
    ))
}

/// Returns an error if the disk is too full for this job's run to go on.
pub fn too_full_to_go_on(shared: &Shared, job: &Job) -> Option<anyhow::Error> {
    // A stranger's run stops first. If it fills the disk on purpose, no other run is lost.
    let quarters = if job.origin.involves_strangers() {
        3
    } else {
        2
    };
    let free = free_if_below(shared, quarters)?;
    Some(anyhow!(
        "the run was stopped, since the disk had only {free} free"
    ))
}

/// Waits until [`too_full_to_go_on`] gives an error, and returns that error.
pub async fn until_too_full(shared: &Shared, job: &Job) -> anyhow::Error {
    loop {
        tokio::time::sleep(TICK).await;
        if let Some(error) = too_full_to_go_on(shared, job) {
            return error;
        }
    }
}

/// Says what is free, if that is less than so many `quarters` of `min_free_disk`.
fn free_if_below(shared: &Shared, quarters: u64) -> Option<String> {
    let free = shared.layout.space().ok()?;
    let wanted_bytes = shared.config.settings().config.min_free_bytes;
    if free.bytes < wanted_bytes * quarters / 4 {
        return Some(ByteSize(free.bytes).to_string());
    }

    let wanted_files = (wanted_bytes / BYTES_PER_FILE).min(ENOUGH_FILES);
    let files = free.files?;
    (files < wanted_files * quarters / 4).then(|| format!("{files} inodes"))
}
