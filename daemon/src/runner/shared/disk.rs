//! Decides whether the state directory's disk has room for runs.
//!
//! No run starts below `min_free_disk`. Running ones are stopped well before the disk is full,
//! which leaves room to record that, and room for the rest of the host.

use std::time::Duration;

use anyhow::anyhow;
use bytesize::ByteSize;

use super::state::Shared;
use crate::{
    domain::job::{Job, Origin},
    sandbox::BYTES_PER_FILE,
    state::layout::Space,
};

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
    let free = free_if_below(shared, quarters_to_go_on(&job.origin))?;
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

/// Returns how many quarters of `min_free_disk` must be free for a job's run to go on.
fn quarters_to_go_on(origin: &Origin) -> u64 {
    // A stranger's run stops first. If it fills the disk on purpose, no other run is lost.
    if origin.involves_strangers() { 3 } else { 2 }
}

/// Says what is free, if that is less than so many `quarters` of `min_free_disk`.
fn free_if_below(shared: &Shared, quarters: u64) -> Option<String> {
    let free = shared.layout.space().ok()?;
    let wanted_bytes = shared.config.settings().config.min_free_bytes;
    shortage(&free, wanted_bytes, quarters)
}

/// Describes `free`, if it has too few bytes or inodes for so many `quarters` of `wanted_bytes`.
fn shortage(free: &Space, wanted_bytes: u64, quarters: u64) -> Option<String> {
    if free.bytes < wanted_bytes * quarters / 4 {
        return Some(ByteSize(free.bytes).to_string());
    }

    let wanted_files = (wanted_bytes / BYTES_PER_FILE).min(ENOUGH_FILES);
    let files = free.files?;
    (files < wanted_files * quarters / 4).then(|| format!("{files} inodes"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::job::Kind;

    /// A `min_free_disk` that also asks for 4,096 inodes.
    const WANTED: u64 = 32 << 20;

    fn is_stopped(strangers: &[&str], bytes: u64, files: u64) -> bool {
        let mut origin = Origin::new("acme/app", "app", Kind::Fix, "Title".into(), "writer");
        origin.strangers = strangers.iter().map(|&login| login.into()).collect();

        let free = Space {
            bytes,
            files: Some(files),
        };
        shortage(&free, WANTED, quarters_to_go_on(&origin)).is_some()
    }

    #[test]
    fn a_strangers_run_is_stopped_below_three_quarters_of_the_required_room() {
        assert!(!is_stopped(&["stranger"], 24 << 20, 3072));
        assert!(is_stopped(&["stranger"], (24 << 20) - 1, 3072));
        assert!(is_stopped(&["stranger"], 24 << 20, 3071));
    }

    #[test]
    fn any_other_run_is_stopped_only_below_half_of_the_required_room() {
        assert!(!is_stopped(&[], 16 << 20, 2048));
        assert!(is_stopped(&[], (16 << 20) - 1, 2048));
        assert!(is_stopped(&[], 16 << 20, 2047));
    }
}
