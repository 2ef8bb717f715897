use anyhow::Result;
use cordon_console::describe;
use cordon_proto::{Client, v1::ReadLogRequest};
use serde_json::Value;

use super::OneJob;
use crate::{calls::gather, output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// An earlier run [default: the latest]
    #[arg(long, value_name = "N")]
    run: Option<u32>,
    /// Another step than the agent, such as setup or verify
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
}

pub async fn run(Args { which, run, step }: Args, mut client: Client) -> Result<()> {
    let id = which.job.id(&mut client).await?;
    let request = ReadLogRequest {
        job: id,
        run,
        step,
        evidence: true,
        ..Default::default()
    };
    let bytes = gather(client.read_log(request).await?.into_inner()).await?;
    // The last line of a running job's evidence may be half written.
    let mut lines = bytes
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| line.ends_with(b"\n"));
    if which.format.json {
        return output::json(
            &lines
                .filter_map(|line| serde_json::from_slice::<Value>(line).ok())
                .collect(),
        );
    }
    if bytes.is_empty() {
        return output::line("The gateway saw nothing of this run.");
    }
    lines.try_for_each(|line| output::lines(&describe::evidence(line, true)))
}
