//! `cordon submit` queues a job for a repository on disk.

use anyhow::Result;
use cordon_proto::{Client, v1::SubmitRequest};

use crate::{
    names::repo_argument,
    output::{self, Format},
    progress::with_clone_bar,
};

/// Ask for a change to a repository on this machine, or for a review of its commits
///
/// The repository must be in your config, with a `path`. The job sees only what you have
/// committed. For a repository on a forge, label an issue instead.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cordon submit . \"Handle an empty list\" --body \"It panics in sum()\"
  cordon submit . --review main..HEAD")]
pub struct Args {
    /// The repository's name in the config, or its path, such as "."
    repo: String,
    /// What should change, in a few words. Put the words in quotes
    #[arg(required_unless_present = "review")]
    title: Option<String>,
    /// Review this range of commits, instead of changing anything
    #[arg(long, value_name = "BASE..HEAD")]
    review: Option<String>,
    /// A longer description of the request, like the text of an issue
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    #[command(flatten)]
    format: Format,
}

/// Queues the job, and says which commit it works on. It does not wait for the job to run.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let request = SubmitRequest {
        repo: repo_argument(args.repo)?,
        title: args.title.unwrap_or_default(),
        body: args.body.unwrap_or_default(),
        review: args.review,
    };
    let reply = with_clone_bar(client.clone(), client.submit(request)).await?;
    let job = reply.into_inner();

    args.format.print_job(&job)?;
    if args.format.json {
        return Ok(());
    }
    output::line(format!(
        "It works on {:.10}. Changes that are not committed are not included.",
        job.sha
    ))
}
