//! `cordon answer` sends or refuses a write that the gateway holds.

use anyhow::Result;
use cordon_proto::{Client, v1::AnswerRequest};

use crate::{arguments::OneJob, output};

/// Send or deny a worker's request that is waiting for your permission
///
/// A credential route lets a worker call a service with a secret that the worker never sees. When
/// the worker tries to write to that service, Cordon holds the request until you answer. Read the
/// request with `cordon show` first.
#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("answer").required(true)),
    after_help = "Example:\n  cordon answer 12 REQUEST --deny"
)]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// The id of the waiting request, which `cordon show` prints
    request: String,
    /// Send the request, once
    #[arg(long, group = "answer")]
    send: bool,
    /// Refuse the request
    #[arg(long, group = "answer")]
    deny: bool,
}

/// Gives the daemon the answer. It does not wait for the service's reply to a request that is sent.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let request = AnswerRequest {
        job: args.which.job.id(&mut client).await?,
        request: args.request,
        send: args.send,
    };
    let job = client.answer(request).await?.into_inner();

    if args.which.format.json {
        return args.which.format.print_job(&job);
    }
    if !args.send {
        return output::line("The request is denied.");
    }
    output::line(format!(
        "The request is on its way. Run `cordon evidence {}` to see the reply.",
        job.id
    ))
}
