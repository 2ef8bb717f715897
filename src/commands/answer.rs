use anyhow::Result;
use cordon_proto::{Client, v1::AnswerRequest};

use super::OneJob;
use crate::output;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("answer").required(true)))]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// The request's id, from `cordon show`
    request: String,
    /// Send it, once
    #[arg(long, group = "answer")]
    send: bool,
    /// Refuse it
    #[arg(long, group = "answer")]
    deny: bool,
}

pub async fn run(
    Args {
        which,
        request,
        send,
        ..
    }: Args,
    mut client: Client,
) -> Result<()> {
    let id = which.job.id(&mut client).await?;
    let job = client
        .answer(AnswerRequest {
            job: id,
            request,
            send,
        })
        .await?
        .into_inner();
    match (which.format.json, send) {
        (true, _) => which.format.job(&job),
        (_, true) => output::line(format!(
            "The request is on its way. `cordon evidence {}` has the reply.",
            job.id
        )),
        (_, false) => output::line("The request is denied."),
    }
}
