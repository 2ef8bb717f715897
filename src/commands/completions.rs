//! `cordon completions` prints a script for a shell's tab completion.

use anyhow::Result;
use clap_complete::Shell;

use crate::output;

/// Print a script that lets your shell complete Cordon's commands and flags
#[derive(clap::Args)]
#[command(after_help = "Example:
  cordon completions bash >~/.local/share/bash-completion/completions/cordon")]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

/// Prints the script. `program` describes the whole command line.
pub fn run(args: Args, mut program: clap::Command) -> Result<()> {
    // The script goes to memory first, because the generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, "cordon", &mut script);
    output::bytes(&script)
}
