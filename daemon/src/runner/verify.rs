//! Runs the operator's tests on a fresh checkout of a commit. Nothing of the worker's is there but that commit.

use std::{
    fs::File,
    io::{
        Read, Seek, SeekFrom, {self},
    },
    path::Path,
};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::{Repo, Runner};
use crate::{
    domain::{
        ids::{Sha, Step, StepId},
        job::{Event, Job, verification::Verification},
        sandbox::StepSpec,
    },
    git::Checkout,
    os::files::{blocking, remove_tree},
    store::Actor,
};

/// How much of a failure's log the next attempt is shown.
const OUTPUT: u64 = 32 << 10;

impl Runner {
    /// Returns the job with its verification. `plan` has the objects of `commit`.
    pub(super) async fn verify(
        &self,
        repo: &Repo,
        job: &Job,
        spec: &StepSpec,
        (commit, plan): (&Sha, &Path),
        obsolete: &CancellationToken,
    ) -> Result<Job> {
        let Some(chore) = spec
            .verify
            .as_ref()
            .filter(|_| job.verification().is_none())
        else {
            return Ok(job.clone());
        };
        let trial = async |steps, head| {
            let checkout = Checkout {
                head,
                files: head,
                plan: Some(plan),
                masked: &[],
            };
            self.trial(repo, job, spec, steps, checkout, obsolete).await
        };
        let failed = trial([Step::VerifySetup, Step::Verify], commit).await?;
        let known = job
            .progress
            .latest_run
            .verification
            .as_ref()
            .and_then(|earlier| earlier.fails_on_base);
        let (step, mut failure) = failed.unzip();
        let (mut fails_on_base, mut breaks_setup) = (known, step == Some(Step::VerifySetup));
        if let (Some(failure), true) = (&mut failure, known.is_none() || breaks_setup) {
            match trial(
                [Step::BaseSetup, Step::BaseVerify],
                &job.progress.base.commit,
            )
            .await?
            {
                // That says nothing of the tests, and may be a registry's bad minute.
                Some((Step::BaseSetup, _)) => {
                    *failure += ". `setup` fails on the base commit";
                    breaks_setup = false;
                }
                on_base => fails_on_base = Some(on_base.is_some()),
            }
        }
        let step = job.run().step(step.unwrap_or(Step::Verify));
        let verification = Verification {
            command: chore.command.join(" "),
            failure,
            step,
            fails_on_base,
            breaks_setup,
        };
        Ok(self
            .store
            .apply(Actor::Daemon, job.id, Event::Verified { verification })
            .await?)
    }

    /// Returns the step that failed, and how.
    async fn trial(
        &self,
        repo: &Repo,
        job: &Job,
        spec: &StepSpec,
        steps: [Step; 2],
        checkout: Checkout<'_>,
        obsolete: &CancellationToken,
    ) -> Result<Option<(Step, String)>> {
        let (executor, site) = (
            self.executors.of(&spec.confinement),
            self.layout.volume(job.run().step(steps[1])),
        );
        let clear = async || {
            for step in steps {
                executor
                    .remove(crate::sandbox::Resource::Step(job.run().step(step)))
                    .await?;
            }
            let directory = site.dirs.root.clone();
            anyhow::Ok(blocking(move || remove_tree(&directory)).await?)
        };
        // An earlier daemon may have begun this.
        clear().await?;
        self.create_volume(&site, spec).await?;
        self.check_out((repo, job, spec), &site.dirs.checkout(), checkout, &[])
            .await
            .context("cannot check out the commit to verify")?;
        let mut failed = None;
        for (step, chore) in steps.into_iter().zip([&spec.setup, &spec.verify]) {
            if let (Some(chore), None) = (chore, &failed) {
                failed = self
                    .run_chore(repo, job, spec, (step, chore), obsolete)
                    .await?
                    .map(|failure| (step, failure));
            }
        }
        clear().await?;
        Ok(failed)
    }

    pub(super) fn end_of_log(&self, step: StepId) -> io::Result<String> {
        let (mut log, mut bytes) = (File::open(self.layout.log(step))?, Vec::new());
        log.seek(SeekFrom::Start(
            log.metadata()?.len().saturating_sub(OUTPUT),
        ))?;
        log.read_to_end(&mut bytes)?;
        let mut text = String::from_utf8_lossy(&bytes).replace('\0', "");
        self.scanner().mask(&mut text);
        Ok(text)
    }
}
