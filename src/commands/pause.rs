use anyhow::Result;
use cordon_proto::{Client, v1::SetPausedRequest};

use crate::{
    json,
    names::repo_argument,
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Args {
    /// One repository [default: the whole queue]
    repo: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, paused: bool, mut client: Client) -> Result<()> {
    let request = SetPausedRequest {
        paused,
        repo: args.repo.map(repo_argument).transpose()?,
    };
    let status = client.set_paused(request).await?.into_inner();
    if args.format.json {
        return output::json(&json::status(&status));
    }
    let mut held: Vec<_> = status
        .repos
        .iter()
        .filter(|repo| repo.paused)
        .map(|repo| repo.name.as_str())
        .collect();
    held.extend((status.paused || status.stopped).then_some("the whole queue"));
    match (held.is_empty(), paused) {
        (true, _) => output::line("Nothing is paused."),
        (false, true) => output::line(format!(
            "Paused: {}. Runs that have started go on.",
            held.join(", ")
        )),
        (false, false) => output::line(format!("Still paused: {}.", held.join(", "))),
    }
}
