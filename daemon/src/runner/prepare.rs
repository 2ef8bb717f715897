//! Makes a run's workspace and starts its sandbox, side by side.

use std::{fs, io};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::{
    Repo, Runner, compare::Comparison, inspect::worker_failed, revocation::revocation, stage::Stage,
};
use crate::{
    config::Preset,
    domain::{
        ids::{Digest, Sha, Step},
        job::{Base, Event, Job, Kind, Reason},
        policy,
        sandbox::{Harness, StepSpec},
    },
    git::{Checkout, GitError, PrivateGitDir},
    harness::{
        prompt::{Background, Policy},
        {self},
    },
    os::files::{allow_owner, blocking, remove_any},
    sandbox::RESULT_FILE,
    store::Actor,
};

struct Briefing {
    prompt: String,
    merge_base: Option<Sha>,
    /// The paths that a fork changed.
    by_a_fork: Vec<String>,
}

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
        let (volume, workspace) = (
            self.layout.volume(step),
            self.layout.agent_dirs(job.run()).checkout(),
        );
        self.create_volume(&volume, &spec).await?;
        let token = spec
            .model
            .as_ref()
            .map(|_| self.mint_token(job.run()))
            .transpose()?;

        let briefing = obsolete
            .run_until_cancelled(self.brief(repo, &mut job, &spec))
            .await;
        let Briefing {
            prompt,
            merge_base,
            by_a_fork,
        } = match briefing.unwrap_or(Ok(Err(Event::Interrupted)))? {
            Ok(briefing) => briefing,
            Err(event) => return Ok(event.into()),
        };
        let controls = {
            let (directory, job, merge_base) =
                (volume.dirs.control(), job.clone(), merge_base.clone());
            blocking(move || {
                harness::write_control_files(&directory, &job, merge_base.as_ref(), &prompt)
            })
        };
        let controls = controls.await.context("cannot write the control files")?;

        let masked = Preset::of(spec.harness)
            .map(|preset| preset.masked)
            .unwrap_or_default();
        let (head, plan) = (
            &job.progress.base.commit,
            job.progress
                .next_run
                .starts_from
                .as_ref()
                .map(|plan| self.layout.plan(plan)),
        );
        let files = match &job.progress.next_run.starts_from {
            Some(plan) => self.commit_of(plan).await?.1,
            None => head.clone(),
        };
        let check_out = async {
            let checkout = Checkout {
                head,
                files: &files,
                plan: plan.as_deref(),
                masked: &masked,
            };
            self.remark(
                &job,
                self.check_out((repo, &job, &spec), &workspace, checkout, &by_a_fork)
                    .await?,
            )?;
            if !job.origin.kind.changes_code() {
                workspace.fingerprint().await?;
            }
            anyhow::Ok(())
        };
        // A start is never cut short, so that the sweep finds what it made.
        let start = async |now: bool| {
            if now {
                executor.start(step, &spec, &volume, token.as_deref()).await
            } else {
                Ok(())
            }
        };
        let (started, checked_out) = tokio::join!(
            start(spec.setup.is_none()),
            obsolete.run_until_cancelled(check_out)
        );
        match checked_out {
            None => return Ok(Event::Interrupted.into()),
            Some(Err(error))
                if error
                    .downcast_ref()
                    .is_some_and(GitError::is_about_the_data) =>
            {
                return Ok(Event::flag(
                    Reason::UnusableCommit,
                    format!("it cannot be checked out: {error}"),
                )
                .into());
            }
            Some(checked_out) => checked_out.context("cannot check out the repository")?,
        }
        started?;
        if let Some(failure) = self.set_up(repo, &job, &spec, &masked, obsolete).await? {
            return Ok(worker_failed(repo, failure, None).into());
        }
        start(spec.setup.is_some()).await?;
        Ok(self
            .store
            .start_step(step, controls, merge_base)
            .await?
            .into())
    }

    /// Runs `setup`, and makes what it leaves the worker's starting point. Returns how it failed.
    async fn set_up(
        &self,
        repo: &Repo,
        job: &Job,
        spec: &StepSpec,
        masked: &[String],
        obsolete: &CancellationToken,
    ) -> Result<Option<String>> {
        let Some(setup) = &spec.setup else {
            return Ok(None);
        };
        if let Some(failure) = self
            .run_chore(repo, job, spec, (Step::Setup, setup), obsolete)
            .await?
        {
            return Ok(Some(failure));
        }
        let (workspace, output) = (
            self.layout.agent_dirs(job.run()).checkout(),
            self.layout.agent_dirs(job.run()).output(),
        );
        // A result must be the worker's own.
        allow_owner(&output, &fs::symlink_metadata(&output)?, 0o700)?;
        blocking(move || remove_any(&output.join(RESULT_FILE))).await?;
        let is_checked = !job.origin.kind.changes_code();
        let changed = if is_checked {
            workspace.mutations().await?.sentence("`setup`")
        } else {
            None
        };
        match workspace.settle(masked).await {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                return Ok(Some(format!("`setup` {error}")));
            }
            settled => settled.context("cannot read the workspace")?,
        }
        if is_checked {
            workspace.fingerprint().await?;
        }
        self.remark(
            job,
            changed
                .map(|changed| format!("The worker did not see the commit as it is: {changed}.")),
        )?;
        Ok(None)
    }

    /// A stored plan's base and commit.
    pub(super) async fn commit_of(&self, plan: &Digest) -> Result<(Sha, Sha)> {
        let plan = self
            .store
            .open_plan(plan.clone())
            .await?
            .context("an earlier plan is gone")?;
        Ok((
            plan.base.commit.clone(),
            plan.commit()
                .context("an earlier plan has no commit")?
                .clone(),
        ))
    }

    /// Fetches what the run needs, and writes its prompt. The inner error ends the run.
    async fn brief(
        &self,
        repo: &Repo,
        job: &mut Job,
        spec: &StepSpec,
    ) -> Result<Result<Briefing, Event>> {
        let request = self.store.request(job.id).await?;
        let verify = spec.verify.as_ref().map(|verify| verify.command.join(" "));
        let config = Policy {
            instructions: repo.config.worker.instructions.as_deref(),
            read_only: !spec.tier.lets_the_worker_write(),
            verify: verify.as_deref(),
        };
        if job.origin.kind != Kind::Review {
            if let Some(event) = self.fetch_base(repo, job).await? {
                return Ok(Err(event));
            }
            let (scratch, base) = (
                PrivateGitDir::create(
                    self.layout.agent_dirs(job.run()).private_git(),
                    &repo.mirror,
                    None,
                )?,
                &job.progress.base.commit,
            );
            // A preset reads nothing that the repository supplies, so its notes come through the prompt.
            let notes = match repo.config.worker.harness {
                Harness::Custom => None,
                _ => scratch.notes_for_agents(base).await?,
            };
            let template = self.template(job).await?;
            let failed = job
                .progress
                .latest_run
                .verification
                .as_ref()
                .filter(|verification| verification.failure.is_some());
            let test_output = failed.and_then(|failed| self.end_of_log(failed.step).ok());
            let prompt = harness::prompt::task(
                job,
                &request,
                config,
                Background {
                    notes,
                    template,
                    test_output,
                },
            );
            return Ok(Ok(Briefing {
                prompt,
                merge_base: None,
                by_a_fork: Vec::new(),
            }));
        }
        let Comparison {
            merge_base,
            files,
            patch,
        } = match self.compare(repo, job).await? {
            Ok(comparison) => comparison,
            Err(event) => return Ok(Err(event)),
        };
        let earlier = self.last_review(job).await?;
        let prompt = harness::prompt::review(job, &request, config, &files, &patch, earlier)?;
        let by_a_fork = files
            .into_iter()
            .filter(|_| job.origin.is_fork())
            .map(|file| file.path)
            .collect();
        Ok(Ok(Briefing {
            prompt,
            merge_base: Some(merge_base),
            by_a_fork,
        }))
    }

    /// The repository's template, if the job opens a pull request.
    pub(super) async fn template(&self, job: &Job) -> Result<Option<String>, GitError> {
        match (job.origin.kind, &job.origin.issue) {
            (Kind::Fix, Some(_)) => {
                self.layout
                    .agent_dirs(job.run())
                    .checkout()
                    .scratch
                    .template(&job.progress.base.commit)
                    .await
            }
            _ => Ok(None),
        }
    }

    /// Makes sure that the mirror has the job's base, or returns the event that ends the run.
    async fn fetch_base(&self, repo: &Repo, job: &mut Job) -> Result<Option<Event>> {
        let revises = job.origin.kind == Kind::Revise;
        if job.progress.next_run.renew_base || revises {
            let repository = repo.open(&self.store).await?;
            if let Some(event) = revocation(repo, &repository, job).await? {
                return Ok(Some(event));
            }
            let base = match job.progress.next_run.starts_from {
                Some(_) => job.progress.base.clone(),
                None if revises => {
                    match repo
                        .mirror
                        .fetch(&repository.remote, &job.progress.base.branch)
                        .await?
                    {
                        Some(commit) => Base {
                            commit,
                            ..job.progress.base.clone()
                        },
                        None => {
                            return Ok(Some(Event::Withdrawn {
                                why: "the pull request's branch is gone".into(),
                            }));
                        }
                    }
                }
                None => repo.fetch_base(&repository).await?,
            };
            *job = self
                .store
                .apply(Actor::Daemon, job.id, Event::BaseRenewed { base })
                .await?;
        }
        let base = &job.progress.base;
        if !repo.mirror.pin(job.id, &base.commit).await? {
            // The mirror is only a cache, and may have been deleted.
            repo.mirror
                .fetch(&repo.open(&self.store).await?.remote, &base.branch)
                .await?;
            if !repo.mirror.pin(job.id, &base.commit).await? {
                let detail =
                    "the commit that it starts from is gone. Retry it, to start from today's";
                return Ok(Some(Event::flag(Reason::Stale, detail)));
            }
        }
        Ok(None)
    }
}
