//! Learns whether the host went down since the last daemon, and which work outlasted that.

use std::{
    fs::{
        File, {self},
    },
    io::{
        Write, {self},
    },
};

use super::Runner;
use crate::{
    domain::job::{Event, State},
    os::files::blocking,
    store,
};

impl Runner {
    /// Workspaces are not synced. If the host has gone down since the last daemon, any file in them may be cut short.
    pub(super) async fn distrust_unsynced_work(&self) -> store::Result<()> {
        let noted = fs::read_to_string(self.layout.boot()).unwrap_or_default();
        let mut words = noted.split_whitespace();
        if words.next().is_some_and(|last| last != boot()) {
            let synced: Vec<_> = words.collect();
            for job in self.store.jobs_in(&State::IN_A_RUN).await? {
                if !synced.contains(&&*job.run().to_string()) {
                    self.record(&job, Event::Interrupted).await?;
                }
            }
        }
        if noted != boot() {
            self.note_boot(boot());
        }
        Ok(())
    }

    /// At a stop, so that the work of agents that have finished outlasts a reboot.
    pub(super) async fn sync_finished_work(&self) -> anyhow::Result<()> {
        let runs: Vec<_> = self
            .store
            .jobs_in(&[State::Inspecting])
            .await?
            .iter()
            .map(|job| job.run().to_string())
            .collect();
        if !runs.is_empty() {
            let root = File::open(self.layout.root())?;
            blocking(move || io::Result::Ok(rustix::fs::syncfs(root)?)).await?;
            self.note_boot(format!("{} {}", boot(), runs.join(" ")));
        }
        Ok(self.store.checkpoint().await?)
    }

    /// A full disk must not keep the daemon from starting, and saying so.
    fn note_boot(&self, text: String) {
        let (file, draft) = (self.layout.boot(), self.layout.boot().with_extension("new"));
        let noted = File::create(&draft)
            .and_then(|mut draft| draft.write_all(text.as_bytes()).and(draft.sync_all()));
        noted
            .and_then(|()| fs::rename(draft, file))
            .unwrap_or_else(|error| tracing::warn!("cannot note this boot: {error}"));
    }
}

fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id")
        .unwrap_or_default()
        .trim()
        .into()
}
