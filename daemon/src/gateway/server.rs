//! Accepts a worker's connections, and hands each request to the right part of the gateway.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use futures_util::StreamExt;
use http::{Request, Response, Uri};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{Semaphore, mpsc},
};
use tokio_util::sync::CancellationToken;

use super::{
    event::GatewayEvent,
    evidence::Evidence,
    model::{self, Funds, ModelAccess, ModelClient},
    proxy::{self, Proxy},
    response::Body,
    routes::Routes,
    shared::Shared,
};
use crate::{
    domain::{
        ids::Digest,
        policy::{route::ROUTES_PATH, spend::Limit},
    },
    sandbox::{Connections, GATEWAY_PORT},
};

/// How many connections are served at once. Further ones wait to be accepted.
const MAX_CONNECTIONS: usize = 96;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// How long a request's headers may take to arrive, and so how long an idle connection is kept.
pub const HEADER_TIMEOUT: Duration = Duration::from_secs(60);

/// The HTTP server through which one run reaches the model, credential routes and allowed hosts.
pub struct Gateway {
    /// The proxy, if the run's network is an allowlist.
    pub proxy: Option<Proxy>,
    /// The record of what the gateway saw. Seal it after [`Gateway::close`].
    pub evidence: Arc<Evidence>,
    /// Cancelled when the run has spent its budget.
    pub exhausted: CancellationToken,
    model: Option<ModelAccess>,
    routes: Routes,
    shared: Arc<Shared>,
}

impl Gateway {
    /// Makes a gateway, which does nothing before [`Gateway::serve`].
    ///
    /// `model` is the model's client, with the digest of the run's throwaway token and its funds.
    pub fn new(
        model: Option<(Arc<ModelClient>, Digest, Funds)>,
        proxy: Option<Proxy>,
        routes: Routes,
        evidence: Evidence,
        events: mpsc::UnboundedSender<GatewayEvent>,
    ) -> Arc<Self> {
        let evidence = Arc::new(evidence);
        let shared = Arc::new(Shared::new(evidence.clone(), events));

        let exhausted = CancellationToken::new();
        let model = model.map(|(client, token_digest, funds)| {
            ModelAccess::new(client, token_digest, funds, exhausted.clone())
        });

        Arc::new(Self {
            proxy,
            evidence,
            exhausted,
            model,
            routes,
            shared,
        })
    }

    /// Accepts connections until that fails or this future is dropped. Connections that have been
    /// accepted go on until [`Gateway::close`].
    pub async fn serve(self: &Arc<Self>, mut connections: Connections) -> io::Result<Infallible> {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));

        loop {
            let slot = slots.clone().acquire_owned().await;
            let Some(accepted) = connections.next().await else {
                return Err(io::ErrorKind::UnexpectedEof.into());
            };
            let stream = accepted?;

            let gateway = self.clone();
            self.shared.spawn(async move {
                gateway.serve_connection(stream).await;
                drop(slot);
            });
        }
    }

    /// Ends every connection and call. When it returns, all spend has been noted, and the run's
    /// token opens nothing.
    pub async fn close(&self) {
        self.shared.end_tasks().await;
    }

    /// Returns the limit of the budget that has stopped the run, if one has.
    pub fn reached_limit(&self) -> Option<Limit> {
        self.model.as_ref()?.reached_limit()
    }

    /// Returns what was wrong with the model's provider or with the host's proxy, if the latest
    /// call to either failed through no fault of the worker's.
    pub fn outage(&self) -> Option<String> {
        let of_the_model = self.model.as_ref().and_then(ModelAccess::outage);
        of_the_model.or_else(|| self.proxy.as_ref()?.outage())
    }

    /// Returns the host of the model's provider, if the run has long waited for it.
    pub fn awaited_provider(&self) -> Option<&str> {
        self.model.as_ref()?.awaited_provider()
    }

    async fn serve_connection(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) {
        let service = service_fn(|request| self.clone().answer(request));

        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new());
        http.header_read_timeout(HEADER_TIMEOUT);
        http.max_buf_size(MAX_HEADER_BYTES);
        http.max_header_size(MAX_HEADER_BYTES);
        // A client may close its side as soon as it has sent its request.
        http.half_close(true);

        let connection = http.serve_connection(TokioIo::new(stream), service);
        if let Err(error) = connection.with_upgrades().await {
            tracing::debug!("a worker's connection ended badly: {error}");
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Infallible> {
        let response = if names_another_host(request.uri()) {
            proxy::answer(self.proxy.as_ref(), &self.shared, request).await
        } else if request.uri().path().starts_with(ROUTES_PATH) {
            self.routes.answer(&self.shared, request).await
        } else {
            model::answer(self.model.as_ref(), &self.shared, request).await
        };
        Ok(response)
    }
}

/// Returns whether a request is for the proxy. Any other request normally has a path alone.
fn names_another_host(uri: &Uri) -> bool {
    let Some(authority) = uri.authority() else {
        return false;
    };

    // A client that ignores `NO_PROXY` asks the proxy for the gateway itself.
    let is_gateway = authority.host() == "127.0.0.1" && authority.port_u16() == Some(GATEWAY_PORT);
    !is_gateway
}
