//! Copies the head of the audit chain to the daemon's own log, so that an entry cannot be cut from its end unseen.

use std::{sync::Arc, time::Duration};

use super::Runner;

const HEAD_GAP: Duration = Duration::from_secs(1);

impl Runner {
    pub(super) async fn keep_logging_head(self: Arc<Self>) {
        let (mut changes, mut logged) = (self.store.changes(), None);
        loop {
            let cursor = self.store.cursor().await.ok();
            if std::mem::replace(&mut logged, cursor) != cursor {
                self.log_head().await;
            }
            tokio::time::sleep(HEAD_GAP).await;
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    pub(super) async fn log_head(&self) {
        match self.store.head().await {
            Ok((0, _)) => {}
            Ok((seq, hash)) => tracing::info!("audit head {seq}:{hash}"),
            Err(error) => tracing::error!("cannot read the audit log: {error}"),
        }
    }
}
