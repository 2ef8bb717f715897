//! `cordon wait` blocks until a job needs a person or has ended.

use std::time::Duration;

use anyhow::{Result, bail};
use cordon_proto::{
    Client,
    v1::{Job, State},
};
use jiff::SignedDuration;

use crate::{arguments::OneJob, calls::wait_for_job, progress::with_clone_bar};

/// Wait until a job needs you or has ended
///
/// The exit status is 0 if the job is done or awaits approval. It is 1 if the job has stopped in
/// any other state, or if the time runs out.
#[derive(clap::Args)]
#[command(after_help = "Example:
  cordon wait acme/app#7 --timeout 1h && cordon diff acme/app#7")]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// Give up after this long, such as 90s or 1h30m [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

/// Waits for the job and prints it. It fails unless the job is done or awaits approval.
pub async fn run(args: Args, mut client: Client) -> Result<()> {
    let id = args.which.job.id(&mut client).await?;

    let limit = args.timeout.unwrap_or(Duration::MAX);
    let waiting = with_clone_bar(client.clone(), wait_for_job(&mut client, id, is_at_rest));
    let Ok(job) = tokio::time::timeout(limit, waiting).await else {
        bail!("job {id} is still under way\nRun `cordon show {id}` to see where it stands.");
    };
    let job = job?;

    args.which.format.print_job(&job)?;
    if matches!(job.state(), State::Done | State::AwaitingApproval) {
        return Ok(());
    }

    let mut standing = job.standing();
    if let Some(detail) = &job.detail {
        standing += &format!(": {detail}");
    } else if !job.held.is_empty() {
        standing += ": a request of its worker is waiting for your answer";
    }
    bail!("job {id} is {standing}\nRun `cordon show {id}` to see what you can do next.")
}

/// Returns whether the job has ended, or will go no further until a person acts.
fn is_at_rest(job: &Job) -> bool {
    let is_moving = job.is_under_way() || job.state() == State::Publishing;
    let has_a_held_write = !job.held.is_empty();
    has_a_held_write || !is_moving
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    const ADVICE: &str = "write a number and a unit, such as 90s or 1h30m";

    let duration: SignedDuration = text.parse().map_err(|_| ADVICE)?;
    duration.try_into().map_err(|_| ADVICE)
}
