//! Sends one checked call to the provider, and passes the reply back to the worker.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::{
    HeaderValue, Response, StatusCode, header,
    response::{Builder, Parts},
};
use hyper::body::Incoming;
use secrecy::SecretString;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::{
    account::Account,
    api::{Call, Endpoint},
    bill::Bill,
    client::{FEWEST_OUTPUT_TOKENS, ModelClient},
    mask::{mask, masked_line},
    provider::{
        Addressed, Finding, Refusal, RefusalKind, Reply, Unanswered, next_chunk, read_whole,
        speaks_of_credit,
    },
    worker_stream::WorkerStream,
};
use crate::{
    gateway::{
        evidence::Entry,
        response::{Body, forbid_retry, full_body},
        shared::Shared,
    },
    os::host_proxy::ProxyError,
};

/// The waits for an overloaded server start at the first of these, and double up to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// About as many tokens as agents let a model write.
const USUAL_OUTPUT: u32 = 32_000;
/// The provider's headers that the worker gets.
const REPLY_HEADERS: [&str; 6] = [
    "content-type",
    "retry-after",
    "retry-after-ms",
    "request-id",
    "x-request-id",
    "x-should-retry",
];

/// Makes the call, and sends the worker's response to `responder` as soon as it can begin.
///
/// Returns when the provider's reply has ended. The call is charged to `account` even if this
/// future is dropped part of the way through.
pub async fn run(
    shared: Arc<Shared>,
    client: Arc<ModelClient>,
    account: Arc<Account>,
    call: Call,
    responder: oneshot::Sender<Response<Body>>,
) {
    shared.evidence.add(&call.context);

    let mut exchange = Exchange {
        bill: Bill::open(shared.clone(), client.clone(), account.clone(), &call),
        shared,
        client,
        account,
        endpoint: call.endpoint,
        secrets: Vec::new(),
        has_ended: false,
        responder: Some(responder),
    };

    if let Err(error) = exchange.send_and_answer(call).await {
        let cause = match ProxyError::behind(&error) {
            Some(error) => exchange.record_outage(format!("no call reaches the model: {error}")),
            None => exchange.report_outage(&format!("{error:#}")),
        };
        let response = exchange.client.api.error(StatusCode::BAD_GATEWAY, &cause);
        exchange.answer(response);
    }
}

/// One call in progress.
struct Exchange {
    bill: Bill,
    shared: Arc<Shared>,
    client: Arc<ModelClient>,
    account: Arc<Account>,
    endpoint: Endpoint,
    /// The secrets that went out with the request. Nothing that comes back may show them.
    secrets: Vec<SecretString>,
    /// Whether a reply with a good status has reached its last event, or an error.
    has_ended: bool,
    /// `None` once the worker has been answered.
    responder: Option<oneshot::Sender<Response<Body>>>,
}

impl Exchange {
    async fn send_and_answer(&mut self, call: Call) -> Result<()> {
        match self.send(call).await {
            Ok(Reply::Good(response)) => {
                let (head, body) = response.into_parts();
                let response = self.response_head(&head)?;
                if is_event_stream(&head) {
                    self.answer_with_stream(response, body).await
                } else {
                    self.answer_with_whole(response, body).await
                }
            }
            Ok(Reply::Refused(head, body, refusal)) => {
                let response = self.response_head(&head)?.body(full_body(body))?;
                self.answer_with_refusal(response, &refusal).await;
                Ok(())
            }
            Err(Unanswered::NoCredential(error)) => {
                self.bill.waive();
                let Finding::Blocked(cause) = self.check_the_account(FEWEST_OUTPUT_TOKENS).await
                else {
                    return Err(error);
                };
                self.answer(self.client.api.error(StatusCode::UNAUTHORIZED, &cause));
                Ok(())
            }
            Err(Unanswered::NotSent(error)) => {
                self.bill.waive();
                Err(error)
            }
            Err(Unanswered::Lost(error)) => Err(error),
        }
    }

