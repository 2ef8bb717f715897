use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use cordon_daemon::{admin, config::find_state};
use jiff::Timestamp;
use serde_json::json;

use crate::{
    output::{self, Format},
    places::Places,
};

#[derive(clap::Args)]
pub struct Args {
    /// The archive to make [default: cordon-DATE-TIME.tar]
    file: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

pub fn run(Args { file, format }: Args, places: &Places) -> Result<()> {
    let file = file.unwrap_or_else(|| {
        Timestamp::now()
            .strftime("cordon-%Y%m%d-%H%M%S.tar")
            .to_string()
            .into()
    });
    let bytes = admin::back_up(&find_state(&places.config())?.0, &file)?;
    if format.json {
        return output::json(&json!({ "file": file.to_string_lossy(), "bytes": bytes }));
    }
    output::line(format!(
        "Wrote {} ({}). It has logs and code, so keep it private.",
        file.display(),
        ByteSize(bytes)
    ))
}
