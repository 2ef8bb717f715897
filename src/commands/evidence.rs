//! `cordon evidence` prints what the gateway recorded during one step of a run.

use anyhow::Result;
use cordon_console::describe;
use cordon_proto::{Client, v1::ReadLogRequest};
use serde_json::Value;

use crate::{arguments::OneJob, calls::read_log, output};

/// Print a run's tool calls, token counts and network requests
///
/// These come from the gateway, through which the sandbox reaches the model and the network. They
/// do not depend on what the worker says about itself.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  cordon evidence 12\n  cordon evidence 12 --step setup")]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// The number of the run to print, counting from 1 [default: the latest run]
    #[arg(long, value_name = "N")]
    run: Option<u32>,
    /// The step of the run to print, such as setup or verify [default: agent]
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
}

/// Prints the evidence that has been written so far. It does not wait for a running job.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let request = ReadLogRequest {
        job: args.which.job.id(&mut client).await?,
        run: args.run,
        step: args.step,
        evidence: true,
        ..Default::default()
    };
    let evidence = read_log(&mut client, request).await?;

    // The last line of a running job's evidence may be half written.
    let whole_lines = evidence
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| line.ends_with(b"\n"));

    if args.which.format.json {
        let records = whole_lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        return output::json(&records.collect());
    }
    if evidence.is_empty() {
        return output::line("The gateway saw nothing of this run.");
    }
    for line in whole_lines {
        output::lines(&describe::evidence(line, true))?;
    }
    Ok(())
}
