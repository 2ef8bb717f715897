use anyhow::Result;
use cordon_proto::{Client, v1::SetPausedRequest};

use super::status;
use crate::output::Format;

#[derive(clap::Args)]
pub struct Args {
    /// One repository [default: the whole queue]
    repo: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(args: Args, paused: bool, mut client: Client) -> Result<()> {
    status::print(
        args.format,
        client.set_paused(SetPausedRequest { paused, repo: args.repo }).await?.get_ref(),
    )
}
