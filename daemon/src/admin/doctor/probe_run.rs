//! Runs the probe as the worker of a throwaway daemon, in a repository's real sandbox.

use std::{
    collections::HashSet,
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{checklist::ProbeReport, diagnosis::Diagnosis, gates::GateTrial, throwaway};
use crate::{
    admin::audit::AuditLog,
    config::{Config, Preset, Repo, Source},
    domain::{
        ids::{Digest, JobId},
        job::{Job, State},
        policy::AutoApproval,
        sandbox::{Harness, Sandbox},
    },
    git::PrivateGitDir,
    os::files::names_in,
    runner::{Runner, Submission},
    sandbox::probe_command,
    store::Actor,
};

/// How long the doctor waits for any one thing.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Tries `sandbox`, which is the sandbox of `repo`, and cleans up afterwards.
///
/// An error ends the list, as a failed diagnosis. The real forge and state are not touched.
pub async fn run(
    config: &Config,
    repo: &Repo,
    sandbox: &Sandbox,
    drill: bool,
    interrupted: &CancellationToken,
) -> Vec<Diagnosis> {
    let mut diagnoses = Vec::new();
    let running = async {
        let probe_run = ProbeRun::new(config, repo, sandbox).await?;
        probe_run.run(drill, interrupted, &mut diagnoses).await
    };

    if let Err(error) = running.await {
        let remedy = "Fix what that message names, and run this again.";
        diagnoses.push(Diagnosis::failed("sandbox", error, remedy));
    }
    diagnoses
}

/// The throwaway daemon, with its sample repository.
struct ProbeRun<'a> {
    runner: Arc<Runner>,
    /// The repository as the operator configured it.
    real: &'a Repo,
    sandbox: &'a Sandbox,
    sample: PathBuf,
    /// Listens on the host's loopback, which the probe must not be able to reach.
    listener: TcpListener,
    _directory: TempDir,
}

impl<'a> ProbeRun<'a> {
    async fn new(config: &Config, real: &'a Repo, sandbox: &'a Sandbox) -> Result<Self> {
        let directory = throwaway::directory(config)?;
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let sample = directory.path().join("sample.git");
        PrivateGitDir::create_probe_repository(sample.clone()).await?;

        let repo = probe_repo(real, &sample, listener.local_addr()?.port());
        Ok(Self {
            runner: throwaway::runner(config, repo, &directory)?,
            real,
            sandbox,
            sample,
            listener,
            _directory: directory,
        })
    }

    /// Starts the daemon, examines it, and removes its sandboxes whatever happened.
    async fn run(
        &self,
        drill: bool,
        interrupted: &CancellationToken,
        diagnoses: &mut Vec<Diagnosis>,
    ) -> Result<()> {
        let stopping = CancellationToken::new();
        let work = tokio::spawn(self.runner.clone().work(stopping.clone()));
        let examined = interrupted
            .run_until_cancelled(self.examine(drill, diagnoses))
            .await;

        let cleaned = timeout(TIME_LIMIT, self.runner.sweeper.discard_everything()).await;
        stopping.cancel();
        let worked = work.await?;

        examined.unwrap_or(Ok(()))?;
        cleaned.context("cannot clean up")??;
        worked
    }

    async fn examine(&self, drill: bool, diagnoses: &mut Vec<Diagnosis>) -> Result<()> {
        diagnoses.push(self.engine_and_image().await?);

        let job = self.run_probe().await?;
        diagnoses.extend(self.checklist(&job)?);
        diagnoses.push(self.gates(&job).await?);
        diagnoses.push(self.audit_log().await?);

        if drill {
            diagnoses.push(self.drill_stop_all().await?);
            diagnoses.push(self.drill_rebuild().await?);
        }
        Ok(())
    }

    async fn engine_and_image(&self) -> Result<Diagnosis> {
        self.runner.intake.poll_all().await;

        let settings = self.runner.shared.config.settings();
        let blocker = settings.repos[0].health().blocker.clone();
        if let Some(trouble) = blocker.or(self.runner.troubles().pop()) {
            bail!(trouble);
        }

        // The probe runs without the services, so their images have not been looked for yet.
        let confinement = &self.real.confinement;
        let executor = self.runner.shared.executors.of(confinement);
        executor.check(confinement).await?;
        Ok(Diagnosis::new(
            "engine and image",
            self.real.confinement.to_string(),
        ))
    }

    /// Runs the probe to its end, and returns its job, which then has a plan.
    async fn run_probe(&self) -> Result<Job> {
        let id = self.submit("Probe").await?;
        let has_run = |state: State| state != State::Queued && !state.is_in_a_run();
        let job = self.wait_until(id, has_run).await?;
        ensure!(
            job.progress.gate.plan.is_some(),
            "the probe did not finish: {}",
            job.progress.detail.unwrap_or_default()
        );
        Ok(job)
    }

    fn checklist(&self, job: &Job) -> Result<Vec<Diagnosis>> {
        let log = fs::read_to_string(self.runner.shared.layout.log(job.run().agent()))?;
        let reached_the_host = self.listener.accept().is_ok();
        let report = ProbeReport::parse(&log, reached_the_host);

        let programs = required_programs(self.real);
        let scanner = self.runner.shared.config.scanner();
        Ok(report.diagnose(self.real, self.sandbox, &programs, &scanner))
    }

