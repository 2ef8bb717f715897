//! `cordon restore` fills the state directory from a backup.

use std::path::PathBuf;

use anyhow::Result;
use cordon_daemon::admin;

use crate::{locations::Locations, output};

/// Restore a backup into an empty state directory
///
/// The state directory is the one that your config names. The queue is paused afterwards, so that
/// you can look at the jobs before any of them runs.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon restore cordon.tar")]
pub struct Args {
    /// An archive that `cordon backup` made
    file: PathBuf,
}

/// Restores the archive, and prints the head of its audit log and the steps to take next.
pub async fn run(args: Args, locations: &Locations) -> Result<()> {
    let state_dir = locations.state_dir()?;
    let head = admin::restore(&state_dir, &args.file).await?;

    output::line(format!(
        "Restored {} up to audit entry {}:{}.",
        state_dir.display(),
        head.seq,
        head.hash
    ))?;
    output::line(
        "The queue is paused. Start the daemon, look at `cordon jobs`, then run `cordon resume`.",
    )
}
