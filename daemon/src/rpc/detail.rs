//! Gathers everything that an operator reads before deciding on a job.

use cordon_proto::v1;
use jiff::Timestamp;
use tonic::Status;

use super::{convert::each, jobs, masks};
use crate::{
    domain::{
        ids::{JobId, RunId, Step},
        job::{Job, State, gate},
        plan::Changes,
    },
    runner::Runner,
    store::{self, StoredStep},
};

/// Only this many of a job's latest runs are listed.
const MAX_RUNS: u32 = 20;

/// Returns a job with its request, runs, changes and timeline. Secrets are masked.
pub async fn job_detail(runner: &Runner, id: JobId) -> Result<v1::JobDetail, Status> {
    let store = &runner.shared.store;
    let job = store.job(id).await?;
    let progress = &job.progress;
    let request = store.request(id).await?;

    let mut changes = None;
    let mut writes = Vec::new();
    if let Some(plan) = progress.plan_or_work() {
        changes = store.changes_of(plan.clone()).await?;
        writes = store.writes(plan.clone()).await?;
    }
    let cautions = cautions(runner, &job, changes.as_ref()).await?;
    let changes = changes.unwrap_or_default();

    let comments = request
        .comments
        .into_iter()
        .map(|comment| v1::RequestComment {
            author: comment.author,
            body: comment.body.raw().into(),
        });
    let summary = progress.latest_run.summary.as_ref();
    let repo = runner.shared.config.repo(&job.origin.repo);
    let opinion = changes.second_opinion;
    let review = changes
        .review
        .or_else(|| opinion.as_ref()?.review().cloned());
    let findings = review.map(|review| review.findings);
    let receipts = writes.into_iter().filter_map(|write| write.receipt);
    let workspace = runner.shared.layout.agent_dirs(job.run()).workspace();

    let detail = v1::JobDetail {
        body: request.body.raw().into(),
        comments: comments.collect(),
        summary: summary.map(|summary| summary.raw().into()),
        runs: latest_runs(runner, job.run()).await?,
        attempts: repo.map_or(0, |repo| repo.config.worker_for(job.origin.kind).attempts),
        cautions,
        attachments_left_out: progress.latest_run.attachments_left_out.clone(),
        expired: progress.run > 0 && progress.run <= progress.counts.expired_runs,
        adds_a_secret: changes.adds_a_secret,
        spend: store.spend_of(id, None).await?.map(Into::into),
        override_reason: progress.gate.override_reason.clone(),
        verification: verification(&job),
        proof: job.proof().map(Into::into),
        second_opinion: opinion.map(Into::into),
        since_last: changes.since.map(|files| v1::Since { files: each(files) }),
        files: each(changes.files),
        findings: each(findings.unwrap_or_default()),
        mutations: store.mutations(job.run()).await?.map(Into::into),
        published: receipts.map(|receipt| receipt.made).collect(),
        timeline: each(store.timeline(id).await?),
        quarantine: progress
            .is_quarantined()
            .then(|| workspace.display().to_string()),
        job: Some(view_with_held_bodies(runner, job).await?),
    };
    Ok(masks::detail(&runner.shared.config.scanner(), detail))
}

async fn cautions(
    runner: &Runner,
    job: &Job,
    changes: Option<&Changes>,
) -> Result<Vec<String>, Status> {
    let ran_in = match runner.shared.store.step(job.run().agent()).await {
        Ok(agent) if agent.started_at.is_some() => Some(agent.spec),
        Ok(_) | Err(store::Error::NoStep(_)) => None,
        Err(error) => return Err(error.into()),
    };

    let mut cautions = match changes {
        Some(changes) => new_alarms(runner, job, changes),
        None => Vec::new(),
    };
    cautions.extend(gate::cautions(job, ran_in.as_ref(), changes));
    Ok(cautions)
}

/// Returns a caution for each rule that a waiting fix breaks only because the config has changed.
fn new_alarms(runner: &Runner, job: &Job, changes: &Changes) -> Vec<String> {
    let is_at_the_gate = State::AT_THE_GATE.contains(&job.progress.state);
    if !is_at_the_gate || changes.review.is_some() {
        return Vec::new();
    }
    let Some(repo) = runner.shared.config.repo(&job.origin.repo) else {
        return Vec::new();
    };

    let alarms = repo.config.rules.alarms(&changes.files);
    alarms
        .into_iter()
        .filter(|alarm| !job.progress.gate.alarms.contains(alarm))
        .map(|alarm| format!("Today's config will stop it: {}.", alarm.text))
        .collect()
}

/// Returns the runs up to `latest`, oldest first. A run in which no step started is left out.
async fn latest_runs(runner: &Runner, latest: RunId) -> Result<Vec<v1::Run>, Status> {
    let store = &runner.shared.store;
    let first = latest.number.saturating_sub(MAX_RUNS) + 1;
    let mut runs = Vec::new();
    for number in first..=latest.number {
        let mut steps = store.steps_of(RunId { number, ..latest }).await?;
        let agent = steps.iter().find(|step| step.id.step == Step::Agent);
        let sandbox = agent.map(|agent| agent.spec.confinement.to_string());

        // Checks start side by side, in any order. Each is listed right after its `setup`.
        steps.sort_by_key(|stored| {
            let step = stored.id.step;
            (step.prepares().unwrap_or(step), !step.is_setup())
        });
        let services = services_that_started(runner, &steps);

        steps.retain(|step| step.started_at.is_some());
        let first_step = steps.iter().filter_map(|step| step.started_at).min();
        let Some(started_at) = first_step.or(services.first().map(|(_, at)| *at)) else {
            continue;
        };

        let spend = store.spend_of(latest.job, Some(number)).await?;
        runs.push(v1::Run {
            number,
            started_at: started_at.as_millisecond(),
            sandbox: sandbox.unwrap_or_default(),
            spend: spend.map(Into::into),
            steps: steps.iter().map(|step| step.id.step.to_string()).collect(),
            services: services.into_iter().map(|(service, _)| service).collect(),
        });
    }
    Ok(runs)
}

/// Returns each service that has a log, with the time of that log's last change.
fn services_that_started(
    runner: &Runner,
    steps: &[StoredStep],
) -> Vec<(v1::StepService, Timestamp)> {
    let mut started = Vec::new();
    for step in steps {
        for service in step.spec.confinement.services() {
            let log = runner.shared.layout.service_log(step.id, &service.name);
            let Ok(changed_at) = log.metadata().and_then(|log| log.modified()) else {
                continue;
            };

            let service = v1::StepService {
                step: step.id.step.to_string(),
                name: service.name.to_string(),
            };
            started.push((service, changed_at.try_into().unwrap_or_default()));
        }
    }
    started
}

fn verification(job: &Job) -> Option<v1::Verification> {
    let verification = job.verification()?;
    Some(v1::Verification {
        command: verification.command.clone(),
        failure: verification.fault(),
        fails_on_base: verification.fails_on_base,
        step: verification.step.step.to_string(),
    })
}

async fn view_with_held_bodies(runner: &Runner, job: Job) -> Result<v1::Job, Status> {
    let mut job = jobs::view(runner, job).await?;
    for write in &mut job.held {
        let body = runner.shared.held_writes.body(job.id, &write.id).await;
        write.body = body.map(Into::into);
    }
    Ok(job)
}
