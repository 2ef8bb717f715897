//! `cordon backup` writes the daemon's state to an archive.

use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use cordon_daemon::admin;
use jiff::Timestamp;
use serde_json::json;

use crate::{
    locations::Locations,
    output::{self, Format},
};

/// Save the database, the plans and the logs in one archive
///
/// Run this as the daemon's user or as root. The daemon may keep running. The archive does not
/// contain your config or its secrets.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon backup cordon.tar")]
pub struct Args {
    /// The tar archive to create [default: cordon-DATE-TIME.tar]
    file: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

/// Writes the archive straight from the state directory, and prints its name and size.
pub fn run(args: Args, locations: &Locations) -> Result<()> {
    let file = args.file.unwrap_or_else(default_file);
    let bytes = admin::back_up(&locations.state_dir()?, &file)?;

    if args.format.json {
        return output::json(&json!({ "file": file.to_string_lossy(), "bytes": bytes }));
    }
    output::line(format!(
        "Wrote {} ({}). It contains logs and code, so keep it private.",
        file.display(),
        ByteSize(bytes)
    ))
}

fn default_file() -> PathBuf {
    let name = Timestamp::now().strftime("cordon-%Y%m%d-%H%M%S.tar");
    name.to_string().into()
}
