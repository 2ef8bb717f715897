//! Keeps the console up to date, through any number of restarts of the daemon.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use cordon_proto::v1::{self, State};
use tokio::sync::mpsc::Sender;

use super::errors;
use crate::{
    event::Event,
    state::{MAX_FAILED_JOBS, MAX_JOBS},
};

/// The states of the inbox's jobs, apart from those that have failed.
const ACTIVE_STATES: &[State] = &[
    State::NeedsAttention,
    State::AwaitingApproval,
    State::Preparing,
    State::Running,
    State::Inspecting,
    State::Publishing,
];
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
/// The cause to show when the daemon ends a stream.
const STOPPED: &str = "the daemon has stopped";

/// Sends the daemon's status and changes to `events`, and connects again whenever that fails.
///
/// Returns only when the console has closed.
pub async fn keep_watching(socket: PathBuf, events: Sender<Event>) {
    loop {
        let Err(error) = watch(&socket, &events).await;
        let sent = events
            .send(Event::Disconnected(errors::cause(&error)))
            .await;
        if sent.is_err() {
            return;
        }
        tokio::time::sleep(RECONNECT_DELAY).await;
    }
}

/// Connects, sends the status and the inbox, and then sends every change until something fails.
async fn watch(socket: &Path, events: &Sender<Event>) -> Result<Infallible> {
    let mut client = cordon_proto::connect(socket).await?;
    let statuses = client.watch_status(v1::GetStatusRequest {}).await?;
    let mut statuses = statuses.into_inner();

    let active = list_request(ACTIVE_STATES, MAX_JOBS);
    let (mut jobs, cursor) = cordon_proto::list_jobs(&mut client, active).await?;
    // Failed jobs are listed apart, so that many of them cannot crowd out the others.
    let failed = list_request(&[State::Failed], MAX_FAILED_JOBS);
    let conflicting = v1::ListJobsRequest {
        conflicting: true,
        ..list_request(&[State::Done], MAX_FAILED_JOBS)
    };
    for request in [failed, conflicting] {
        let (more, _) = cordon_proto::list_jobs(&mut client, request).await?;
        jobs.retain(|job| more.iter().all(|other| other.id != job.id));
        jobs.extend(more);
    }

    let status = statuses.message().await?.context(STOPPED)?;
    events.send(Event::Status(status)).await?;
    events.send(Event::Connected(jobs)).await?;

    // Watching from the list's cursor misses no change that came after the list.
    let changes = client.watch(v1::WatchRequest { cursor }).await?;
    let mut changes = changes.into_inner();
    loop {
        let event = tokio::select! {
            change = changes.message() => Event::Changed(Box::new(change?.context(STOPPED)?)),
            status = statuses.message() => Event::Status(status?.context(STOPPED)?),
        };
        events.send(event).await?;
    }
}

fn list_request(states: &[State], limit: usize) -> v1::ListJobsRequest {
    v1::ListJobsRequest {
        limit: limit as u32,
        states: states.iter().map(|&state| state.into()).collect(),
        brief: true,
        ..Default::default()
    }
}
