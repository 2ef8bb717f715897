//! `cordon propose` makes a plan of a job's unfinished work.

use anyhow::Result;
use cordon_proto::{Client, v1::ProposeRequest};

use crate::{arguments::ChangeOfAJob, calls::report_new_plan};

/// Make a plan of the changes that an agent did not finish
///
/// Use this after a timeout, a crash or a missing result, if `cordon diff` shows work that is good
/// enough. The plan is inspected and checked, and then waits for your approval. Its title and its
/// commit message are the request's title, which `cordon edit` can change.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon propose 12")]
pub struct Args {
    #[command(flatten)]
    which: ChangeOfAJob,
}

/// Has the daemon make the plan, and says where the job then stands.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let request = ProposeRequest {
        job: args.which.job.id(&mut client).await?,
        plan: args.which.plan.clone(),
    };
    let job = client.propose(request).await?.into_inner();
    report_new_plan(&mut client, job, args.which.wait, args.which.format).await
}
