//! `cordon submit` queues a job that no label has asked for.

use anyhow::Result;
use cordon_proto::{Client, v1::SubmitRequest};

use crate::{
    names::repo_argument,
    output::{self, Format},
    progress::with_clone_bar,
};

/// Ask for a change to a repository, or for a review of commits on this machine
///
/// The repository must be in your config. On a forge, the change becomes a pull request. On this
/// machine it becomes a branch, and the job sees only what you have committed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cordon submit . \"Handle an empty list\" --body \"It panics in sum()\"
  cordon submit acme/app \"Update the changelog\"
  cordon submit acme/app --issue 7
  cordon submit . --review main..HEAD")]
pub struct Args {
    /// The repository's name in the config, or its path, such as "."
    repo: String,
    /// What should change, in a few words. Put the words in quotes
    #[arg(required_unless_present_any = ["review", "issue"])]
    title: Option<String>,
    /// Review this range of commits, instead of changing anything
    #[arg(long, value_name = "BASE..HEAD")]
    review: Option<String>,
    /// Fix the issue with this number, as if you had labelled it
    #[arg(long, value_name = "N", conflicts_with_all = ["title", "review", "body"])]
    issue: Option<u64>,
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
        issue: args.issue,
    };
    let reply = with_clone_bar(client.clone(), client.submit(request)).await?;
    let job = reply.into_inner();

    args.format.print_job(&job)?;
    if args.format.json {
        return Ok(());
    }
    output::line(format!(
        "It works on {:.10}. Changes that are not in that commit are not included.",
        job.sha
    ))
}
