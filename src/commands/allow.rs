use anyhow::Result;
use cordon_proto::{Client, v1::AllowRequest};

use super::OneJob;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// As `cordon show` lists it under Denied
    #[arg(value_name = "HOST:PORT")]
    destination: String,
}

pub async fn run(Args { which, destination }: Args, mut client: Client) -> Result<()> {
    let id = which.job.id(&mut client).await?;
    let job = client
        .allow(AllowRequest {
            job: id,
            destination: destination.clone(),
        })
        .await?
        .into_inner();
    if which.format.json {
        return which.format.job(&job);
    }
    output::line(format!(
        "Job {} may now reach {destination}, also when it is retried.",
        job.id
    ))
}
