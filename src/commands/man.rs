//! `cordon man` writes the man pages.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};

/// Write a man page for each command into a directory
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cordon man ~/.local/share/man/man1")]
pub struct Args {
    /// The directory for the pages, which is created if it does not exist
    directory: PathBuf,
}

/// Writes the pages. `program` describes the whole command line.
pub fn run(args: Args, program: clap::Command) -> Result<()> {
    let directory = &args.directory;
    let cannot_write = || {
        format!(
            "cannot write to {}. Name another directory",
            directory.display()
        )
    };

    fs::create_dir_all(directory).with_context(cannot_write)?;
    clap_mangen::generate_to(program, directory).with_context(cannot_write)
}
