//! The `cordon` program. Only this crate sees both the daemon and the console.

// The daemon's futures nest more deeply than the compiler allows by default.
#![recursion_limit = "256"]

mod arguments;
mod calls;
mod cli;
mod commands;
mod json;
mod locations;
mod names;
mod output;
mod progress;
mod signals;

use std::{
    error::Error as _,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::Parser;
use cordon_console::text::visible_lines;

use crate::cli::Cli;

/// Without optimisation, a check on a cluster needs more than the usual 2 MiB. Only the part that a
/// thread uses takes memory.
const STACK_BYTES: usize = 8 << 20;

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // Whoever read the output has all that they wanted, as with `cordon logs 1 | head`.
        Err(error) if is_a_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            // If even this cannot be written, the exit status still reports the failure.
            writeln!(io::stderr(), "error: {}", visible_lines(&explain(&error))).ok();
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build()?;
    let outcome = runtime.block_on(cli.run());

    // A walk of a huge workspace need not hold up a stop. The next daemon does it again.
    runtime.shutdown_background();
    outcome
}

fn is_a_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Returns the text to show for an error. A refusal by the daemon is shown in the daemon's words.
fn explain(error: &anyhow::Error) -> String {
    let Some(status) = error.downcast_ref::<tonic::Status>() else {
        return format!("{error:#}");
    };

    // Only a failure of the connection has a source.
    if status.source().is_some() {
        return "the connection to the daemon broke\n\
                Run `cordon status` to see whether the daemon is still running."
            .into();
    }
    status.message().into()
}
