//! A run's one way out of its sandbox. The socket says which run is speaking, and nothing is shared between two.

mod evidence;
mod model;
mod proxy;
mod routes;

use std::{
    convert::Infallible,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
pub use evidence::Evidence;
use futures_util::StreamExt;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use jiff::Timestamp;
#[cfg(any(test, fuzzing))]
pub use model::fuzz;
pub use model::{Provider, list_models};
pub use proxy::Proxy;
pub use routes::{Routes, Service};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    domain::{
        ids::Digest,
        job::held_write::HeldWrite,
        policy::{route::ROUTES_PATH, spend::Spend},
    },
    sandbox::{Connections, GATEWAY_PORT},
};

/// More wait in the socket's queue.
const MAX_CONNECTIONS: usize = 96;
/// Tunnels, and requests through the proxy or a credential route.
const MAX_OPEN: usize = 80;
/// How long one of those may pass nothing.
const IDLE: Duration = Duration::from_secs(5 * 60);
const MAX_MODEL_CALLS: usize = 8;
const MAX_HEADERS: usize = 64 << 10;
/// Also how long an idle connection is kept.
const HEADER_TIME: Duration = Duration::from_secs(60);

type Body = UnsyncBoxBody<Bytes, io::Error>;

pub struct Gateway {
    /// The provider, and the digest of the run's throwaway token.
    model: Option<(Arc<Provider>, Digest)>,
    pub proxy: Option<Proxy>,
    routes: Routes,
    open: Arc<Semaphore>,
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
    /// A write that goes out only if `true` comes back.
    Held {
        request: HeldWrite,
        body: Bytes,
        answer: oneshot::Sender<bool>,
    },
    /// The wait for the answer to a held write is over, however it ended.
    WaitEnded {
        id: String,
        /// The gateway received an approval, and sends the write.
        was_sent: bool,
    },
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
        routes: Routes,
        evidence: Evidence,
        spent: i64,
        notes: mpsc::UnboundedSender<Note>,
    ) -> Arc<Self> {
        let gateway = Self {
            model,
            proxy,
            routes,
            open: Arc::new(Semaphore::new(MAX_OPEN)),
            evidence,
            notes,
            model_calls: Arc::new(Semaphore::new(MAX_MODEL_CALLS)),
            account: Mutex::new(Account {
                tokens: 0,
                outage: None,
            }),
            exhausted: CancellationToken::new(),
            closed: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        gateway.count(spent);
        Arc::new(gateway)
    }

    /// Accepts connections until it fails or is dropped.
    pub async fn serve(self: &Arc<Self>, mut connections: Connections) -> io::Result<Infallible> {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = room.clone().acquire_owned().await;
            let stream = connections
                .next()
                .await
                .ok_or(io::ErrorKind::UnexpectedEof)??;
            let gateway = self.clone();
            self.spawn(async move {
                let service = service_fn(|request| gateway.clone().answer(request));
                let mut http = http1::Builder::new();
                // A client may close its side as soon as it has sent its request.
                http.timer(TokioTimer::new())
                    .header_read_timeout(HEADER_TIME)
                    .max_buf_size(MAX_HEADERS)
                    .half_close(true);
                if let Err(error) = http
                    .serve_connection(TokioIo::new(stream), service)
                    .with_upgrades()
                    .await
                {
                    tracing::debug!("a worker's connection ended badly: {error}");
                }
                drop(place);
            });
        }
    }

    /// A request for the proxy names its host. One for a route has a path alone.
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Infallible> {
        // A client that ignores `NO_PROXY` asks the proxy for the gateway itself.
        let elsewhere = request
            .uri()
            .authority()
            .filter(|to| (to.host(), to.port_u16()) != ("127.0.0.1", Some(GATEWAY_PORT)));
        Ok(match elsewhere {
            Some(_) => proxy::answer(&self, request).await,
            None if request.uri().path().starts_with(ROUTES_PATH) => {
                routes::answer(&self, request).await
            }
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
        self.account
            .lock()
            .expect("no holder panics")
            .outage
            .clone()
    }

    fn set_outage(&self, outage: Option<String>) {
        self.account.lock().expect("no holder panics").outage = outage;
    }

    fn count(&self, tokens: i64) {
        let mut account = self.account.lock().expect("no holder panics");
        account.tokens += tokens;
        if self
            .model
            .as_ref()
            .is_some_and(|(provider, _)| account.tokens > provider.model.budget.per_run)
        {
            self.exhausted.cancel();
        }
    }

    /// Refused rather than queued, so that downloads never take the connections that model calls need.
    fn place(&self) -> Option<OwnedSemaphorePermit> {
        self.open.clone().try_acquire_owned().ok()
    }

    fn note(&self, note: Note) {
        if self.notes.send(note).is_err() {
            tracing::debug!("the daemon is stopping, so a gateway's last note is not stored");
        }
    }

    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks
            .spawn(self.closed.clone().run_until_cancelled_owned(work));
    }
}

fn whole(bytes: Bytes) -> Body {
    Full::new(bytes)
        .map_err(|never| match never {})
        .boxed_unsync()
}

fn text(status: StatusCode, message: String) -> Response<Body> {
    let mut response = Response::new(whole(format!("Cordon: {message}\n").into()));
    *response.status_mut() = status;
    response
}

fn busy() -> Response<Body> {
    text(
        StatusCode::SERVICE_UNAVAILABLE,
        format!("a run has at most {MAX_OPEN} downloads and tunnels at a time"),
    )
}

#[cfg(test)]
mod tests;
