use std::path::PathBuf;

use anyhow::Result;
use cordon_daemon::{admin, config::find_state};

use crate::{output, places::Places};

#[derive(clap::Args)]
pub struct Args {
    /// An archive that `cordon backup` made
    file: PathBuf,
}

pub async fn run(Args { file }: Args, places: &Places) -> Result<()> {
    let state = find_state(&places.config())?.0;
    let head = admin::restore(&state, &file).await?;
    output::line(format!(
        "Restored {} up to audit entry {}:{}.",
        state.display(),
        head.seq,
        head.hash
    ))?;
    output::line(
        "The queue is paused. Start the daemon, look at `cordon jobs`, then run `cordon resume`.",
    )
}
