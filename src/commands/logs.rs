use anyhow::{Result, ensure};
use cordon_console::text::Decoder;
use cordon_proto::{Client, v1::ReadLogRequest};
use serde_json::json;

use crate::{
    calls::{load, wait_for},
    names::JobName,
    output::{self, Format},
};

#[derive(clap::Args)]
pub struct Args {
    /// The job's id, or its issue or pull request as REPO#N
    pub job: JobName,
    /// Keep printing, through any further attempts, until the job stops running
    #[arg(short, long)]
    pub follow: bool,
    /// An earlier run [default: the latest]
    #[arg(long, value_name = "N")]
    pub run: Option<u32>,
    /// Another step than the agent, such as setup or verify
    #[arg(long, value_name = "NAME")]
    pub step: Option<String>,
    /// Print the harness's own events, rather than the log that was made of them
    #[arg(long)]
    pub raw: bool,
    #[command(flatten)]
    pub format: Format,
}

pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let id = args.job.id(&mut client).await?;
    let (job, _) = load(&mut client, id).await?;
    let mut run = args.run.unwrap_or(job.run);
    if !args.follow || args.run.is_some() || args.step.is_some() {
        ensure!(
            job.run > 0,
            "job {0} has not run yet\n`cordon logs -f {0}` waits for it.",
            job.id
        );
        return print(&args, id, run, &mut client).await;
    }
    if run > 0 {
        print(&args, id, run, &mut client).await?;
    }
    while wait_for(&mut client, id, |job| job.run > run || !job.is_under_way())
        .await?
        .run
        > run
    {
        run += 1;
        if run > 1 && !args.format.json {
            output::line(format!("--- run {run} ---"))?;
        }
        print(&args, id, run, &mut client).await?;
    }
    Ok(())
}

/// With `--json`, each piece of text is an object of its own, so that a log can be followed.
async fn print(args: &Args, job: u64, run: u32, client: &mut Client) -> Result<()> {
    let emit = |text: String| match args.format.json {
        _ if text.is_empty() => Ok(()),
        true => output::bytes(format!("{}\n", json!({ "run": run, "text": text })).as_bytes()),
        false => output::bytes(text.as_bytes()),
    };
    let request = ReadLogRequest {
        job,
        run: Some(run),
        follow: args.follow,
        raw: args.raw,
        step: args.step.clone(),
        ..Default::default()
    };
    let mut chunks = client.read_log(request).await?.into_inner();
    let mut decoder = Decoder::default();
    while let Some(chunk) = chunks.message().await? {
        emit(decoder.push(&chunk.data))?;
    }
    emit(decoder.finish())
}
