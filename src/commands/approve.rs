use anyhow::Result;
use cordon_proto::{Client, v1::ApproveRequest};

use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    /// The job's id
    job: u64,
    /// The digest of the plan that you read, from `cordon show`
    #[arg(long, value_name = "DIGEST")]
    plan: String,
    /// Why to publish a job that needs attention. It goes into the audit log
    #[arg(long = "override", value_name = "REASON")]
    override_reason: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let request = ApproveRequest { job: args.job, plan: args.plan, override_reason: args.override_reason };
    args.format.job(client.approve(request).await?.get_ref())
}
