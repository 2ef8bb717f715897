//! `cordon allow` lets one job reach a destination that the proxy denied.

use anyhow::Result;
use cordon_proto::{Client, v1::AllowRequest};

use crate::{arguments::OneJob, output};

/// Let a job reach a host that its sandbox was denied
///
/// The permission is for this job alone, and it still holds when the job is retried.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon allow 12 static.crates.io:443")]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// The host and port to allow, exactly as `cordon show` lists them under Denied
    #[arg(value_name = "HOST:PORT")]
    destination: String,
}

/// Asks the daemon to allow the destination, and confirms that it has.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let request = AllowRequest {
        job: args.which.job.id(&mut client).await?,
        destination: args.destination.clone(),
    };
    let job = client.allow(request).await?.into_inner();

    if args.which.format.json {
        return args.which.format.print_job(&job);
    }
    output::line(format!(
        "Job {} may now reach {}, also when it is retried.",
        job.id, args.destination
    ))
}
