//! `cordon poll` has the daemon look for new requests now.

use anyhow::Result;
use cordon_proto::{Client, v1::PollRequest};

use super::status;
use crate::{output::Format, progress::with_clone_bar};

/// Look for new issues and pull requests now, and then print the status
///
/// The daemon also polls each repository by itself, so you need this only to avoid the wait.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
}

/// Polls every repository, and prints the status when that poll is over.
///
/// A repository's trouble is shown but is not a failure, because the others were still polled.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let reply = with_clone_bar(client.clone(), client.poll(PollRequest {})).await?;
    status::print(args.format, reply.get_ref())
}
