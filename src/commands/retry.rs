use anyhow::Result;
use cordon_proto::{Client, v1::RetryRequest};

use super::Jobs;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: Jobs,
    /// What the worker should know this time
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
}

pub async fn run(Args { which, note }: Args, mut client: Client) -> Result<()> {
    which.each(async |job| client.retry(RetryRequest { job, note: note.clone() }).await).await
}
