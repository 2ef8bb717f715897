//! What several commands ask of the daemon.

use anyhow::{Context, Result};
use cordon_proto::{
    Client,
    v1::{Chunk, Job, JobDetail, JobRequest, WatchRequest},
};
use tonic::Streaming;

pub async fn load(client: &mut Client, job: u64) -> Result<(Job, JobDetail)> {
    let mut detail = client.get_job(JobRequest { job }).await?.into_inner();
    Ok((detail.job.take().context("the daemon sent no job")?, detail))
}

pub async fn gather(mut chunks: Streaming<Chunk>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.message().await? {
        bytes.extend(chunk.data);
    }
    Ok(bytes)
}

/// Returns the job as soon as `wanted` is true of it.
pub async fn wait_for(client: &mut Client, id: u64, wanted: impl Fn(&Job) -> bool) -> Result<Job> {
    let cursor = cordon_proto::cursor(client).await?;
    let (mut job, _) = load(client, id).await?;
    let mut changes = client.watch(WatchRequest { cursor }).await?.into_inner();
    while !wanted(&job) {
        let change = changes.message().await?.context("the daemon has stopped")?;
        job = change.job.filter(|changed| changed.id == id).unwrap_or(job);
    }
    Ok(job)
}
