//! Calls to the daemon that several commands make.

use anyhow::{Context, Result};
use cordon_proto::{
    Client,
    v1::{Chunk, Job, JobDetail, JobRequest, ReadDiffRequest, ReadLogRequest, State, WatchRequest},
};
use tonic::Streaming;

use crate::output::{self, Format};

/// The name of the step in which the worker runs, as opposed to `setup` or `verify`.
pub const AGENT_STEP: &str = "agent";

/// Returns a job and its detail. The job is taken out of the detail, whose `job` is left empty.
pub async fn load_job(client: &mut Client, id: u64) -> Result<(Job, JobDetail)> {
    let mut detail = client.get_job(JobRequest { job: id }).await?.into_inner();
    let job = detail.job.take().context("the daemon sent no job")?;
    Ok((job, detail))
}

/// Returns the job as soon as `is_wanted` is true of it, which may be at once.
pub async fn wait_for_job(
    client: &mut Client,
    id: u64,
    is_wanted: impl Fn(&Job) -> bool,
) -> Result<Job> {
    // The cursor is taken before the job is read, so that no change falls between the two.
    let cursor = cordon_proto::cursor(client).await?;
    let (mut job, _) = load_job(client, id).await?;
    let mut changes = client.watch(WatchRequest { cursor }).await?.into_inner();

    while !is_wanted(&job) {
        let change = changes.message().await?.context(
            "the daemon has stopped\nStart the daemon again, and then repeat this command.",
        )?;
        if let Some(changed) = change.job
            && changed.id == id
        {
            job = changed;
        }
    }
    Ok(job)
}

/// Says where a job stands after an operator changed its plan. It can first `wait` for the checks.
pub async fn report_new_plan(
    client: &mut Client,
    mut job: Job,
    wait: bool,
    format: Format,
) -> Result<()> {
    if wait {
        job = wait_for_job(client, job.id, |job| job.state() != State::Inspecting).await?;
    }
    if format.json {
        return format.print_job(&job);
    }

    let id = job.id;
    match (job.state(), &job.plan) {
        (State::Inspecting, _) => output::line(format!(
            "Job {id} gets its new plan when the checks have run. `cordon wait {id}` waits for them."
        )),
        (State::AwaitingApproval, Some(plan)) => {
            output::line(format!("Job {id} has a new plan: {}", plan.digest))
        }
        _ => format.print_job(&job),
    }
}

/// Reads a log, or the gateway's evidence, into memory.
pub async fn read_log(client: &mut Client, request: ReadLogRequest) -> Result<Vec<u8>> {
    read_to_end(client.read_log(request).await?.into_inner()).await
}

/// Reads a plan's patch into memory.
pub async fn read_diff(client: &mut Client, request: ReadDiffRequest) -> Result<Vec<u8>> {
    read_to_end(client.read_diff(request).await?.into_inner()).await
}

async fn read_to_end(mut chunks: Streaming<Chunk>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.message().await? {
        bytes.extend(chunk.data);
    }
    Ok(bytes)
}
