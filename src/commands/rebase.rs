//! `cordon rebase` moves a waiting change onto today's base.

use anyhow::Result;
use cordon_proto::{Client, v1::RebaseRequest};

use crate::{
    arguments::ChangeOfAJob,
    calls::{report_new_plan, wait_for_job},
};

/// Move a waiting change onto today's base, without running the agent
///
/// The result is a new plan. It is inspected and checked again, and then waits for your approval.
/// If the change conflicts with the base, nothing changes, and the files are named.
///
/// If the job's pull request is open already, a new job merges the base into it. The agent runs
/// only if the merge conflicts or fails the checks. That needs neither `--plan` nor `--resolve`.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cordon rebase 12\n  cordon rebase 12 --resolve")]
pub struct Args {
    #[command(flatten)]
    which: ChangeOfAJob,
    /// If there is a conflict, queue a run in which the agent resolves it
    #[arg(long)]
    resolve: bool,
}

/// Has the daemon move the change, and says where the job then stands.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let request = RebaseRequest {
        job: args.which.job.id(&mut client).await?,
        plan: args.which.plan.clone(),
        resolve: args.resolve,
    };
    let asked_about = request.job;
    let mut job = client.rebase(request).await?.into_inner();
    if job.id != asked_about && args.which.wait {
        job = wait_for_job(&mut client, job.id, |job| !job.is_under_way()).await?;
    }
    report_new_plan(&mut client, job, args.which.wait, args.which.format).await
}
