use std::path::Path;

use anyhow::Result;
use cordon_proto::{Client, v1::SubmitRequest};

use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    /// A local repository of the config, by its name or its path (such as ".")
    repo: String,
    /// What should change, in a few words
    title: String,
    /// More about it
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    body: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let is_relative = [".", ".."].iter().any(|start| Path::new(&args.repo).starts_with(start));
    let repo =
        if is_relative { std::path::absolute(&args.repo)?.to_string_lossy().into() } else { args.repo };
    let request = SubmitRequest { repo, title: args.title, body: args.body.unwrap_or_default() };
    args.format.job(client.submit(request).await?.get_ref())
}
