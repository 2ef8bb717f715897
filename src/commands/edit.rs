//! `cordon edit` changes the text of a plan.

use anyhow::Result;
use cordon_proto::{
    Client,
    v1::{EditRequest, RewordedFinding},
};

use crate::{arguments::OneJob, output};

/// Change the text of a plan, or the findings of a review, before you approve it
///
/// No file changes. The result is a new plan with a new digest, which you then approve. Once you
/// drop a finding, a review fails only if a blocking finding remains.
#[derive(clap::Args)]
#[command(
    group(clap::ArgGroup::new("text").required(true).multiple(true)),
    after_help = "Examples:
  cordon edit 12 --plan DIGEST --title \"Handle an empty list\"
  cordon edit 13 --drop-finding 2
  cordon edit 13 --finding 1 --body \"This also affects the export.\""
)]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// Change nothing unless this is still the digest of the job's plan
    #[arg(long, value_name = "DIGEST")]
    plan: Option<String>,
    /// Replace the commit message with this text
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    message: Option<String>,
    /// Replace the pull request's title with this text
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    title: Option<String>,
    /// Replace the pull request's description, the revision's comment, the analysis or the review's
    /// summary with this text
    #[arg(long, value_name = "TEXT", group = "text", allow_hyphen_values = true)]
    body: Option<String>,
    /// Make --title and --body apply to the review's finding with this number, counted from 1
    #[arg(long, value_name = "N")]
    finding: Option<u32>,
    /// Remove the review's finding with this number, counted from 1. You can repeat this option
    #[arg(long, value_name = "N", group = "text")]
    drop_finding: Vec<u32>,
    /// Remove the revision's Nth reply in a review thread, counted from 1. You can repeat this
    /// option
    #[arg(long, value_name = "N", group = "text")]
    drop_reply: Vec<u32>,
}

/// Sends the new text to the daemon, and prints the digest of the new plan.
pub async fn run(mut args: Args, mut client: Client) -> Result<()> {
    let reworded = args.finding.map(|number| RewordedFinding {
        number,
        title: args.title.take(),
        body: args.body.take(),
    });
    let request = EditRequest {
        job: args.which.job.id(&mut client).await?,
        plan: args.plan.unwrap_or_default(),
        commit_message: args.message,
        title: args.title,
        body: args.body,
        drop_findings: args.drop_finding,
        drop_replies: args.drop_reply,
        reworded_findings: Vec::from_iter(reworded),
    };
    let job = client.edit(request).await?.into_inner();

    if args.which.format.json {
        return args.which.format.print_job(&job);
    }
    let digest = job.plan.unwrap_or_default().digest;
    output::line(format!("Job {} has a new plan: {digest}", job.id))
}
