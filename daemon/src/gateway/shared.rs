//! What the three parts of one run's gateway share: evidence, events, tasks and transfer slots.

use std::{sync::Arc, time::Duration};

use http::{Response, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use super::{
    event::GatewayEvent,
    evidence::Evidence,
    response::{Body, text_error},
};

/// How many transfers a run may have at once. A transfer is a tunnel, or a request through the
/// proxy or a credential route.
pub const MAX_TRANSFERS: usize = 80;
/// How long a transfer may pass nothing before it is ended.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// The right to make one transfer. Keep it until the transfer's last byte.
pub type TransferSlot = OwnedSemaphorePermit;

/// The state that model calls, the proxy and the credential routes of one run all use.
pub struct Shared {
    /// The record of what the gateway saw.
    pub evidence: Arc<Evidence>,
    events: mpsc::UnboundedSender<GatewayEvent>,
    transfer_slots: Arc<Semaphore>,
    closed: CancellationToken,
    tasks: TaskTracker,
}

impl Shared {
    /// Starts with no task and every slot free.
    pub fn new(evidence: Arc<Evidence>, events: mpsc::UnboundedSender<GatewayEvent>) -> Self {
        Self {
            evidence,
            events,
            transfer_slots: Arc::new(Semaphore::new(MAX_TRANSFERS)),
            closed: CancellationToken::new(),
            tasks: TaskTracker::new(),
        }
    }

    /// Takes a slot if one is free. If none is, answer with [`too_many_transfers`].
    ///
    /// A transfer is refused rather than queued, so that downloads never take the connections that
    /// model calls need.
    pub fn take_transfer_slot(&self) -> Option<TransferSlot> {
        self.transfer_slots.clone().try_acquire_owned().ok()
    }

    /// Sends a note to the runner, without waiting for it to be stored.
    pub fn report(&self, event: GatewayEvent) {
        if self.events.send(event).is_err() {
            tracing::debug!("the daemon is stopping, so a gateway's last note is not stored");
        }
    }

    /// Runs `work` in a task that ends when the gateway closes. It logs in the caller's span.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        let work = self.closed.clone().run_until_cancelled_owned(work);
        self.tasks.spawn(work.in_current_span());
    }

    /// Cancels every task, and waits until they have all been dropped.
    pub async fn end_tasks(&self) {
        self.closed.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Returns the response for a transfer that found no free slot.
pub fn too_many_transfers() -> Response<Body> {
    text_error(
        StatusCode::SERVICE_UNAVAILABLE,
        &format!("a run has at most {MAX_TRANSFERS} downloads and tunnels at a time"),
    )
}
