//! Streams that resume from a cursor. Each reads the database or a file at its client's own pace,
//! so a slow client holds nothing up and misses nothing.

use std::{sync::Arc, time::Duration};

use cordon_proto::v1;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::{jobs, masks, status::daemon_status};
use crate::{runner::Runner, store::Entry};

/// How often a stream looks for changes that the store does not announce, such as a poll's end.
pub const TICK: Duration = Duration::from_secs(1);
/// The shortest time between two statuses, however fast the store changes.
const LEAST_GAP: Duration = Duration::from_millis(50);

/// A streamed reply. An error is its last item.
pub type Stream<T> = ReceiverStream<Result<T, Status>>;

/// Streams each audit entry after `cursor`, with the entry's job as that job is now.
pub fn changes(runner: Arc<Runner>, mut cursor: u64) -> Stream<v1::Change> {
    produce(|sink| async move {
        let store = &runner.shared.store;
        let mut store_changes = store.changes();
        loop {
            // SQLite's integers are signed.
            let entries = store.entries_after(cursor.min(i64::MAX as u64)).await?;
            if entries.is_empty() {
                let Ok(()) = store_changes.changed().await else {
                    return Ok(());
                };
            }
            for entry in entries {
                cursor = entry.seq;
                sink.send(change(&runner, entry).await?).await?;
            }
        }
    })
}

async fn change(runner: &Runner, entry: Entry) -> Result<v1::Change, Status> {
    let job = match entry.job {
        Some(id) => Some(jobs::view(runner, runner.shared.store.job(id).await?).await?),
        None => None,
    };
    let entry = masks::entry(&runner.shared.config.scanner(), entry.into());
    Ok(v1::Change {
        entry: Some(entry),
        job,
    })
}

/// Streams the daemon's status now, and again whenever it differs from the last one sent.
pub fn statuses(runner: Arc<Runner>, read_only: bool) -> Stream<v1::DaemonStatus> {
    produce(|sink| async move {
        let mut store_changes = runner.shared.store.changes();
        let mut last_sent = None;
        loop {
            let status = daemon_status(&runner, read_only).await?;
            if last_sent.as_ref() != Some(&status) {
                sink.send(status.clone()).await?;
                last_sent = Some(status);
            }

            tokio::time::sleep(LEAST_GAP).await;
            tokio::select! {
                _ = store_changes.changed() => {}
                () = tokio::time::sleep(TICK) => {}
            }
        }
    })
}

/// The daemon's end of a stream.
pub struct Sink<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Sink<T> {
    /// Sends an item, and waits if the client is behind. It fails if the client has gone.
    pub async fn send(&self, item: T) -> Result<(), Status> {
        let sent = self.0.send(Ok(item)).await;
        sent.map_err(|_| Status::cancelled("the client has gone"))
    }
}

/// Returns a stream that `work` fills. `work` runs in a task until it ends or the client goes.
pub fn produce<T, F>(work: impl FnOnce(Sink<T>) -> F) -> Stream<T>
where
    T: Send + 'static,
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(2);
    let work = work(Sink(sender.clone()));
    tokio::spawn(async move {
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = sender.closed() => return,
        };
        if let Err(status) = outcome {
            let sent = sender.send(Err(status)).await;
            if sent.is_err() {
                tracing::debug!("a client left before its stream failed");
            }
        }
    });
    ReceiverStream::new(receiver)
}
