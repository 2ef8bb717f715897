use anyhow::Result;
use cordon_proto::{Client, v1::JobRequest};

use super::Jobs;

pub async fn run(args: Jobs, client: Client) -> Result<()> {
    args.each(client, async |client, job| {
        client.replan(JobRequest { job }).await
    })
    .await
}
