//! Makes the spare checkouts that have been ordered, one at a time, and removes those of no use.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::time::{sleep, timeout};

use crate::{
    git::Spare,
    os::files::{blocking, names_in, remove_tree},
    runner::shared::{Shared, disk, spares::Order},
};

/// By then, the run that has ordered a spare has started its worker.
const DELAY: Duration = Duration::from_secs(5);
/// How often the disk and the age of the spares are looked at.
const INTERVAL: Duration = Duration::from_secs(10);

/// Keeps the spares in stock, for ever. It starts by removing those of an earlier daemon.
pub async fn keep_in_stock(shared: Arc<Shared>) {
    loop {
        if let Err(error) = restock(&shared).await {
            tracing::warn!("cannot keep a spare checkout: {error:#}");
        }
        if timeout(INTERVAL, shared.spares.ordered.notified())
            .await
            .is_ok()
        {
            sleep(DELAY).await;
        }
    }
}

async fn restock(shared: &Shared) -> Result<()> {
    loop {
        let has_room = disk::too_full_to_start(shared).is_none();
        if !has_room {
            shared.spares.forget_all();
        }
        remove_forgotten(shared).await?;

        let Some(order) = shared.spares.next_order() else {
            return Ok(());
        };
        if has_room && !shared.stop.is_set() {
            make(shared, order).await?;
        }
    }
}

async fn make(shared: &Shared, order: Order) -> Result<()> {
    let Some(repo) = shared.config.repo(&order.repo) else {
        return Ok(());
    };
    let directory = tempfile::tempdir_in(shared.layout.spares())?.keep();
    let spare = Spare::make(directory, &repo.mirror, order.commit, order.owner).await?;

    if shared.spares.deliver(spare) {
        tracing::info!(repo = order.repo, "a spare checkout is ready");
    }
    Ok(())
}

async fn remove_forgotten(shared: &Shared) -> Result<()> {
    let kept = shared.spares.prune();
    let all = shared.layout.spares();
    for name in names_in::<PathBuf>(&all)? {
        let directory = all.join(name);
        if !kept.contains(&directory) {
            blocking(move || remove_tree(&directory)).await?;
        }
    }
    Ok(())
}
