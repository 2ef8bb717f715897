//! `cordon reload` has the daemon read its config again.

use std::io::{self, Write};

use anyhow::Result;
use cordon_proto::{Client, v1::ReloadRequest};

use super::status;
use crate::output::Format;

/// Make the running daemon read its config file again
///
/// If the new config is not valid, the daemon refuses it and keeps the old one. Runs that have
/// already started keep their sandboxes.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
}

/// Reloads the config, and prints the status once each repository has been polled under it.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let reply = client.reload(ReloadRequest {}).await?;
    if !args.format.json {
        writeln!(io::stderr(), "The config is reloaded.")?;
    }
    status::print(args.format, reply.get_ref())
}
