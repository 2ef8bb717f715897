//! `cordon edit` changes the text of a plan.

use anyhow::Result;
use cordon_proto::{Client, v1::EditRequest};

use crate::{arguments::OneJob, output};

/// Change the commit message or the pull request's text before you approve a fix
///
/// The code stays as it is. The result is a new plan with a new digest, which you then approve.
#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("text").required(true).multiple(true)),
    after_help = "Example:\n  cordon edit 12 --plan DIGEST --title \"Handle an empty list\""
)]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// The digest of the plan that you read, which `cordon show` prints
    #[arg(long, value_name = "DIGEST")]
    plan: String,
    /// Replace the commit message with this text
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    message: Option<String>,
    /// Replace the pull request's title with this text
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    title: Option<String>,
    /// Replace the pull request's whole description with this text
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    body: Option<String>,
}

/// Sends the new text to the daemon, and prints the digest of the new plan.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let request = EditRequest {
        job: args.which.job.id(&mut client).await?,
        plan: args.plan,
        commit_message: args.message,
        title: args.title,
        body: args.body,
    };
    let job = client.edit(request).await?.into_inner();

    if args.which.format.json {
        return args.which.format.print_job(&job);
    }
    let digest = job.plan.unwrap_or_default().digest;
    output::line(format!("Job {} has a new plan: {digest}", job.id))
}