    /// Sends the call, and sends it again while the server is overloaded.
    async fn send(&mut self, call: Call) -> Result<Reply, Unanswered> {
        let client = self.client.clone();
        let config = &client.config;
        let request = Addressed::new(&config.server, config.api, &call);
        let request = request.map_err(Unanswered::NotSent)?;
        let is_streamed = call.is_streamed;
        // A request can be large, and the reply can take minutes.
        drop(call);

        let began = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            let standing = &client.standing;
            let sending = standing.provider.send(&request, &mut self.secrets);
            let sending = self.account.calls.watch(sending);
            let reply = if is_streamed {
                standing.streams.watch(sending).await?
            } else {
                sending.await?
            };

            let wait = match &reply {
                Reply::Refused(.., it) if it.kind == RefusalKind::Overload => it.retry_after,
                Reply::Refused(..) | Reply::Good(_) => return Ok(reply),
            };

            let wait = wait.map_or(pause, |asked| asked.max(FIRST_PAUSE));
            let has_hung_up = self.responder.as_ref().is_none_or(|it| it.is_closed());
            if has_hung_up || wait > config.overload_wait.saturating_sub(began.elapsed()) {
                return Ok(reply);
            }
            self.bill.waive();
            sleep(wait).await;
            self.bill.revive(self.endpoint);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Starts the worker's response, with the provider's status and a few of its headers.
    fn response_head(&self, head: &Parts) -> Result<Builder> {
        let mut response = Response::builder().status(head.status);

        for name in REPLY_HEADERS {
            if let Some(value) = head.headers.get(name) {
                let masked = mask(&self.secrets, value.as_bytes());
                response = response.header(name, HeaderValue::from_bytes(&masked)?);
            }
        }
        Ok(response)
    }

    async fn answer_with_whole(&mut self, response: Builder, body: Incoming) -> Result<()> {
        let bytes = mask(&self.secrets, &read_whole(body).await?);
        let response = response.body(full_body(bytes.clone()))?;

        self.bill.meter.read_whole(&bytes);
        self.record_end().await;
        self.bill.settle();
        self.answer(response);
        Ok(())
    }

    async fn answer_with_refusal(&mut self, mut response: Response<Body>, refusal: &Refusal) {
        // When a server in between gives up, the model may well have worked on.
        if !matches!(refusal.status.as_u16(), 504 | 524) {
            self.bill.waive();
        }
        self.bill.settle();

        // A credential may be allowed to call the model, and not to count tokens.
        let is_done_without = match refusal.status {
            StatusCode::NOT_FOUND => self.endpoint.is_optional,
            StatusCode::FORBIDDEN => !self.endpoint.is_billed,
            _ => false,
        };
        if refusal.kind == RefusalKind::BadRequest {
            // The worker is told so in the provider's words.
            self.account.clear_outage();
        } else if refusal.concerns_the_account() && !is_done_without {
            forbid_retry(&mut response);
            match self.check_the_account(self.output_to_try(refusal)).await {
                Finding::Blocked(_) => {}
                // The provider has only repeated words from the request.
                Finding::LetIn if refusal.status == StatusCode::BAD_REQUEST => {
                    self.account.clear_outage();
                }
                Finding::LetIn | Finding::Unclear => {
                    self.report_outage(&refusal.to_string());
                }
            }
        } else if !is_done_without {
            self.report_outage(&refusal.to_string());
        }
        self.answer(response);
    }

    /// OpenRouter answers 402 if the credit does not cover all that a call would let the model
    /// write.
    fn output_to_try(&self, refusal: &Refusal) -> u32 {
        match refusal.status {
            StatusCode::PAYMENT_REQUIRED => {
                self.client.config.output_tokens.unwrap_or(USUAL_OUTPUT)
            }
            _ => FEWEST_OUTPUT_TOKENS,
        }
    }

    /// Finds out whether the provider turns the account away, and if so records that as the outage.
    async fn check_the_account(&self, max_output: u32) -> Finding {
        let Ok(request) = self.client.tiny_call(max_output) else {
            return Finding::Unclear;
        };
        let finding = self.client.standing.check(request).await;
        if let Finding::Blocked(cause) = &finding {
            self.record_outage(cause.clone());
        }
        finding
    }

    async fn answer_with_stream(&mut self, response: Builder, body: Incoming) -> Result<()> {
        let (mut worker, worker_body) = WorkerStream::open();
        self.answer(response.body(worker_body)?);

        // The outage is recorded before the worker sees the break, since it may then exit at once.
        if let Err(error) = self.relay(body, &mut worker).await {
            self.report_outage(&format!("{error:#}"));
        }
        Ok(())
    }

    /// Passes on whole lines, so that a secret cannot slip through in two halves.
    async fn relay(&mut self, mut body: Incoming, worker: &mut WorkerStream) -> Result<()> {
        let mut pending = Vec::new();
        let mut received = 0;

        while let Some(chunk) = next_chunk(&mut body, received).await? {
            received += chunk.len();
            let chunk_start = pending.len();
            pending.extend_from_slice(&chunk);

            if let Some(newline) = memchr::memrchr(b'\n', &chunk) {
                let end = chunk_start + newline + 1;
                let lines = self.read_lines(&pending[..end]).await;
                pending.drain(..end);
                worker.send(lines).await;
            }
        }

        let last_line = self.read_lines(&pending).await;
        worker.send(last_line).await;

        ensure!(self.has_ended, "its reply was cut off");
        self.bill.settle();
        worker.finish().await;
        Ok(())
    }

    /// Masks and meters some lines of a stream, and returns what the worker may see of them.
    async fn read_lines(&mut self, lines: &[u8]) -> Bytes {
        let lines = mask(&self.secrets, lines);

        let meter = &mut self.bill.meter;
        for line in lines.split(|&byte| byte == b'\n') {
            meter.read_line(line);
        }

        // This comes before the worker sees the last event, since it may then exit at once.
        if meter.is_complete() || meter.error().is_some() {
            self.record_end().await;
        }
        lines
    }

    /// Records whether the provider failed in a reply that had a good status. Doing it again
    /// changes nothing.
    async fn record_end(&mut self) {
        if self.has_ended {
            return;
        }
        self.has_ended = true;

        match self.bill.meter.error() {
            Some(error) if !error.blames_request => {
                self.report_outage(&format!("it failed during a reply: {}", error.text));
                if speaks_of_credit(&error.text) {
                    self.check_the_account(FEWEST_OUTPUT_TOKENS).await;
                }
            }
            Some(_) | None => self.account.clear_outage(),
        }
    }

    /// Records that the provider failed. Returns the cause as one short line with no secret in it.
    fn report_outage(&self, what: &str) -> String {
        let cause = format!("the model's provider failed: {what}");
        let cause = masked_line(&self.secrets, &cause);
        self.record_outage(cause)
    }

    /// Records why the model cannot be used just now, and returns that cause.
    fn record_outage(&self, cause: String) -> String {
        self.shared.evidence.add(&Entry::ProviderError {
            cause: cause.clone(),
        });
        self.account.set_outage(cause.clone());
        cause
    }

    fn answer(&mut self, response: Response<Body>) {
        if let Some(responder) = self.responder.take() {
            // The worker may have hung up.
            responder.send(response).ok();
        }
    }
}

fn is_event_stream(head: &Parts) -> bool {
    head.headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}
