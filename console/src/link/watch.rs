//! Keeps the console up to date, through any number of restarts of the daemon.

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use cordon_proto::v1;
use tokio::sync::mpsc::Sender;

use super::{send, words};
use crate::{
    event::Event,
    list::{IN_THE_INBOX, MAX_JOBS},
};

const RECONNECT_GAP: Duration = Duration::from_millis(500);

pub async fn keep_watching(socket: PathBuf, events: Sender<Event>) {
    loop {
        let Err(error) = watch(&socket, &events).await;
        if send(&events, Event::Lost(words(&error))).await.is_err() {
            return;
        }
        tokio::time::sleep(RECONNECT_GAP).await;
    }
}

async fn watch(socket: &Path, events: &Sender<Event>) -> Result<Infallible> {
    const STOPPED: &str = "the daemon has stopped";
    let mut client = cordon_proto::connect(socket).await?;
    let mut statuses = client
        .watch_status(v1::GetStatusRequest {})
        .await?
        .into_inner();
    let states = IN_THE_INBOX.iter().map(|&state| state.into()).collect();
    let inbox = v1::ListJobsRequest {
        limit: MAX_JOBS as u32,
        states,
        brief: true,
        ..Default::default()
    };
    let (jobs, cursor) = cordon_proto::list_jobs(&mut client, inbox).await?;
    send(
        events,
        Event::Status(statuses.message().await?.context(STOPPED)?),
    )
    .await?;
    send(events, Event::Connected(jobs)).await?;
    let mut changes = client
        .watch(v1::WatchRequest { cursor })
        .await?
        .into_inner();
    loop {
        let event = tokio::select! {
            change = changes.message() => Event::Changed(change?.context(STOPPED)?.into()),
            status = statuses.message() => Event::Status(status?.context(STOPPED)?),
        };
        send(events, event).await?;
    }
}
