use anyhow::{Result, ensure};
use cordon_proto::{
    Client,
    v1::{ApproveRequest, State},
};

use crate::{
    calls::{load, wait_for},
    names::JobName,
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Args {
    /// The job's id, or its issue or pull request as REPO#N
    job: JobName,
    /// The digest of the plan that you read, from `cordon show`
    #[arg(long, value_name = "DIGEST")]
    plan: String,
    /// Why to publish a job that needs attention. It goes into the audit log
    #[arg(long = "override", value_name = "REASON")]
    override_reason: Option<String>,
    /// Return when publishing is over, and fail if it did not succeed
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let id = args.job.id(&mut client).await?;
    let request = ApproveRequest {
        job: id,
        plan: args.plan,
        override_reason: args.override_reason,
    };
    let job = client.approve(request).await?.into_inner();
    if !args.wait {
        return args.format.job(&job);
    }
    wait_for(&mut client, job.id, |job| job.state() != State::Publishing).await?;
    let (job, detail) = load(&mut client, job.id).await?;
    ensure!(
        job.state() == State::Done,
        "job {0} is {1}: {2}\n`cordon show {0}` says more.",
        job.id,
        job.standing(),
        job.detail()
    );
    args.format.job(&job)?;
    detail
        .published
        .iter()
        .filter(|_| !args.format.json)
        .try_for_each(|made| output::line(format!("  {made}")))
}
