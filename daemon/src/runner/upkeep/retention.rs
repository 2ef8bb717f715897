//! Clears the files that have been of no use for `retention`.
//!
//! It leaves the database, and all that awaits a decision.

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
use tokio::time::timeout;

use super::host_monitor::HostMonitor;
use crate::{
    domain::{
        ids::{JobId, StepId},
        job::Event,
    },
    os::files::{blocking, names_in, remove_any},
    runner::shared::{Repo, Shared},
    sandbox::{GUEST_PREFIX, SEED_PREFIX},
    state::setup_cache::SetupCache,
    store::{self, Actor, AuditEvent},
};

const INTERVAL: Duration = Duration::from_hours(1);
/// A clock that is wrong makes everything look old. This gives somebody time to correct it.
const PAUSE_AFTER_A_JUMP: Duration = Duration::from_hours(24);
/// A plan's files are there before its row is. After this long, no row will come.
const UNCLAIMED_PLAN_AGE: Duration = Duration::from_hours(1);

/// Clears old files at an interval, and on request.
pub struct Retention {
    shared: Arc<Shared>,
    host_monitor: Arc<HostMonitor>,
}

/// Some old files that were cleared, or would be.
pub struct Garbage {
    /// A few words for the operator, such as "the logs and plans of job 7".
    pub what: String,
    pub bytes: u64,
}

impl Retention {
    /// Makes the part. `host_monitor` tells it when the clock cannot be trusted.
    pub fn new(shared: Arc<Shared>, host_monitor: Arc<HostMonitor>) -> Self {
        Self {
            shared,
            host_monitor,
        }
    }

    /// Clears old files each hour and after each reload, for ever.
    pub async fn keep_clearing(self: Arc<Self>) {
        let mut settings = self.shared.config.subscribe();
        loop {
            let pause = INTERVAL.min(settings.borrow_and_update().config.retention);
            timeout(pause, settings.changed()).await.ok();

            // After an incident, every file is evidence.
            let is_stopped = self.shared.stop.is_set();
            let clock_has_jumped = self
                .host_monitor
                .clock_jump_within(PAUSE_AFTER_A_JUMP)
                .is_some();
            if is_stopped || clock_has_jumped {
                continue;
            }
            if let Err(error) = self.clear(Actor::Daemon, false).await {
                tracing::warn!("cannot clear old files: {error:#}");
            }
        }
    }

    /// Clears old files now, and returns what they were. A dry run only returns them.
    pub async fn clear(&self, actor: Actor, dry_run: bool) -> Result<Vec<Garbage>> {
        let retention = self.shared.config.settings().config.retention;
        let cutoff = SystemTime::now()
            .checked_sub(retention)
            .unwrap_or(SystemTime::UNIX_EPOCH);
        let mut clearing = Clearing {
            shared: &self.shared,
            cutoff,
            dry_run,
            found: Vec::new(),
        };

        // These need no write to the database, so they come first, in case the disk is full.
        clearing.mirrors().await?;
        clearing.setup_caches().await?;
        clearing.files_of_earlier_versions().await?;
        clearing.logs_and_plans().await?;

        let found = clearing.found;
        if !dry_run && !found.is_empty() {
            let bytes = found.iter().map(|garbage| garbage.bytes).sum();
            let cleared = AuditEvent::FilesCleared {
                count: found.len(),
                bytes,
            };
            self.shared.store.audit(actor, None, cleared).await?;
        }
        Ok(found)
    }
}

/// One pass over the state directory.
struct Clearing<'a> {
    shared: &'a Shared,
    /// A file is old if it has not changed since this time.
    cutoff: SystemTime,
    dry_run: bool,
    found: Vec<Garbage>,
}

