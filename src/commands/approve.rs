//! `cordon approve` starts publishing a job's plan.

use anyhow::{Result, ensure};
use cordon_proto::{
    Client,
    v1::{ApproveRequest, State},
};

use crate::{
    calls::{load_job, wait_for_job},
    names::JobName,
    output::{self, Format},
};

/// Approve a job's plan, so that Cordon publishes it
///
/// A plan is everything that Cordon would write: the commit, the branch and the text of each post.
/// Read it first with `cordon show` and `cordon diff`. You name the plan by its digest, so Cordon
/// publishes exactly what you read.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon approve 12 --plan DIGEST --wait")]
pub struct Args {
    /// The job's id, such as 12, or its issue or pull request, such as acme/app#7 or a URL
    job: JobName,
    /// The digest of the plan that you read, which `cordon show` prints
    #[arg(long, value_name = "DIGEST")]
    plan: String,
    /// Publish although the job needs attention. Your reason goes into the audit log
    #[arg(long = "override", value_name = "REASON")]
    override_reason: Option<String>,
    /// Wait until publishing is over, and fail if it did not succeed
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    format: Format,
}

/// Approves the plan. With `--wait`, it also lists what was published.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let id = args.job.id(&mut client).await?;
    let request = ApproveRequest {
        job: id,
        plan: args.plan,
        override_reason: args.override_reason,
    };
    let job = client.approve(request).await?.into_inner();
    if !args.wait {
        return args.format.print_job(&job);
    }

    wait_for_job(&mut client, id, |job| job.state() != State::Publishing).await?;
    let (job, detail) = load_job(&mut client, id).await?;
    ensure!(
        job.state() == State::Done,
        "job {id} is {}: {}\nRun `cordon show {id}` to see what you can do next.",
        job.standing(),
        job.detail()
    );

    args.format.print_job(&job)?;
    if !args.format.json {
        for write in &detail.published {
            output::line(format!("  {write}"))?;
        }
    }
    Ok(())
}
