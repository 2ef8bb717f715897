//! Decides whether a worker's request may go to the model, and starts the call if it may.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode, request::Parts};
use http_body_util::{BodyExt, Collected, Limited};
use hyper::body::Incoming;
use tokio::{
    sync::{Semaphore, oneshot},
    task::block_in_place,
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    account::{Account, Funds, Hold},
    api::{self, Call, Endpoint},
    client::ModelClient,
    exchange,
};
use crate::{
    domain::{
        ids::Digest,
        policy::spend::{Limit, Spend},
        text::shorten::shorten,
    },
    gateway::{evidence::Entry, response::Body, shared::Shared},
};

/// How many calls a run may have in progress. Further calls wait for their turn.
const MAX_CALLS: usize = 8;
const MAX_REQUEST_BYTES: usize = 32 << 20;
/// How long a worker may take to send a request's body.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// Money is held for no more output than this, so that one request cannot make all others wait.
const MOST_HELD_OUTPUT: u32 = 128_000;
/// The headers in which a client may send the run's token.
const TOKEN_HEADERS: [&str; 2] = ["authorization", "x-api-key"];

/// Answers a request for the model. `access` is `None` if the run has no model.
///
/// A refused request is added to the evidence.
pub async fn answer(
    access: Option<&ModelAccess>,
    shared: &Arc<Shared>,
    request: Request<Incoming>,
) -> Response<Body> {
    let request_line = shorten(&format!("{} {}", request.method(), request.uri()), 300);

    let outcome = match access {
        Some(access) => access.forward(shared, request).await,
        None => Err(Refusal::new(
            StatusCode::NOT_FOUND,
            "the config has no [model]",
        )),
    };
    let Refusal { status, why } = match outcome {
        Ok(response) => return response,
        Err(refusal) => refusal,
    };

    let response = match access {
        Some(access) => access.client.api.error(status, &why),
        None => api::common_error(status, &why),
    };
    shared.evidence.add(&Entry::Refused {
        request: request_line,
        why,
    });
    response
}

/// One run's use of a model: its token, its budget and its calls in progress.
pub struct ModelAccess {
    client: Arc<ModelClient>,
    token_digest: Digest,
    turns: Arc<Semaphore>,
    account: Arc<Account>,
}

impl ModelAccess {
    /// Opens the model to whoever has the token with this digest.
    ///
    /// `exhausted` is cancelled when the run has reached a limit of its budget, which may be at
    /// once.
    pub fn new(
        client: Arc<ModelClient>,
        token_digest: Digest,
        funds: Funds,
        exhausted: CancellationToken,
    ) -> Self {
        Self {
            account: Account::new(client.config.budget, funds, exhausted),
            client,
            token_digest,
            turns: Arc::new(Semaphore::new(MAX_CALLS)),
        }
    }

    /// Returns the limit that has stopped the run, if one has.
    pub fn reached_limit(&self) -> Option<Limit> {
        self.account.reached_limit()
    }

    /// Returns what was wrong with the provider, if the provider failed the latest call.
    pub fn outage(&self) -> Option<String> {
        self.account.outage()
    }

    /// Returns the provider's host, if the run has long waited for a reply to begin.
    pub fn awaited_provider(&self) -> Option<&str> {
        self.account.calls.since()?;
        Some(self.client.provider_host())
    }

    async fn forward(
        &self,
        shared: &Arc<Shared>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Refusal> {
        let api = self.client.api;
        let (head, body) = request.into_parts();
        let endpoint = self.find_endpoint(&head)?;
        self.check_token(&head.headers)?;

        // The turn is taken before the body is read, so that it also bounds memory.
        let turn = self.turns.clone().acquire_owned().await;
        let body = read_body(body).await?;

        let models = &self.client.config.names;
        let call = block_in_place(|| api.check(endpoint, &head, &body.to_bytes(), models))
            .map_err(|why| Refusal::new(StatusCode::BAD_REQUEST, why))?;
        let hold = self.hold_money_for(&call).await?;

        // The call outlives a worker that hangs up, so that the provider's own count still arrives.
        let (responder, response) = oneshot::channel();
        let exchange = exchange::run(
            shared.clone(),
            self.client.clone(),
            self.account.clone(),
            call,
            responder,
        );
        shared.spawn(async move {
            exchange.await;
            drop((hold, turn));
        });

        match response.await {
            Ok(response) => Ok(response),
            Err(_) => Ok(api.error(StatusCode::SERVICE_UNAVAILABLE, "the run is over")),
        }
    }

    fn find_endpoint(&self, head: &Parts) -> Result<Endpoint, Refusal> {
        match self.client.api.endpoint(head.uri.path()) {
            Some(endpoint) if head.method == Method::POST => Ok(endpoint),
            _ => Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "only the configured API's inference paths are served",
            )),
        }
    }

    fn check_token(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let has_token = TOKEN_HEADERS
            .into_iter()
            .filter_map(|name| headers.get(name)?.to_str().ok())
            .map(|value| value.trim_start_matches("Bearer "))
            .any(|token| Digest::of(token) == self.token_digest);

        if !has_token {
            return Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "the key must be this run's CORDON_MODEL_TOKEN",
            ));
        }
        Ok(())
    }

    async fn hold_money_for(&self, call: &Call) -> Result<Hold, Refusal> {
        let ModelClient { api, config, .. } = &*self.client;
        let mut guess = Spend::default();
        if call.endpoint.is_billed {
            let mut usage = api.meter(call).reading().usage;
            let limit = call.max_output.or(config.output_tokens);
            usage.output = limit.unwrap_or(usage.output).min(MOST_HELD_OUTPUT);
            guess = config.tariff.of(usage);
        }

        self.account.hold(guess).await.map_err(|limit| {
            let why = match limit {
                Limit::Run(key) => format!("this run has spent its `{key}`"),
                Limit::Day(why) => why,
            };
            // Agents give up at once on this status.
            Refusal::new(StatusCode::PAYMENT_REQUIRED, why)
        })
    }
}

async fn read_body(body: Incoming) -> Result<Collected<Bytes>, Refusal> {
    let limited = Limited::new(body, MAX_REQUEST_BYTES);

    match timeout(REQUEST_TIMEOUT, limited.collect()).await {
        Ok(Ok(body)) => Ok(body),
        Ok(Err(_)) | Err(_) => Err(Refusal::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "a request must be under 32 MiB, and arrive within a minute",
        )),
    }
}

/// The answer to a request that does not go to the provider.
struct Refusal {
    status: StatusCode,
    why: String,
}

impl Refusal {
    fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self {
            status,
            why: why.into(),
        }
    }
}
