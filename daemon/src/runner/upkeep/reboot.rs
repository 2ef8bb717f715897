//! Finds out whether the host went down since the last daemon, and which work outlasted that.
//!
//! Workspaces are not synced while a run goes on. After a reboot, any file in them may be cut
//! short. The boot file holds the id of the host's boot, and then the runs that were synced.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use crate::{
    domain::job::{Event, State},
    os::files::blocking,
    runner::shared::Shared,
    store,
};

/// After a reboot, queues each run again whose files were not synced. Call this at start-up.
pub async fn interrupt_unsynced_runs(shared: &Shared) -> store::Result<()> {
    let noted = tokio::fs::read_to_string(shared.layout.boot())
        .await
        .unwrap_or_default();
    let boot = boot_id();

    let words: Vec<_> = noted.split_whitespace().collect();
    if let [last_boot, synced_runs @ ..] = &words[..]
        && *last_boot != boot
    {
        for job in shared.store.jobs_in(&State::IN_A_RUN).await? {
            if !synced_runs.contains(&&*job.run().to_string()) {
                shared
                    .store
                    .apply_unless_refused(job.id, Event::Interrupted)
                    .await?;
            }
        }
    }

    if noted != boot {
        write_boot_file(shared, boot).await;
    }
    Ok(())
}

/// Syncs the work of the agents that have finished, so it outlasts a reboot. Call this at a stop.
pub async fn sync_finished_work(shared: &Shared) -> anyhow::Result<()> {
    let finished = shared.store.jobs_in(&[State::Inspecting]).await?;
    let runs: Vec<_> = finished.iter().map(|job| job.run().to_string()).collect();

    if !runs.is_empty() {
        let root = File::open(shared.layout.root())?;
        blocking(move || io::Result::Ok(rustix::fs::syncfs(root)?)).await?;
        write_boot_file(shared, format!("{} {}", boot_id(), runs.join(" "))).await;
    }
    Ok(shared.store.checkpoint().await?)
}

/// A failure is only logged. A full disk must not keep the daemon from starting and saying so.
async fn write_boot_file(shared: &Shared, text: String) {
    let file = shared.layout.boot();
    if let Err(error) = blocking(move || replace_durably(&file, &text)).await {
        tracing::warn!("cannot note this boot: {error}");
    }
}

fn replace_durably(file: &Path, text: &str) -> io::Result<()> {
    let draft = file.with_extension("new");
    let mut written = File::create(&draft)?;
    written.write_all(text.as_bytes())?;
    written.sync_all()?;
    fs::rename(draft, file)
}

fn boot_id() -> String {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id");
    id.unwrap_or_default().trim().into()
}
