//! Runs a repository's services, `setup` and `verify` on its base, with no agent and no model.
//!
//! This is for `cordon doctor --checks`, whose runner has a state directory of its own and no
//! scheduler. The steps run one after another, so that each has a time of its own.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use super::{
    checkout::{check_out, create_volume, remove_volume},
    context::RunContext,
    stage_error::{StageError, StageResult},
    step::{CacheUse, Ran, end_of_log, get_ready, run_cached_setup, run_command},
};
use crate::{
    domain::{
        ids::Step,
        job::{Job, Kind, Origin, request::Request},
        policy::spend::Spend,
        sandbox::{StepCommand, StepSpec},
    },
    gateway::Obstacle,
    git::Checkout,
    runner::shared::{Repo, Shared, agent_spec::agent_spec},
    store::Actor,
};

const SETUP: Step = Step::BaseSetup;
const VERIFY: Step = Step::BaseVerify;
/// How much of the end of a failed step's log is reported.
const OUTPUT_BYTES: u64 = 16 << 10;

/// One part of a trial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TrialPart {
    Checkout,
    Setup,
    /// `setup` once more, on a copy of its cache.
    WarmSetup,
    Services,
    Verify,
}

/// What a trial tells its caller.
pub enum TrialEvent {
    Began(TrialPart),
    Ended(TrialPart, PartOutcome),
}

/// How one part of a trial went.
#[derive(Default)]
pub struct PartOutcome {
    pub time: Duration,
    /// Sentences that say how it failed, if it did.
    pub failure: Option<String>,
    /// The end of the log of a step that failed, with secrets masked.
    pub output: String,
    pub obstacles: Vec<Obstacle>,
    /// What the cache had to do with a `setup`.
    pub cache: Option<CacheUse>,
    /// The entries of `setup_cache` that match no file of the checkout.
    pub unmatched_patterns: Vec<String>,
}

/// Tries `repo` on its base. The first part that fails ends the trial.
///
/// The caller must have the sweeper remove what is left.
pub async fn try_the_base(
    shared: &Shared,
    repo: Arc<Repo>,
    cancel: &CancellationToken,
    report: &mut impl FnMut(TrialEvent),
) {
    let mut trial = Trial {
        report,
        part: TrialPart::Checkout,
        began_at: Instant::now(),
    };
    trial.begin(TrialPart::Checkout);

    let failure = match trial.run(shared, repo, cancel).await {
        Ok(()) | Err(StageError::Cancelled) => return,
        Err(error) => error.into_message(),
    };
    trial.end(PartOutcome {
        failure: Some(failure),
        ..PartOutcome::default()
    });
}

struct Trial<'a, F> {
    report: &'a mut F,
    /// The part that began last.
    part: TrialPart,
    began_at: Instant,
}

