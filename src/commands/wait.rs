use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cordon_proto::{
    Client,
    v1::{Job, State},
};
use jiff::SignedDuration;

use super::OneJob;
use crate::{calls::wait_for, progress::with_clones};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    which: OneJob,
    /// Give up after this long, such as 90s or 1h
    #[arg(long, value_name = "TIME", value_parser = time)]
    timeout: Option<Duration>,
}

pub async fn run(Args { which, timeout }: Args, mut client: Client) -> Result<()> {
    let id = which.job.id(&mut client).await?;
    let is_at_rest =
        |job: &Job| !job.held.is_empty() || !job.is_under_way() && job.state() != State::Publishing;
    let job = tokio::time::timeout(
        timeout.unwrap_or(Duration::MAX),
        with_clones(client.clone(), wait_for(&mut client, id, is_at_rest)),
    )
    .await
    .ok()
    .with_context(|| {
        format!("job {id} is still under way\n`cordon show {id}` says where it stands.")
    })??;
    which.format.job(&job)?;
    let why = job
        .detail
        .as_ref()
        .map(|detail| format!(": {detail}"))
        .unwrap_or_default();
    ensure!(
        matches!(job.state(), State::Done | State::AwaitingApproval),
        "job {id} is {}{why}\n`cordon show {id}` says what can be done.",
        job.standing()
    );
    Ok(())
}

fn time(text: &str) -> Result<Duration, &'static str> {
    text.parse::<SignedDuration>()
        .ok()
        .and_then(|time| time.try_into().ok())
        .ok_or("write a number and a unit, such as 90s or 1h30m")
}
