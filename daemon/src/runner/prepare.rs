//! Makes a run's workspace and starts its sandbox, side by side.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::{Repo, Runner, compare::Comparison, intake::revocation, queue::Stage};
use crate::{
    config::Preset,
    domain::{
        ids::Sha,
        job::{Job, Kind, Reason},
        policy,
        sandbox::Harness,
        tier::Tier,
        transition::Event,
    },
    files::{Owner, blocking},
    git::{GitError, Scratch},
    harness::{self, prompt::Policy},
    outbound,
    sandbox::{CA_FILE, Inputs},
    store::Actor,
};

impl Runner {
    pub(super) async fn prepare(
        &self,
        repo: &Repo,
        mut job: Job,
        obsolete: &CancellationToken,
    ) -> Result<Stage> {
        let step = job.run().agent();
        let (spec, _) = self.store.step(step).await?;
        if !policy::may_run(&job.origin, &spec.confinement) {
            let detail = "someone without write access wrote part of the request, so it cannot run on the host. \
                          Give the repository a container, then retry";
            return Ok(Event::flag(Reason::StrangerOnHost, detail).into());
        }
        let executor = self.executors.of(&spec.confinement);
        let (mut inputs, workspace) = (self.layout.inputs(job.run()), self.layout.workspace(job.run()));
        create_empty(&inputs, executor.owner()).context("cannot create the workspace")?;
        inputs.model_token = spec.model.as_ref().map(|_| self.mint_token(job.run())).transpose()?;
        // A proxy of the host's may open TLS, and the worker's tools must then trust it as the host does.
        if spec.confinement.allowlist().is_some()
            && let Some(authorities) = outbound::host_authorities()?
        {
            fs::write(inputs.control.join(CA_FILE), authorities)?;
        }

        let briefing = obsolete.run_until_cancelled(self.brief(repo, &mut job, spec.tier)).await;
        let (prompt, merge_base) = match briefing.unwrap_or(Ok(Err(Event::Interrupted)))? {
            Ok(briefing) => briefing,
            Err(event) => return Ok(event.into()),
        };
        let controls = {
            let (directory, job, merge_base) = (inputs.control.clone(), job.clone(), merge_base.clone());
            blocking(move || harness::write_control_files(&directory, &job, merge_base.as_ref(), &prompt))
        };
        let controls = controls.await.context("cannot write the control files")?;

        // The start is never cut short, so that the sweep finds what it made.
        let check_out = async {
            let masked = Preset::of(spec.harness).map(|preset| preset.masked).unwrap_or_default();
            workspace.check_out(&repo.mirror, &job.progress.base.commit, &masked, executor.owner()).await?;
            if job.origin.kind == Kind::Review {
                workspace.fingerprint().await?;
            }
            Ok::<_, GitError>(())
        };
        let (started, checked_out) =
            tokio::join!(executor.start(step, &spec, &inputs), obsolete.run_until_cancelled(check_out));
        match checked_out {
            None => return Ok(Event::Interrupted.into()),
            Some(Err(error)) if error.is_about_the_data() => {
                return Ok(
                    Event::flag(Reason::UnusableCommit, format!("it cannot be checked out: {error}")).into()
                );
            }
            Some(checked_out) => checked_out.context("cannot check out the repository")?,
        }
        started?;
        Ok(self.store.start_step(step, controls, merge_base).await?.into())
    }

    /// Fetches what the run needs, and returns its prompt and a review's merge base. The inner error ends the run.
    async fn brief(
        &self,
        repo: &Repo,
        job: &mut Job,
        tier: Tier,
    ) -> Result<Result<(String, Option<Sha>), Event>> {
        let request = self.store.request(job.id).await?;
        let config = Policy {
            instructions: repo.config.worker.instructions.as_deref(),
            read_only: !tier.lets_the_worker_write(),
        };
        if job.origin.kind == Kind::Fix {
            if let Some(event) = self.fetch_base(repo, job).await? {
                return Ok(Err(event));
            }
            // A preset reads nothing that the repository supplies, so its notes come through the prompt.
            let notes = match repo.config.worker.harness {
                Harness::Custom => None,
                _ => {
                    Scratch::create(self.layout.private_git(job.run()), &repo.mirror, None)?
                        .notes_for_agents(&job.progress.base.commit)
                        .await?
                }
            };
            return Ok(Ok((harness::prompt::fix(job, &request, config, notes.as_deref()), None)));
        }
        let Comparison { merge_base, files, patch } = match self.compare(repo, job).await? {
            Ok(comparison) => comparison,
            Err(event) => return Ok(Err(event)),
        };
        let earlier = self.last_review(job).await?;
        Ok(Ok((harness::prompt::review(job, &request, config, &files, &patch, earlier)?, Some(merge_base))))
    }

    /// Makes sure that the mirror has the job's base, or returns the event that ends the run.
    async fn fetch_base(&self, repo: &Repo, job: &mut Job) -> Result<Option<Event>> {
        if job.progress.renew_base {
            let repository = repo.open(&self.store).await?;
            if let Some(event) = revocation(repo, &repository, job).await? {
                return Ok(Some(event));
            }
            let base = repo.fetch_base(&repository).await?;
            *job = self.store.apply(Actor::Daemon, job.id, Event::BaseRenewed { base }).await?;
        }
        let base = &job.progress.base;
        if !repo.mirror.pin(job.id, &base.commit).await? {
            // The mirror is only a cache, and may have been deleted.
            repo.mirror.fetch(&repo.open(&self.store).await?.remote, &base.branch).await?;
            if !repo.mirror.pin(job.id, &base.commit).await? {
                let detail = "the commit that it starts from is gone. Retry it, to start from today's";
                return Ok(Some(Event::flag(Reason::Stale, detail)));
            }
        }
        Ok(None)
    }
}

fn create_empty(inputs: &Inputs, owner: Option<Owner>) -> io::Result<()> {
    for directory in [&inputs.workspace, &inputs.workspace.join(".git"), &inputs.control, &inputs.output] {
        fs::create_dir_all(directory)?;
        fs::set_permissions(directory, Permissions::from_mode(0o755))?;
    }
    owner.map_or(Ok(()), |owner| owner.take(&inputs.workspace).and(owner.take(&inputs.output)))
}