    async fn gates(&self, job: &Job) -> Result<Diagnosis> {
        let other_plan = Digest::of("another plan");
        let decisions = &self.runner.decisions;
        let approval = decisions
            .approve(Actor::Daemon, job.id, other_plan.as_str(), None)
            .await;
        let branches = names_in::<String>(&self.sample.join("refs/heads"))?;

        let trial = GateTrial {
            state: job.progress.state,
            outcome: job.progress.outcome,
            approval: approval.map(|_job| ()),
            // The sample starts with one branch.
            branches_made: branches.len() - 1,
        };
        Ok(trial.diagnose(&self.real.auto_approval.kinds))
    }

    async fn audit_log(&self) -> Result<Diagnosis> {
        let log = AuditLog::open(self.runner.shared.layout.root())?;
        let verified = log.verify(None).await?;
        let observed = format!(
            "the probe's run left {} chained entries, and {} files that match their digests",
            verified.head.seq, verified.files
        );
        Ok(Diagnosis::new("replayable log", observed)
            .fail_if(verified.files == 0, "Check the state directory's disk."))
    }

    async fn drill_stop_all(&self) -> Result<Diagnosis> {
        // With this title, the probe runs until it is killed.
        let id = self.submit("Wait").await?;
        self.wait_until(id, |state| state == State::Running).await?;

        let start = Instant::now();
        let report = self.runner.stop_all.stop(Actor::Daemon).await;
        let observed = format!("a running worker was dead after {:.2?}", start.elapsed());

        let job = self.runner.shared.store.job(id).await?;
        let has_failed = !report.failures.is_empty() || job.progress.state != State::Killed;
        let remedy = format!("Check the engine. {}", report.failures.join(". "));
        Ok(Diagnosis::new("drill: stop-all", observed).fail_if(has_failed, remedy))
    }

    async fn drill_rebuild(&self) -> Result<Diagnosis> {
        let start = Instant::now();
        self.runner.decisions.resume(Actor::Daemon, None).await?;
        self.run_probe().await?;

        let observed = format!(
            "a fresh sandbox from the pinned image finished a run {:.2?} after `resume`",
            start.elapsed()
        );
        Ok(Diagnosis::new("drill: rebuild", observed))
    }

    async fn submit(&self, title: &str) -> Result<JobId> {
        let submission = Submission {
            repo: self.real.name.clone(),
            title: title.into(),
            ..Submission::default()
        };
        let decisions = &self.runner.decisions;
        Ok(decisions.submit(Actor::Daemon, submission).await?.id)
    }

    /// Waits for a job to reach a state. It fails if the job is put off, since that means trouble.
    async fn wait_until(&self, id: JobId, is_wanted: impl Fn(State) -> bool) -> Result<Job> {
        let store = &self.runner.shared.store;
        let mut changes = store.changes();
        loop {
            let job = store.job(id).await?;
            if is_wanted(job.progress.state) {
                return Ok(job);
            }
            if let Some(wait) = job.progress.wait {
                bail!(wait.cause);
            }

            let changed = timeout(TIME_LIMIT, changes.changed()).await;
            let hindrance = self.runner.shared.executors.hindrance(job.run());
            changed.context(hindrance.unwrap_or("the sandbox does not answer".into()))??;
        }
    }
}

/// Returns the settings of `real`, with the sample as its source and the probe as its worker.
fn probe_repo(real: &Repo, sample: &Path, listener_port: u16) -> Repo {
    let mut command = Vec::from_iter(probe_command());
    command.push(listener_port.to_string());
    command.push(sample.to_string_lossy().into());
    command.extend(required_programs(real));

    let mut repo = Repo {
        source: Source::Local(sample.into()),
        auto_approval: AutoApproval::default(),
        confinement: real.confinement.without_services(),
        setup: None,
        verify: None,
        ..real.clone()
    };
    repo.worker.harness = Harness::Custom;
    repo.worker.command = command;
    repo.worker.attempts = 1;
    repo.worker.timeout = TIME_LIMIT;
    repo.rules.allowed = None;
    repo.workflow.base_branch = None;
    repo
}

/// Returns the programs that the image must have.
pub fn required_programs(repo: &Repo) -> Vec<String> {
    let mut programs = Vec::new();
    for worker in [&repo.worker, &repo.reviewer.worker] {
        programs.extend(program_in_the_image(&worker.command));
        if let Some(preset) = Preset::of(worker.harness) {
            programs.push("bash".into());
            programs.push(preset.install.program);
        }
    }

    // `setup` may install the program of `verify`.
    if let Some(first) = repo.setup.as_ref().or(repo.verify.as_ref()) {
        programs.extend(program_in_the_image(&first.command));
    }

    let mut seen = HashSet::new();
    programs.retain(|program| seen.insert(program.clone()));
    programs
}

/// Returns the program that `command` runs, unless that program is in the repository.
fn program_in_the_image(command: &[String]) -> Option<String> {
    let program = command.first()?;
    let is_relative = program.contains('/') && !program.starts_with('/');
    let is_in_the_repository = is_relative || program.starts_with("/workspace/");
    (!is_in_the_repository).then(|| program.clone())
}
