use anyhow::Result;
use cordon_proto::{Client, v1::RetryRequest};

use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    /// The job's id
    job: u64,
    /// What the worker should know this time
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, mut client: Client) -> Result<()> {
    args.format.job(client.retry(RetryRequest { job: args.job, note: args.note }).await?.get_ref())
}
