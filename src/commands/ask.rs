//! `cordon ask` posts a worker's question on the forge.

use anyhow::Result;
use cordon_proto::{Client, v1::AskRequest};

use crate::arguments::OneJob;

/// Post a worker's question on the job's issue or pull request
///
/// The next comment there from somebody with write access lets the job go on. To answer the
/// question yourself, use `cordon retry JOB --note TEXT` instead.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon ask 12 --plan DIGEST")]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// The digest of the post, which `cordon show` prints in the command that it suggests
    #[arg(long, value_name = "DIGEST")]
    plan: String,
}

/// Has the daemon post the question, and prints the job.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let request = AskRequest {
        job: args.which.job.id(&mut client).await?,
        plan: args.plan,
    };
    let job = client.ask(request).await?.into_inner();
    args.which.format.print_job(&job)
}
