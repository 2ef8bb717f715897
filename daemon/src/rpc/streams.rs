//! Streams that resume from a cursor. Each reads the database or a file at its client's own pace,
//! so a slow client holds nothing up and misses nothing.

use std::{sync::Arc, time::Duration};

use cordon_proto::v1;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::{masks, views};
use crate::runner::Runner;

/// How soon a change shows that the database does not hold, such as the end of a poll.
pub const TICK: Duration = Duration::from_secs(1);
const LEAST_GAP: Duration = Duration::from_millis(50);

pub type Stream<T> = ReceiverStream<Result<T, Status>>;

pub fn changes(runner: Arc<Runner>, mut cursor: u64) -> Stream<v1::Change> {
    produce(|sink| async move {
        let mut written = runner.shared.store.changes();
        loop {
            let entries = runner
                .shared
                .store
                .entries_after(cursor.min(i64::MAX as u64))
                .await?;
            if entries.is_empty() && written.changed().await.is_err() {
                return Ok(());
            }
            for entry in entries {
                cursor = entry.seq;
                let job = match entry.job {
                    Some(id) => {
                        Some(views::job(&runner, runner.shared.store.job(id).await?).await?)
                    }
                    None => None,
                };
                sink.send(v1::Change {
                    entry: Some(masks::entry(&runner.shared.config.scanner(), entry.into())),
                    job,
                })
                .await?;
            }
        }
    })
}

pub fn statuses(runner: Arc<Runner>, read_only: bool) -> Stream<v1::DaemonStatus> {
    produce(|sink| async move {
        let (mut written, mut last) = (runner.shared.store.changes(), None);
        loop {
            let status = views::status(&runner, read_only).await?;
            if last.replace(status.clone()).as_ref() != Some(&status) {
                sink.send(status).await?;
            }
            tokio::time::sleep(LEAST_GAP).await;
            tokio::select! {
                _ = written.changed() => {}
                () = tokio::time::sleep(TICK) => {}
            }
        }
    })
}

pub struct Sink<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Sink<T> {
    pub async fn send(&self, item: T) -> Result<(), Status> {
        self.0
            .send(Ok(item))
            .await
            .map_err(|_| Status::cancelled("the client has gone"))
    }
}

/// Runs `work` until it ends or its client goes.
pub fn produce<T, F>(work: impl FnOnce(Sink<T>) -> F) -> Stream<T>
where
    T: Send + 'static,
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(2);
    let work = work(Sink(sender.clone()));
    tokio::spawn(async move {
        tokio::select! {
            outcome = work => {
                if let Err(status) = outcome && sender.send(Err(status)).await.is_err() {
                    tracing::debug!("a client left before its stream failed");
                }
            }
            () = sender.closed() => {}
        }
    });
    ReceiverStream::new(receiver)
}