impl<F: FnMut(TrialEvent)> Trial<'_, F> {
    async fn run(
        &mut self,
        shared: &Shared,
        repo: Arc<Repo>,
        cancel: &CancellationToken,
    ) -> StageResult<()> {
        let beginning = cancel.run_until_cancelled(begin_a_run(shared, &repo));
        let job = beginning.await.ok_or(StageError::Cancelled)??;
        let new_context = async || {
            let run = RunContext::load(shared, repo.clone(), job.clone(), cancel).await?;
            StageResult::Ok(run.with_agent(VERIFY, run.spec.clone(), Spend::default()))
        };

        let run = new_context().await?;
        check_out_afresh(&run).await?;
        self.end(PartOutcome {
            unmatched_patterns: unmatched_patterns(&run).await?,
            ..PartOutcome::default()
        });

        if let Some(setup) = &run.spec.setup {
            let Some(cache) = self.set_up(&run, TrialPart::Setup, setup).await? else {
                return Ok(());
            };
            if let CacheUse::Filled(_) = cache {
                let later = new_context().await?;
                check_out_afresh(&later).await?;
                let warm = self.set_up(&later, TrialPart::WarmSetup, setup).await?;
                if warm.is_none() {
                    return Ok(());
                }
            }
        }
        self.verify(&run).await
    }

    /// Runs `setup`. Returns `None` if it failed.
    async fn set_up(
        &mut self,
        run: &RunContext<'_>,
        part: TrialPart,
        setup: &StepCommand,
    ) -> StageResult<Option<CacheUse>> {
        self.begin(part);
        let (ran, cache) = run_cached_setup(run, SETUP, &run.spec.for_command(setup)).await?;
        let has_passed = ran.failure.is_none();

        self.end(PartOutcome {
            cache: Some(cache),
            ..outcome_of(run, SETUP, ran).await
        });
        Ok(has_passed.then_some(cache))
    }

    /// Starts the services, and runs `verify` if the repository has it.
    async fn verify(&mut self, run: &RunContext<'_>) -> StageResult<()> {
        // Without `verify`, the sandbox only holds the services, and its worker is never released.
        let spec = match &run.spec.verify {
            Some(verify) => run.spec.for_command(verify),
            None => StepSpec {
                model: None,
                ..run.spec.clone()
            },
        };

        let mut ahead = None;
        if !spec.confinement.services().is_empty() {
            self.begin(TrialPart::Services);
            let id = run.job.run().step(VERIFY);
            run.shared.store.store_step(id, spec.clone()).await?;
            ahead = Some(get_ready(run, VERIFY, &spec, None).await?);
            self.end(PartOutcome::default());
        }

        if run.spec.verify.is_some() {
            self.begin(TrialPart::Verify);
            let ran = run_command(run, VERIFY, &spec, ahead).await?;
            self.end(outcome_of(run, VERIFY, ran).await);
        }
        Ok(())
    }

    fn begin(&mut self, part: TrialPart) {
        self.part = part;
        self.began_at = Instant::now();
        (self.report)(TrialEvent::Began(part));
    }

    fn end(&mut self, mut outcome: PartOutcome) {
        outcome.time = self.began_at.elapsed();
        (self.report)(TrialEvent::Ended(self.part, outcome));
    }
}

/// Fetches the base, and makes a job on it that has begun its first run.
async fn begin_a_run(shared: &Shared, repo: &Repo) -> anyhow::Result<Job> {
    let executor = shared.executors.of(&repo.config.confinement);
    executor.check(&repo.config.confinement).await?;
    let repository = repo.open().await?;
    let base = repo.fetch_base(&repository).await?;

    let actor = Actor::Daemon;
    let title = "Try the checks".into();
    let name = &repo.config.name;
    let origin = Origin::new(name, &repository.identity, Kind::Fix, title, &actor.name());
    let spec = agent_spec(&repo.config, &origin);

    let store = &shared.store;
    let job = store.create_job(actor, origin, Request::default(), base);
    Ok(store.schedule(job.await?.id, spec).await?)
}

async fn check_out_afresh(run: &RunContext<'_>) -> StageResult<()> {
    remove_volume(run, &run.volume, &[SETUP]).await?;
    create_volume(run, &run.volume).await?;

    let base = &run.job.progress.base.commit;
    let checkout = Checkout {
        head: base,
        files: base,
        plan: None,
        hidden: &[],
    };
    let checking_out = async { Ok(check_out(run, &run.volume, checkout, &[]).await) };
    let checked_out = run.unless_cancelled(checking_out).await?;
    checked_out.context("cannot check out the repository")?;
    Ok(())
}

async fn unmatched_patterns(run: &RunContext<'_>) -> StageResult<Vec<String>> {
    let workspace = run.volume.dirs.git_workspace();
    let mut unmatched = Vec::new();
    for pattern in run.spec.setup_cache.chunks(1) {
        if workspace.listing_of(pattern).await?.is_empty() {
            unmatched.extend_from_slice(pattern);
        }
    }
    Ok(unmatched)
}

async fn outcome_of(run: &RunContext<'_>, step: Step, ran: Ran) -> PartOutcome {
    let mut outcome = PartOutcome {
        obstacles: ran.obstacles,
        ..PartOutcome::default()
    };
    if let Some(failure) = ran.failure {
        let output = end_of_log(run, run.job.run().step(step), OUTPUT_BYTES).await;
        outcome.output = output.unwrap_or_default();
        outcome.failure = Some(failure.text);
    }
    outcome
}
