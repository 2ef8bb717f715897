use anyhow::Result;
use cordon_proto::{Client, v1::JobRequest};

use super::OneJob;

pub async fn run(args: OneJob, mut client: Client) -> Result<()> {
    let id = args.job.id(&mut client).await?;
    args.format
        .job(client.kill(JobRequest { job: id }).await?.get_ref())
}
