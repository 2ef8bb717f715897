//! Copies the head of the audit chain to the daemon's own log.
//!
//! Nobody can then cut entries from the end of the chain without that showing.

use std::time::Duration;

use crate::store::Store;

/// The shortest time between two such lines.
const GAP: Duration = Duration::from_secs(1);

/// Logs the head whenever it has changed, for as long as the store is open.
pub async fn keep_logging(store: Store) {
    let mut changes = store.changes();
    let mut logged = None;
    loop {
        let cursor = store.cursor().await.ok();
        if cursor != logged {
            log(&store).await;
        }
        logged = cursor;

        tokio::time::sleep(GAP).await;
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// Logs the head now, unless the audit log is empty.
pub async fn log(store: &Store) {
    match store.head().await {
        Ok((0, _)) => {}
        Ok((seq, hash)) => tracing::info!("audit head {seq}:{hash}"),
        Err(error) => tracing::error!("cannot read the audit log: {error}"),
    }
}
