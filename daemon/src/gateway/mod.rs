//! A run's one way out of its sandbox. The socket says which run is speaking, and nothing is shared between two.

mod evidence;
mod model;
mod proxy;

use std::{
    convert::Infallible,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
pub use evidence::Evidence;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use jiff::Timestamp;
pub use model::Provider;
pub use proxy::Proxy;
use tokio::{
    net::UnixListener,
    sync::{Semaphore, mpsc},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::domain::{ids::Digest, spend::Spend};

/// More wait in the socket's queue.
const MAX_CONNECTIONS: usize = 96;
const MAX_MODEL_CALLS: usize = 8;
const MAX_HEADERS: usize = 64 << 10;
/// Also how long an idle connection is kept.
const HEADER_TIME: Duration = Duration::from_secs(60);

type Body = UnsyncBoxBody<Bytes, io::Error>;

pub struct Gateway {
    /// The provider, and the digest of the run's throwaway token.
    model: Option<(Arc<Provider>, Digest)>,
    pub proxy: Option<Proxy>,
    pub evidence: Evidence,
    notes: mpsc::UnboundedSender<Note>,
    model_calls: Arc<Semaphore>,
    account: Mutex<Account>,
    /// Cancelled when the run has spent its budget.
    pub exhausted: CancellationToken,
    closed: CancellationToken,
    tasks: TaskTracker,
}

/// What the gateway asks the runner to store.
pub enum Note {
    /// A change to the run's spend, with the time of its request.
    Spend(Timestamp, Spend),
    /// A destination that no rule names, the first time that it is asked for.
    Denied(String),
}

struct Account {
    tokens: i64,
    /// What was wrong with the provider, if the latest call failed through no fault of the worker's.
    outage: Option<String>,
}

impl Gateway {
    /// `spent` is what the run used under an earlier daemon.
    pub fn new(
        model: Option<(Arc<Provider>, Digest)>,
        proxy: Option<Proxy>,
        evidence: Evidence,
        spent: i64,
        notes: mpsc::UnboundedSender<Note>,
    ) -> Arc<Self> {
        let gateway = Self {
            model,
            proxy,
            evidence,
            notes,
            model_calls: Arc::new(Semaphore::new(MAX_MODEL_CALLS)),
            account: Mutex::new(Account { tokens: 0, outage: None }),
            exhausted: CancellationToken::new(),
            closed: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        gateway.count(spent);
        Arc::new(gateway)
    }

    /// Accepts connections until it fails or is dropped.
    pub async fn serve(self: &Arc<Self>, listener: UnixListener) -> io::Result<Infallible> {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = room.clone().acquire_owned().await;
            let (stream, _) = listener.accept().await?;
            let gateway = self.clone();
            self.spawn(async move {
                let service = service_fn(|request| gateway.clone().answer(request));
                let mut http = http1::Builder::new();
                // A client may close its side as soon as it has sent its request.
                http.timer(TokioTimer::new())
                    .header_read_timeout(HEADER_TIME)
                    .max_buf_size(MAX_HEADERS)
                    .half_close(true);
                if let Err(error) = http.serve_connection(TokioIo::new(stream), service).with_upgrades().await
                {
                    tracing::debug!("a worker's connection ended badly: {error}");
                }
                drop(place);
            });
        }
    }

    /// A request for the proxy names its host. One for the model route has a path alone.
    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, Infallible> {
        Ok(match request.uri().authority() {
            Some(_) => proxy::answer(&self, request).await,
            None => model::answer(&self, request).await,
        })
    }

    /// Ends every connection and call. When it returns, all spend has been noted, and the token opens nothing.
    pub async fn close(&self) {
        self.closed.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub fn outage(&self) -> Option<String> {
        self.account.lock().expect("no holder panics").outage.clone()
    }

    fn set_outage(&self, outage: Option<String>) {
        self.account.lock().expect("no holder panics").outage = outage;
    }

    fn count(&self, tokens: i64) {
        let mut account = self.account.lock().expect("no holder panics");
        account.tokens += tokens;
        if self.model.as_ref().is_some_and(|(provider, _)| account.tokens > provider.model.budget.per_run) {
            self.exhausted.cancel();
        }
    }

    fn note(&self, note: Note) {
        if self.notes.send(note).is_err() {
            tracing::debug!("the daemon is stopping, so a gateway's last note is not stored");
        }
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.closed.clone().run_until_cancelled_owned(work));
    }
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}
