//! `cordon discard` ends jobs without publishing them.

use anyhow::Result;
use cordon_proto::{Client, v1::JobRequest};

use crate::arguments::SeveralJobs;

/// End a job without publishing it
///
/// This also deletes a workspace that was kept in quarantine. For a job that is running, use
/// `cordon kill` instead.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon discard 12 13 acme/app#7")]
pub struct Args {
    #[command(flatten)]
    which: SeveralJobs,
}

/// Discards each job, and fails at the end if the daemon refused any.
pub async fn run(args: Args, client: Client) -> Result<()> {
    let discard = async |client: &mut Client, job| client.discard(JobRequest { job }).await;
    args.which.decide_each(client, discard).await
}
