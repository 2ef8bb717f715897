//! Clears what has been of no use for `retention`. It leaves the database, and all that awaits a decision.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;

use super::Runner;
use crate::{
    domain::{
        ids::{JobId, StepId},
        job::Event,
    },
    os::files::{blocking, names_in, remove_any},
    store::{
        Actor, {self},
    },
};

const INTERVAL: Duration = Duration::from_hours(1);
/// A clock that is wrong makes everything look old. This gives somebody time to correct it.
const AFTER_A_JUMP: Duration = Duration::from_hours(24);
/// A plan's files are there before its row is.
const UNCLAIMED: Duration = Duration::from_hours(1);

pub struct Garbage {
    pub what: String,
    pub bytes: u64,
}

struct Clearing<'a> {
    runner: &'a Runner,
    before: SystemTime,
    dry_run: bool,
    found: Vec<Garbage>,
}

impl Runner {
    pub(super) async fn keep_clearing(self: Arc<Self>) {
        let mut settings = self.settings.subscribe();
        loop {
            let pause = INTERVAL.min(settings.borrow_and_update().config.retention);
            tokio::time::timeout(pause, settings.changed()).await.ok();
            // After an incident, it is all evidence.
            if !self.is_stopped()
                && self.clock_jump_within(AFTER_A_JUMP).is_none()
                && let Err(error) = self.clear(Actor::Daemon, false).await
            {
                tracing::warn!("cannot clear old files: {error:#}");
            }
        }
    }

    pub async fn clear(&self, actor: Actor, dry_run: bool) -> Result<Vec<Garbage>> {
        let before = SystemTime::now()
            .checked_sub(self.settings().config.retention)
            .unwrap_or(SystemTime::UNIX_EPOCH);
        let mut clearing = Clearing {
            runner: self,
            before,
            dry_run,
            found: Vec::new(),
        };
        // These need no write to the database, so they come first on a disk that is full.
        clearing.caches().await?;
        clearing.jobs().await?;
        if !dry_run && !clearing.found.is_empty() {
            let bytes: u64 = clearing.found.iter().map(|garbage| garbage.bytes).sum();
            self.store
                .note(
                    actor,
                    json!({ "event": "files_cleared", "count": clearing.found.len(), "bytes": bytes }),
                )
                .await?;
        }
        Ok(clearing.found)
    }
}

impl Clearing<'_> {
    async fn jobs(&mut self) -> Result<()> {
        let (layout, store) = (&self.runner.layout, &self.runner.store);
        let mut files: BTreeMap<JobId, Vec<PathBuf>> = BTreeMap::new();
        for log in self.old_in(layout.logs()).await? {
            if let Some(step) = log
                .file_stem()
                .and_then(|name| name.to_str()?.parse::<StepId>().ok())
            {
                files.entry(step.run.job).or_default().push(log);
            }
        }
        for plan in self.old_in(layout.plans()).await? {
            let Ok(digest) = name(&plan).try_into() else {
                continue;
            };
            match store.job_of_plan(digest).await? {
                Some(job) => files.entry(job).or_default().push(plan),
                None if is_older(&plan, SystemTime::now() - UNCLAIMED) => {
                    self.take("a plan that was never stored".into(), vec![plan])
                        .await?
                }
                None => {}
            }
        }
        for (id, paths) in files {
            let job = match store.job(id).await {
                Err(store::Error::NoJob(_)) => continue,
                job => job?,
            };
            let is_due = job.progress.is_settled()
                && job.updated_at < Timestamp::try_from(self.before)?
                && !self.runner.tasks.borrow().contains_key(&id);
            let is_on_record = self.dry_run || job.progress.counts.expired_runs == job.progress.run;
            if is_due && (is_on_record || store.apply_if_unchanged(&job, Event::Expired).await?) {
                self.take(format!("the logs and plans of job {id}"), paths)
                    .await?;
            }
        }
        Ok(())
    }

    async fn caches(&mut self) -> Result<()> {
        let (layout, settings) = (&self.runner.layout, self.runner.settings());
        for entry in names_in::<PathBuf>(&layout.mirrors())? {
            let directory = layout.mirrors().join(entry);
            let repo = settings
                .repos
                .iter()
                .find(|repo| repo.mirror.directory() == directory);
            let open = match repo {
                Some(repo) => self.runner.store.open_jobs_of(&repo.config.name).await?,
                None => Vec::new(),
            };
            // A fetch changes the second, and a job's pin the third.
            let is_unused = ["", "refs/cordon", "refs/cordon/jobs"]
                .iter()
                .map(|part| directory.join(part))
                .all(|part| !part.exists() || is_older(&part, self.before));
            if is_unused && open.is_empty() {
                let (what, bytes) = (
                    format!("the mirror {}", name(&directory)),
                    size(vec![directory.clone()]).await?,
                );
                if !self.dry_run {
                    // This waits for a fetch that has just begun.
                    for mirror in repo.map(|repo| repo.mirrors()).unwrap_or_default() {
                        mirror.empty().await?;
                    }
                    blocking(move || remove_any(&directory)).await?;
                }
                self.found.push(Garbage { what, bytes });
            } else if let Some(repo) =
                repo.filter(|_| !open.iter().any(|job| job.progress.state.is_in_a_run()))
            {
                let old = self.old_in(repo.mirror.lfs_objects()).await?;
                self.take(format!("Git LFS files of {}", repo.config.name), old)
                    .await?;
            }
        }
        let mut copies = self.old_in(layout.databases()).await?;
        copies.retain(|path| name(path).starts_with("version-"));
        self.take(
            "copies of the database from before a migration".into(),
            copies,
        )
        .await?;
        let mut helpers = self.old_in(layout.sandboxes()).await?;
        helpers.retain(|path| path.is_file() && path != self.runner.executors.helper());
        self.take("the helpers of earlier versions".into(), helpers)
            .await
    }

    async fn old_in(&self, directory: PathBuf) -> io::Result<Vec<PathBuf>> {
        let before = self.before;
        blocking(move || {
            Ok(names_in::<PathBuf>(&directory)?
                .into_iter()
                .map(|name| directory.join(name))
                .filter(|path| is_older(path, before))
                .collect())
        })
        .await
    }

    async fn take(&mut self, what: String, paths: Vec<PathBuf>) -> Result<()> {
        if !paths.is_empty() {
            self.found.push(Garbage {
                what,
                bytes: size(paths.clone()).await?,
            });
        }
        if !self.dry_run {
            blocking(move || paths.iter().try_for_each(|path| remove_any(path))).await?;
        }
        Ok(())
    }
}

fn name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

fn is_older(path: &Path, before: SystemTime) -> bool {
    fs::symlink_metadata(path)
        .and_then(|found| found.modified())
        .is_ok_and(|at| at < before)
}

/// Of files that no worker has had.
async fn size(mut paths: Vec<PathBuf>) -> io::Result<u64> {
    blocking(move || {
        let mut bytes = 0;
        while let Some(path) = paths.pop() {
            bytes += fs::symlink_metadata(&path).map_or(0, |found| found.blocks() * 512);
            paths.extend(
                fs::read_dir(path)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.path()),
            );
        }
        Ok(bytes)
    })
    .await
}
