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
    /// Go on from the last attempt's changes, at its base [default: start clean, from today's base]
    #[arg(long = "continue")]
    continue_work: bool,
}

pub async fn run(
    Args {
        which,
        note,
        continue_work,
    }: Args,
    client: Client,
) -> Result<()> {
    which
        .each(client, async |client, job| {
            client
                .retry(RetryRequest {
                    job,
                    note: note.clone(),
                    continue_work,
                })
                .await
        })
        .await
}
