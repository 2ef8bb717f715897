//! Gathers what a reply shows from the store and the runner.

use cordon_proto::v1;
use prost::Message;
use tonic::Status;

use super::{convert, masks};
use crate::{
    domain::{
        ids::{JobId, RunId, Step},
        job::{Job, State, gate},
        plan::Changes,
        policy::spend::Spend,
    },
    runner::Runner,
    store::{
        Selection, {self},
    },
};

const MAX_PAGE: u32 = 200;
const MAX_RUNS: u32 = 20;
/// Keeps a page within the 4 MiB that gRPC clients take by default.
const MAX_PAGE_BYTES: usize = 2 << 20;

pub async fn status(runner: &Runner, read_only: bool) -> Result<v1::DaemonStatus, Status> {
    let (store, settings) = (&runner.shared.store, runner.shared.config.settings());
    let (counts, pauses, set_back) = (
        store.counts().await?,
        store.pauses().await?,
        store.jobs_set_back().await?,
    );
    let repos = settings.repos.iter().map(|repo| {
        let (name, health) = (&repo.config.name, repo.health().clone());
        v1::RepoStatus {
            name: name.clone(),
            forge: repo.config.forge().into(),
            executor: repo.config.executor().into(),
            paused: pauses.names(name),
            polled_at: health.polled_at.map(|at| at.as_millisecond()),
            troubles: repo.troubles(&set_back),
            policy: repo
                .config
                .summary()
                .into_iter()
                .map(|(key, value)| v1::Setting {
                    key: key.into(),
                    value,
                })
                .collect(),
            skipped: health
                .skipped
                .into_iter()
                .map(|(number, why)| v1::Skipped { number, why })
                .collect(),
            rate_limit_remaining: repo.forge.rate_limit_remaining(),
            cloning: repo.clone_progress().map(|now| v1::Progress {
                phase: now.phase.to_string(),
                percent: now.percent.into(),
            }),
        }
    });
    let per_day = settings
        .repos
        .iter()
        .find_map(|repo| Some(repo.config.model.as_ref()?.budget.per_day));
    let today = store
        .spend_today()
        .await?
        .into_iter()
        .fold(Spend::default(), |sum, part| sum.plus(part.spend));
    Ok(v1::DaemonStatus {
        spend_today: per_day.map(|_| today.into()),
        max_tokens_per_day: per_day,
        version: env!("CARGO_PKG_VERSION").into(),
        paused: pauses.whole_queue(),
        workers: settings.config.workers,
        running: counts.running,
        queued: counts.queued,
        need_person: counts.need_person,
        unconfined: settings
            .repos
            .iter()
            .any(|repo| repo.config.is_unconfined()),
        repos: repos.collect(),
        stopped: runner.shared.stop.is_set(),
        read_only,
        troubles: runner.troubles(),
    })
}

pub async fn page(
    runner: &Runner,
    request: v1::ListJobsRequest,
) -> Result<v1::ListJobsResponse, Status> {
    let limit = if request.limit == 0 {
        MAX_PAGE
    } else {
        request.limit.min(MAX_PAGE)
    };
    let states = request
        .states()
        .map(|state| state.name().parse())
        .collect::<Result<_, _>>()
        .map_err(|_| Status::invalid_argument("that is not a state"))?;
    let selection = Selection {
        before: request.before,
        after: request.after,
        states,
        search: request.search,
    };
    let (found, cursor) = runner.shared.store.page(selection, limit + 1).await?;
    let mut page = v1::ListJobsResponse {
        jobs: Vec::new(),
        next: None,
        cursor,
    };
    let mut bytes = 0;
    for found in found {
        if page.jobs.len() == limit as usize || bytes > MAX_PAGE_BYTES {
            page.next = page.jobs.last().map(|job| job.id);
            break;
        }
        let brief = found.progress.gate.plan.clone().filter(|_| request.brief);
        let job = match brief {
            Some(digest) => v1::Job {
                plan: Some(v1::Plan {
                    digest: digest.to_string(),
                    actions: Vec::new(),
                }),
                ..masks::job(
                    &runner.shared.config.scanner(),
                    convert::job(found, None, None),
                )
            },
            None => job(runner, found).await?,
        };
        bytes += job.encoded_len();
        page.jobs.push(job);
    }
    if request.after.is_some() {
        page.jobs.reverse();
    }
    Ok(page)
}

