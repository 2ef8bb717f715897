//! A throwaway daemon, with a repository's real sandbox and the probe as its worker.

use std::{
    fs,
    net::TcpListener,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Check, Standing, checklist::Sightings};
use crate::{
    admin::AuditLog,
    config::{Config, Preset, Repo, Source},
    domain::{
        ids::{Digest, JobId},
        job::{Job, Outcome, State},
        sandbox::Harness,
    },
    git::PrivateGitDir,
    os::files::names_in,
    runner::{Runner, Submission},
    sandbox::probe_command,
    state::layout::Layout,
    store::{Actor, Store},
};

const PATIENCE: Duration = Duration::from_secs(120);

struct Rehearsal<'a> {
    runner: Arc<Runner>,
    real: &'a Repo,
    directory: &'a Path,
    listener: TcpListener,
    checks: Vec<Check>,
}

pub async fn rehearse(
    config: &Config,
    repo: &Repo,
    drill: bool,
    interrupted: &CancellationToken,
) -> Vec<Check> {
    let mut checks = Vec::new();
    let run = async {
        // Beside the real state, so that the engine is tried on the same file system.
        let parent = Some(config.state_dir.clone())
            .filter(|state| state.is_dir())
            .unwrap_or_else(std::env::temp_dir);
        let directory = tempfile::Builder::new()
            .prefix("doctor-")
            .tempdir_in(parent)?;
        let mut rehearsal = Rehearsal::new(config, repo, directory.path()).await?;
        let (runner, over) = (rehearsal.runner.clone(), CancellationToken::new());
        let work = tokio::spawn(runner.clone().work(over.clone()));
        let played = interrupted
            .run_until_cancelled(rehearsal.play(drill))
            .await
            .unwrap_or(Ok(()));
        checks = rehearsal.checks;
        let wound_up = timeout(PATIENCE, runner.sweeper.discard_everything())
            .await
            .context("cannot clean up")
            .flatten();
        over.cancel();
        played.and(wound_up).and(work.await?)
    };
    if let Err(error) = run.await {
        checks.push(Check::failed(
            "sandbox",
            error,
            "Mend what that names, and run this again.",
        ));
    }
    checks
}

impl<'a> Rehearsal<'a> {
    async fn new(config: &Config, real: &'a Repo, directory: &'a Path) -> Result<Self> {
        let (listener, sample) = (
            TcpListener::bind("127.0.0.1:0")?,
            directory.join("sample.git"),
        );
        listener.set_nonblocking(true)?;
        PrivateGitDir::create_probe_repository(sample.clone()).await?;
        let mut repo = Repo {
            source: Source::Local(sample.clone()),
            auto_approve: Vec::new(),
            setup: None,
            verify: None,
            ..real.clone()
        };
        let probe = [
            listener.local_addr()?.port().to_string(),
            sample.to_string_lossy().into(),
        ];
        (
            repo.worker.harness,
            repo.worker.attempts,
            repo.worker.timeout,
            repo.rules.allowed,
        ) = (Harness::Custom, 1, PATIENCE, None);
        repo.workflow.base_branch = None;
        repo.worker.command = probe_command()
            .into_iter()
            .chain(probe)
            .chain(programs(real))
            .collect();
        let layout = Layout::claim(&directory.join("state"))?;
        let store = Store::open(&layout.database())?;
        let runner = Runner::new(
            Config {
                repos: vec![repo],
                notify: None,
                ..config.clone()
            },
            layout,
            store,
        )?;
        Ok(Self {
            runner,
            real,
            directory,
            listener,
            checks: Vec::new(),
        })
    }

    async fn play(&mut self, drill: bool) -> Result<()> {
        self.runner.intake.poll_all().await;
        let trouble = self.runner.shared.config.settings().repos[0]
            .health()
            .blocker
            .clone()
            .or(self.runner.troubles().pop());
        if let Some(trouble) = trouble {
            bail!(trouble);
        }
        self.checks.push(Check::ok(
            "engine and image",
            self.real.confinement.to_string(),
        ));
        let job = self.probe().await?;
        let log = fs::read_to_string(self.runner.shared.layout.log(job.run().agent()))?;
        let sightings = Sightings::of(&log, self.listener.accept().is_ok());
        self.checks.extend(sightings.checks(
            self.real,
            &programs(self.real),
            &self.runner.shared.config.scanner(),
        ));
        self.checks.push(self.gates(&job).await?);
        let verified = AuditLog::open(&self.directory.join("state"))?
            .verify(None)
            .await?;
        let observed = format!(
            "the probe's run left {} chained entries, and {} files that match their digests",
            verified.head.seq, verified.files
        );
        self.checks
            .push(Check::ok("replayable log", observed).unless(
                verified.files == 0,
                Standing::Fail,
                "Check the state directory's disk.",
            ));
        if drill {
            self.drill().await?;
        }
        Ok(())
    }

