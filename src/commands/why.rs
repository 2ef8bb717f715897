//! `cordon why` explains what the daemon made of an issue or a pull request.

use anyhow::Result;
use cordon_console::describe;
use cordon_proto::{Client, v1::WhyRequest};
use serde_json::json;

use crate::{
    json,
    names::Subject,
    output::{self, Format},
};

/// Explain why an issue or a pull request did, or did not, get a job
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon why acme/app#7")]
pub struct Args {
    /// The issue or the pull request, such as acme/app#7, or its URL
    #[arg(value_name = "REPO#N")]
    subject: Subject,
    #[command(flatten)]
    format: Format,
}

/// Prints the jobs that the issue or pull request has had, and why it gets none now, if so.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let subject = args.subject;
    let request = WhyRequest {
        repo: subject.repo.clone(),
        number: subject.number,
    };
    let answer = client.why(request).await?.into_inner();

    if args.format.json {
        return output::json(&json!({
            "repo": subject.repo,
            "number": subject.number,
            "why_not": answer.why_not,
            "jobs": json::array(&answer.jobs, json::job),
        }));
    }
    output::lines(&describe::answer(&subject.to_string(), &answer))
}