pub async fn job(runner: &Runner, job: Job) -> Result<v1::Job, Status> {
    let plan = match job.progress.gate.plan.clone() {
        Some(digest) => runner.shared.store.plan(digest).await?,
        None => None,
    };
    let hold = match job.progress.state {
        State::Queued => runner.scheduler.wait_reason(&job.origin).await?,
        _ => None,
    };
    Ok(masks::job(
        &runner.shared.config.scanner(),
        convert::job(job, plan, hold),
    ))
}

pub async fn detail(runner: &Runner, id: JobId) -> Result<v1::JobDetail, Status> {
    let store = &runner.shared.store;
    let found = store.job(id).await?;
    let (request, progress) = (store.request(id).await?, &found.progress);
    let (changes, writes) = match &progress.gate.plan {
        Some(plan) => (
            store.changes_of(plan.clone()).await?,
            store.writes(plan.clone()).await?,
        ),
        None => (None, Vec::new()),
    };
    let ran_in = match store.step(found.run().agent()).await {
        Ok(agent) => agent.started_at.map(|_| agent.spec),
        Err(store::Error::NoStep(_)) => None,
        Err(error) => return Err(error.into()),
    };
    let mut cautions = gate::cautions(&found, ran_in.as_ref(), changes.as_ref());
    let at_the_gate = runner
        .shared
        .config
        .repo(&found.origin.repo)
        .filter(|_| State::AT_THE_GATE.contains(&progress.state));
    if let (Some(repo), Some(changes @ Changes { review: None, .. })) = (at_the_gate, &changes) {
        let new = repo
            .config
            .rules
            .alarms(&changes.files)
            .into_iter()
            .filter(|alarm| !progress.gate.alarms.contains(alarm));
        cautions.splice(
            ..0,
            new.map(|alarm| format!("Today's config will stop it: {}.", alarm.text)),
        );
    }
    let changes = changes.unwrap_or_default();
    let mut runs = Vec::new();
    for number in found.progress.run.saturating_sub(MAX_RUNS) + 1..=found.progress.run {
        let mut steps = store.steps_of(RunId { job: id, number }).await?;
        let sandbox = steps
            .iter()
            .find(|each| each.id.step == Step::Agent)
            .map(|each| each.spec.confinement.to_string());
        steps.retain(|each| each.started_at.is_some());
        let Some(started) = steps.first().and_then(|first| first.started_at) else {
            continue;
        };
        runs.push(v1::Run {
            number,
            started_at: started.as_millisecond(),
            sandbox: sandbox.unwrap_or_default(),
            spend: store.spend_of(id, Some(number)).await?.map(Into::into),
            steps: steps.iter().map(|each| each.id.step.to_string()).collect(),
        });
    }
    let comments = request.comments.into_iter();
    let workspace = runner.shared.layout.agent_dirs(found.run()).workspace();
    let mut detail = v1::JobDetail {
        body: request.body.raw().into(),
        comments: comments
            .map(|comment| v1::RequestComment {
                author: comment.author,
                body: comment.body.raw().into(),
            })
            .collect(),
        summary: progress
            .latest_run
            .summary
            .as_ref()
            .map(|summary| summary.raw().into()),
        runs,
        attempts: runner
            .shared
            .config
            .repo(&found.origin.repo)
            .map_or(0, |repo| repo.config.worker.attempts),
        cautions,
        adds_a_secret: changes.adds_a_secret,
        spend: store.spend_of(id, None).await?.map(Into::into),
        override_reason: progress.gate.override_reason.clone(),
        verification: found.verification().map(|verification| v1::Verification {
            command: verification.command.clone(),
            failure: verification.fault(),
            fails_on_base: verification.fails_on_base,
            step: verification.step.step.to_string(),
        }),
        since_last: changes.since.map(|files| v1::Since {
            files: files.into_iter().map(Into::into).collect(),
        }),
        files: changes.files.into_iter().map(Into::into).collect(),
        findings: changes
            .review
            .into_iter()
            .flat_map(|review| review.findings)
            .map(Into::into)
            .collect(),
        mutations: store.mutations(found.run()).await?.map(Into::into),
        published: writes
            .into_iter()
            .filter_map(|write| Some(write.receipt?.made))
            .collect(),
        timeline: store
            .timeline(id)
            .await?
            .into_iter()
            .map(Into::into)
            .collect(),
        quarantine: progress
            .is_quarantined()
            .then(|| workspace.display().to_string()),
        job: Some(job(runner, found).await?),
    };
    for held in detail.job.iter_mut().flat_map(|job| &mut job.held) {
        held.body = runner
            .shared
            .held_writes
            .body(id, &held.id)
            .await
            .map(Into::into);
    }
    Ok(masks::detail(&runner.shared.config.scanner(), detail))
}
