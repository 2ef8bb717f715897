//! `cordon kill` stops one job.

use anyhow::Result;
use cordon_proto::{Client, v1::JobRequest};

use crate::arguments::OneJob;

/// Stop a job now, and wait until its worker is dead
///
/// A job that is publishing stops between two writes. You can approve that job again to finish
/// publishing it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon kill acme/app#7")]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
}

/// Kills the job, and returns once its worker is dead.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let id = args.which.job.id(&mut client).await?;
    let job = client.kill(JobRequest { job: id }).await?.into_inner();
    args.which.format.print_job(&job)
}
