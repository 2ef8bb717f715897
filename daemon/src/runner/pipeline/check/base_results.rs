//! Remembers what `verify` did on a base, so that the next job on that base need not run it again.
//!
//! The results are files in the repository's mirror. Like the mirror, they are only a cache.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::NamedTempFile;

use crate::{
    domain::{ids::Digest, job::checks::Check, proof::Outcome},
    os::files::blocking,
    runner::pipeline::context::RunContext,
};

/// Dependencies and the date can change a result, so it is not believed for ever.
const LIFETIME: Duration = Duration::from_hours(24);
/// A failure may have been chance, and it counts in favour of every change on that base.
const LIFETIME_OF_A_FAILURE: Duration = Duration::from_hours(1);
const DIRECTORY: &str = "base-results";

/// The place of one base's result, under one set of commands and one sandbox.
pub struct BaseResult {
    directory: PathBuf,
    name: Digest,
}

impl BaseResult {
    /// Returns the place for the result of `check` on the run's base.
    pub fn of(run: &RunContext<'_>, check: &Check) -> Self {
        let steps: Vec<_> = check
            .steps()
            .into_iter()
            .map(|(_, spec)| (&spec.command, spec.timeout, &spec.confinement, spec.git))
            .collect();
        let workflow = &run.repo.config.workflow;
        let checkout = (&workflow.submodules, workflow.lfs_bytes);
        let key = serde_json::json!([
            run.job.progress.base_of_the_checks().commit,
            checkout,
            steps,
            check.spec.env
        ]);

        Self {
            directory: run.repo.mirror.directory().join(DIRECTORY),
            name: Digest::of(key.to_string()),
        }
    }

    /// Returns the result, if one was kept and is still fresh.
    pub async fn recall(&self) -> Option<Outcome> {
        let file = self.directory.join(self.name.as_str());
        let read = move || {
            let outcome: Outcome = serde_json::from_slice(&fs::read(&file)?)?;
            let lifetime = if outcome.passed() {
                LIFETIME
            } else {
                LIFETIME_OF_A_FAILURE
            };
            io::Result::Ok(is_fresh(&file, lifetime).then_some(outcome))
        };
        blocking(read).await.ok().flatten()
    }

    /// Keeps `on_base`, unless it may have been chance, and removes the results that are too old.
    ///
    /// A failure is kept only if the change passed at the same time. Otherwise the cause may have
    /// been an outage, and a later change would seem to have cured it.
    pub async fn keep(self, on_base: &Outcome, on_commit: &Outcome) {
        let is_the_bases_own = on_base.failed_in_tests() && on_commit.passed();
        if !on_base.passed() && !is_the_bases_own {
            return;
        }

        let on_base = on_base.clone();
        if let Err(error) = blocking(move || self.write(&on_base)).await {
            tracing::warn!("cannot keep the base's result: {error}");
        }
    }

    fn write(&self, outcome: &Outcome) -> io::Result<()> {
        fs::create_dir_all(&self.directory)?;
        let mut draft = NamedTempFile::new_in(&self.directory)?;
        draft.write_all(&serde_json::to_vec(outcome)?)?;
        draft.persist(self.directory.join(self.name.as_str()))?;

        for entry in fs::read_dir(&self.directory)? {
            let file = entry?.path();
            if !is_fresh(&file, LIFETIME) {
                // Another job may have removed the file first.
                fs::remove_file(file).ok();
            }
        }
        Ok(())
    }
}

fn is_fresh(file: &Path, lifetime: Duration) -> bool {
    let written = file.metadata().and_then(|metadata| metadata.modified());
    written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age < lifetime))
}
