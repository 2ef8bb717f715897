use anyhow::Result;
use cordon_proto::{Client, v1::JobRequest};

use super::Jobs;

pub async fn run(args: Jobs, mut client: Client) -> Result<()> {
    args.each(async |job| client.replan(JobRequest { job }).await).await
}
