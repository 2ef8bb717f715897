//! `cordon replan` makes a job's plan again, under the current config.

use anyhow::Result;
use cordon_proto::{Client, v1::JobRequest};

use crate::arguments::SeveralJobs;

/// Make a job's plan again with the current config, without running the agent again
///
/// Use this after you have changed how Cordon publishes, such as the commit's author or its signing
/// key. Run `cordon reload` first, so that the daemon has the new config.
///
/// Use it too if the repository has changed under the plan. The new plan is for today's base
/// branch, and has a free branch name. If the change cannot be published from its old commit, it
/// is moved onto today's, and your checks run again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon replan 12")]
pub struct Args {
    #[command(flatten)]
    which: SeveralJobs,
}

/// Replans each job, and fails at the end if the daemon refused any.
pub async fn run(args: Args, client: Client) -> Result<()> {
    let replan = async |client: &mut Client, job| client.replan(JobRequest { job }).await;
    args.which.decide_each(client, replan).await
}
