//! `cordon retry` queues jobs for another run.

use anyhow::Result;
use cordon_proto::{Client, v1::RetryRequest};

use crate::arguments::SeveralJobs;

/// Run a job again, with a fresh set of attempts
///
/// A fix starts over from the branch as it is now, unless you pass --continue. To answer a
/// question that the worker has asked, pass your answer as --note.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cordon retry 12
  cordon retry 12 --continue --note \"Keep the old flag working\"")]
pub struct Args {
    #[command(flatten)]
    which: SeveralJobs,
    /// Add this text to the worker's prompt, such as a hint or the answer to its question
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    /// Keep the last attempt's changes and its base commit, instead of starting over
    #[arg(long = "continue")]
    continue_work: bool,
    /// Go on with this answer from somebody without write access. `cordon show` lists the ids
    #[arg(long, value_name = "ID")]
    answer: Option<String>,
}

/// Queues each job again, and fails at the end if the daemon refused any.
pub async fn run(args: Args, client: Client) -> Result<()> {
    let retry = async |client: &mut Client, job| {
        let request = RetryRequest {
            job,
            note: args.note.clone(),
            continue_work: args.continue_work,
            answer: args.answer.clone(),
        };
        client.retry(request).await
    };
    args.which.decide_each(client, retry).await
}