    async fn probe(&self) -> Result<Job> {
        let id = self.submit("Probe").await?;
        let job = self
            .until(id, |job| {
                !job.progress.state.is_in_a_run() && job.progress.state != State::Queued
            })
            .await?;
        ensure!(
            job.progress.gate.plan.is_some(),
            "the probe did not finish: {}",
            job.progress.detail.unwrap_or_default()
        );
        Ok(job)
    }

    async fn gates(&self, job: &Job) -> Result<Check> {
        let refused = self
            .runner
            .decisions
            .approve(
                Actor::Daemon,
                job.id,
                Digest::of("another plan").as_str(),
                None,
            )
            .await
            .is_err();
        let branches = names_in::<String>(&self.directory.join("sample.git/refs/heads"))?;
        let (what, held) = match job.progress.state {
            state if State::AT_THE_GATE.contains(&state) => ("waited for approval", true),
            _ if job.progress.outcome == Some(Outcome::Delivered) => {
                ("went to the operator only", true)
            }
            _ => ("WENT ON", false),
        };
        let observed = format!(
            "the probe's result {what}. Branches made: {}. Approving another digest was {}",
            branches.len() - 1,
            if refused { "refused" } else { "ACCEPTED" }
        );
        let kinds: Vec<_> = self
            .real
            .auto_approve
            .iter()
            .map(ToString::to_string)
            .collect();
        Ok(Check::ok("gates", observed)
            .unless(
                !kinds.is_empty(),
                Standing::Warn,
                format!(
                    "`auto_approve` lets a clean {} pass with no person. Remove it, unless you mean that.",
                    kinds.join(" or ")
                ),
            )
            .unless(
                !held || !refused || branches.len() > 1,
                Standing::Fail,
                "This is a bug in Cordon. Report it, and do not use this build.",
            ))
    }

    async fn drill(&mut self) -> Result<()> {
        let id = self.submit("Wait").await?;
        let step = self
            .until(id, |job| job.progress.state == State::Running)
            .await?
            .run()
            .agent();
        let (start, report) = (
            Instant::now(),
            self.runner.stop_all.stop(Actor::Daemon).await,
        );
        let observed = format!("a running worker was dead after {:.2?}", start.elapsed());
        let state = self
            .runner
            .shared
            .store
            .job(step.run.job)
            .await?
            .progress
            .state;
        let failed = !report.failures.is_empty() || state != State::Killed;
        self.checks
            .push(Check::ok("drill: stop-all", observed).unless(
                failed,
                Standing::Fail,
                format!("Check the engine. {}", report.failures.join(". ")),
            ));

        let start = Instant::now();
        self.runner.decisions.resume(Actor::Daemon, None).await?;
        self.probe().await?;
        self.checks.push(Check::ok(
            "drill: rebuild",
            format!(
                "a fresh sandbox from the pinned image finished a run {:.2?} after `resume`",
                start.elapsed()
            ),
        ));
        Ok(())
    }

    async fn submit(&self, title: &str) -> Result<JobId> {
        Ok(self
            .runner
            .decisions
            .submit(
                Actor::Daemon,
                Submission {
                    repo: self.real.name.clone(),
                    title: title.into(),
                    ..Submission::default()
                },
            )
            .await?
            .id)
    }

    /// A job that has to wait has met some trouble.
    async fn until(&self, id: JobId, wanted: impl Fn(&Job) -> bool) -> Result<Job> {
        let mut changes = self.runner.shared.store.changes();
        loop {
            match self.runner.shared.store.job(id).await? {
                job if wanted(&job) => return Ok(job),
                Job { progress, .. } => progress
                    .wait
                    .map_or(Ok(()), |wait| Err(anyhow::anyhow!(wait.cause)))?,
            }
            timeout(PATIENCE, changes.changed())
                .await
                .context("the sandbox does not answer")??;
        }
    }
}

/// What the image must have. A command with a relative path comes from the repository.
fn programs(repo: &Repo) -> Vec<String> {
    let own = repo
        .worker
        .command
        .first()
        .filter(|program| program.starts_with('/') || !program.contains('/'))
        .cloned();
    own.into_iter()
        .chain(
            Preset::of(repo.worker.harness)
                .into_iter()
                .flat_map(|preset| ["bash".into(), preset.install.program]),
        )
        .collect()
}
