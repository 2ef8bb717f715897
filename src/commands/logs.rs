//! `cordon logs` prints or follows what a job's sandboxes wrote.

use anyhow::{Result, bail};
use cordon_console::text::Decoder;
use cordon_proto::{
    Client,
    v1::{Job, ReadLogRequest},
};
use serde_json::json;

use crate::{
    calls::{load_job, wait_for_job},
    names::JobName,
    output::{self, Format},
};

/// Print the output of a job's worker
#[derive(clap::Args)]
#[command(after_help = "Examples:
  cordon logs -f acme/app#7
  cordon logs 12 --run 1 --step verify
  cordon logs 12 --service db")]
pub struct Args {
    /// The job's id, such as 12, or its issue or pull request, such as acme/app#7 or a URL
    job: JobName,
    /// Keep printing new output, through any further attempts, until the job stops running
    #[arg(short, long)]
    follow: bool,
    /// The number of the run to print, counting from 1 [default: the latest run]
    #[arg(long, value_name = "N")]
    run: Option<u32>,
    /// The step of the run to print, such as setup or verify [default: agent]
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    /// Print the output of this service of the step, such as its database
    #[arg(long, value_name = "NAME", conflicts_with = "raw")]
    service: Option<String>,
    /// Print the coding agent's own events, instead of the readable log that Cordon makes of them
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    format: Format,
}

impl Args {
    /// Returns the arguments of `cordon logs --follow ID`.
    pub fn follow(id: u64) -> Self {
        Self {
            job: JobName::Id(id),
            follow: true,
            run: None,
            step: None,
            service: None,
            raw: false,
            format: Format::default(),
        }
    }
}

/// Prints one log. `--follow` goes on to later runs too, unless one log is named.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let id = args.job.id(&mut client).await?;
    let (job, _) = load_job(&mut client, id).await?;

    let follows_every_run =
        args.follow && args.run.is_none() && args.step.is_none() && args.service.is_none();
    if follows_every_run {
        return follow_runs(&args, &job, &mut client).await;
    }

    if job.run == 0 {
        let advice = if job.is_under_way() {
            format!("Run `cordon logs -f {id}` to wait for its output.")
        } else {
            format!("Run `cordon show {id}` to see why.")
        };
        bail!("job {id} has not run yet\n{advice}");
    }
    print_run(&args, id, args.run.unwrap_or(job.run), &mut client).await
}

/// Prints the job's latest run and then each later run, until no more will start.
async fn follow_runs(args: &Args, job: &Job, client: &mut Client) -> Result<()> {
    let mut run = job.run;
    if run > 0 {
        print_run(args, job.id, run, client).await?;
    }

    loop {
        let now = wait_for_job(client, job.id, |job| job.run > run || !job.is_under_way()).await?;
        if now.run <= run {
            return Ok(());
        }

        run += 1;
        if run > 1 && !args.format.json {
            output::line(format!("--- run {run} ---"))?;
        }
        print_run(args, job.id, run, client).await?;
    }
}

async fn print_run(args: &Args, job: u64, run: u32, client: &mut Client) -> Result<()> {
    let request = ReadLogRequest {
        job,
        run: Some(run),
        follow: args.follow,
        raw: args.raw,
        step: args.step.clone(),
        service: args.service.clone(),
        ..Default::default()
    };
    let mut chunks = client.read_log(request).await?.into_inner();

    // The decoder makes the text safe for a terminal.
    let mut decoder = Decoder::default();
    while let Some(chunk) = chunks.message().await? {
        print_text(args.format, run, &decoder.push(&chunk.data))?;
    }
    print_text(args.format, run, &decoder.finish())
}

/// Prints a piece of a log. In JSON each piece is an object of its own, so it can be followed.
fn print_text(format: Format, run: u32, text: &str) -> Result<()> {
    if text.is_empty() {
        return Ok(());
    }
    if format.json {
        let line = format!("{}\n", json!({ "run": run, "text": text }));
        return output::bytes(line.as_bytes());
    }
    output::bytes(text.as_bytes())
}