impl Clearing<'_> {
    async fn mirrors(&mut self) -> Result<()> {
        let mirrors = self.shared.layout.mirrors();
        let settings = self.shared.config.settings();
        for name in names_in::<PathBuf>(&mirrors)? {
            let directory = mirrors.join(name);
            let repo = settings
                .repos
                .iter()
                .find(|repo| repo.mirror.directory() == directory);
            let open_jobs = match repo {
                Some(repo) => self.shared.store.open_jobs_of(&repo.config.name).await?,
                None => Vec::new(),
            };
            let has_a_run = open_jobs.iter().any(|job| job.progress.state.is_in_a_run());

            if open_jobs.is_empty() && self.is_an_old_mirror(&directory) {
                self.clear_mirror(directory, repo.map(Arc::as_ref)).await?;
            } else if !has_a_run && let Some(repo) = repo {
                let old = self.old_files_in(repo.mirror.lfs_objects()).await?;
                self.clear(format!("Git LFS files of {}", repo.config.name), old)
                    .await?;
            }
        }
        Ok(())
    }

    fn is_an_old_mirror(&self, directory: &Path) -> bool {
        // A fetch changes the second of these directories, and a job's pin changes the third.
        let parts = ["", "refs/cordon", "refs/cordon/jobs"].map(|part| directory.join(part));
        parts
            .iter()
            .all(|part| !part.exists() || is_older(part, self.cutoff))
    }

    async fn clear_mirror(&mut self, directory: PathBuf, repo: Option<&Repo>) -> Result<()> {
        self.found.push(Garbage {
            what: format!("the mirror {}", file_name(&directory)),
            bytes: size_on_disk(vec![directory.clone()]).await?,
        });
        if self.dry_run {
            return Ok(());
        }

        // Emptying a mirror first waits for a fetch that has just begun.
        for mirror in repo.map(Repo::mirrors).unwrap_or_default() {
            mirror.empty().await?;
        }
        Ok(blocking(move || remove_any(&directory)).await?)
    }

    /// A cache's directory has the time of its last use.
    async fn setup_caches(&mut self) -> Result<()> {
        let caches = self.shared.layout.caches();
        for repo in names_in::<String>(&caches)? {
            for directory in self.old_files_in(caches.join(&repo)).await? {
                self.found.push(Garbage {
                    what: format!("a `setup_cache` of {}", repo.replace('+', "/")),
                    bytes: size_on_disk(vec![directory.clone()]).await?,
                });
                if !self.dry_run {
                    blocking(move || SetupCache::at(directory).remove()).await?;
                }
            }
        }
        Ok(())
    }

    async fn files_of_earlier_versions(&mut self) -> Result<()> {
        let layout = &self.shared.layout;
        let mut copies = self.old_files_in(layout.databases()).await?;
        copies.retain(|path| file_name(path).starts_with("version-"));
        self.clear(
            "copies of the database from before a migration".into(),
            copies,
        )
        .await?;

        let mut files = self.old_files_in(layout.sandboxes()).await?;
        files.retain(|path| path.is_file() && path != self.shared.executors.helper());
        let is_a_seed = |path: &PathBuf| file_name(path).starts_with(SEED_PREFIX);
        let is_for_guests = |path: &PathBuf| file_name(path).starts_with(GUEST_PREFIX);
        let (seeds, others): (_, Vec<_>) = files.into_iter().partition(is_a_seed);
        let (for_guests, helpers) = others.into_iter().partition(is_for_guests);
        self.clear("saved microVMs and the disks of images".into(), for_guests)
            .await?;
        self.clear("files from the images of services".into(), seeds)
            .await?;
        self.clear("the helpers of earlier versions".into(), helpers)
            .await
    }

    async fn logs_and_plans(&mut self) -> Result<()> {
        let layout = &self.shared.layout;
        let mut files_by_job: BTreeMap<JobId, Vec<PathBuf>> = BTreeMap::new();
        for log in self.old_files_in(layout.logs()).await? {
            let step: Option<StepId> = log.file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            if let Some(step) = step {
                files_by_job.entry(step.run.job).or_default().push(log);
            }
        }

        for plan in self.old_files_in(layout.plans()).await? {
            let Ok(digest) = file_name(&plan).try_into() else {
                continue;
            };
            match self.shared.store.job_of_plan(digest).await? {
                Some(job) => files_by_job.entry(job).or_default().push(plan),
                None if is_older(&plan, SystemTime::now() - UNCLAIMED_PLAN_AGE) => {
                    self.clear("a plan that was never stored".into(), vec![plan])
                        .await?;
                }
                None => {}
            }
        }

        for (job, files) in files_by_job {
            if self.expire(job).await? {
                self.clear(format!("the logs and plans of job {job}"), files)
                    .await?;
            }
        }
        Ok(())
    }

    /// Returns true if the job's files may go. The job is first marked as having lost them.
    async fn expire(&self, id: JobId) -> Result<bool> {
        let job = match self.shared.store.job(id).await {
            Err(store::Error::NoJob(_)) => return Ok(false),
            job => job?,
        };
        let is_old = job.updated_at < Timestamp::try_from(self.cutoff)?;
        let is_in_use = self.shared.tasks.has(id) || self.shared.shells.has(job.run());
        if !is_old || !job.progress.is_settled() || is_in_use {
            return Ok(false);
        }

        let is_marked = job.progress.counts.expired_runs == job.progress.run;
        if is_marked || self.dry_run {
            return Ok(true);
        }
        Ok(self
            .shared
            .store
            .apply_if_unchanged(&job, Event::Expired)
            .await?)
    }

    async fn old_files_in(&self, directory: PathBuf) -> io::Result<Vec<PathBuf>> {
        let cutoff = self.cutoff;
        blocking(move || {
            let names = names_in::<PathBuf>(&directory)?;
            let paths = names.into_iter().map(|name| directory.join(name));
            Ok(paths.filter(|path| is_older(path, cutoff)).collect())
        })
        .await
    }

    async fn clear(&mut self, what: String, paths: Vec<PathBuf>) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }

        let bytes = size_on_disk(paths.clone()).await?;
        self.found.push(Garbage { what, bytes });
        if !self.dry_run {
            blocking(move || paths.iter().try_for_each(|path| remove_any(path))).await?;
        }
        Ok(())
    }
}

fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

fn is_older(path: &Path, cutoff: SystemTime) -> bool {
    let modified = fs::symlink_metadata(path).and_then(|file| file.modified());
    modified.is_ok_and(|at| at < cutoff)
}

/// A link counts as itself, and is not followed.
async fn size_on_disk(mut paths: Vec<PathBuf>) -> io::Result<u64> {
    blocking(move || {
        let mut bytes = 0;
        while let Some(path) = paths.pop() {
            let Ok(file) = fs::symlink_metadata(&path) else {
                continue;
            };
            bytes += file.blocks() * 512;
            if file.is_dir()
                && let Ok(entries) = fs::read_dir(path)
            {
                paths.extend(entries.flatten().map(|entry| entry.path()));
            }
        }
        Ok(bytes)
    })
    .await
}
