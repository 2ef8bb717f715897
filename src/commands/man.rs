use std::{fs, path::PathBuf};

use anyhow::{Context, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write them
    directory: PathBuf,
}

pub fn run(Args { directory }: Args, whole: clap::Command) -> Result<()> {
    fs::create_dir_all(&directory)
        .and_then(|()| clap_mangen::generate_to(whole, &directory))
        .with_context(|| {
            format!(
                "cannot write to {}. Name another directory",
                directory.display()
            )
        })
}
