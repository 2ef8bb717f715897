use anyhow::Result;
use cordon_proto::{Client, v1::JobRequest};

use super::OneJob;

pub async fn run(args: OneJob, mut client: Client) -> Result<()> {
    args.format.job(client.kill(JobRequest { job: args.job }).await?.get_ref())
}
