use anyhow::Result;
use cordon_proto::{Client, v1::SubmitRequest};

use crate::{
    names::repo_argument,
    output::{self, Format},
    progress::with_clones,
};

#[derive(clap::Args)]
pub struct Args {
    /// A local repository of the config, by its name or its path (such as ".")
    repo: String,
    /// What should change, in a few words, in quotes
    #[arg(required_unless_present = "review")]
    title: Option<String>,
    /// Review these commits, instead of changing anything
    #[arg(long, value_name = "BASE..HEAD")]
    review: Option<String>,
    /// More about it
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let repo = repo_argument(args.repo)?;
    let request = SubmitRequest {
        repo,
        title: args.title.unwrap_or_default(),
        body: args.body.unwrap_or_default(),
        review: args.review,
    };
    let job = with_clones(client.clone(), client.submit(request))
        .await?
        .into_inner();
    args.format.job(&job)?;
    if args.format.json {
        return Ok(());
    }
    output::line(format!(
        "It works on {:.10}. Changes that are not committed are not included.",
        job.sha
    ))
}
