//! Sends one checked call to the provider, and passes the reply back to the worker.

use std::{io, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::stream;
use http::{
    HeaderValue, Response, StatusCode, header,
    response::{Builder, Parts},
};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use secrecy::SecretString;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    account::Account,
    api::{Call, Endpoint},
    bill::Bill,
    client::ModelClient,
    mask::mask,
    provider::ReplyBody,
};
use crate::{
    domain::text::shorten::shorten,
    gateway::{
        evidence::Entry,
        response::{Body, forbid_retry, full_body},
        shared::Shared,
    },
    os::host_proxy::ProxyError,
};

/// A healthy model may think this long before its next byte.
const PROVIDER_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// How long a worker may leave a streamed reply unread before it gets no more of it.
const WORKER_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 64 << 20;
/// The provider's headers that the worker gets.
const REPLY_HEADERS: [&str; 5] = [
    "content-type",
    "retry-after",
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
        let (head, body) = self.send(call).await?.into_parts();

        // When a server in between gives up, the model may well have worked on.
        let timed_out_between = matches!(head.status.as_u16(), 504 | 524);
        if !head.status.is_success() && !timed_out_between {
            self.bill.waive();
        }

        let response = self.response_head(&head)?;
        if head.status.is_success() && is_event_stream(&head) {
            self.answer_with_stream(response, body).await
        } else {
            self.answer_with_whole(response, body).await
        }
    }

    async fn send(&mut self, call: Call) -> Result<Response<ReplyBody>> {
        let outgoing = self.client.provider.request(&call).await;
        let outgoing = outgoing.inspect_err(|_| self.bill.waive())?;
        self.secrets = outgoing.secrets;

        // A request can be large, and the reply can take minutes.
        drop(call);

        let sent = timeout(PROVIDER_TIMEOUT, self.client.http.request(outgoing.request))
            .await
            .context("it did not answer")?;
        if sent.as_ref().is_err_and(|error| error.is_connect()) {
            self.bill.waive();
        }

        let response = sent.context("it cannot be reached")?;
        Ok(self.client.provider.decode(response))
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

    async fn answer_with_whole(&mut self, response: Builder, mut body: ReplyBody) -> Result<()> {
        let mut bytes = Vec::new();
        while let Some(chunk) = next_chunk(&mut body, bytes.len()).await? {
            bytes.extend_from_slice(&chunk);
        }
        let bytes = mask(&self.secrets, &bytes);
        let mut response = response.body(full_body(bytes.clone()))?;

        let status = response.status();
        match status.as_u16() {
            200..300 => {
                self.bill.meter.read_whole(&bytes);
                self.record_end();
            }
            // The request was at fault, and the worker is told so in the provider's words.
            400 | 413 | 422 => self.account.clear_outage(),
            404 if self.endpoint.is_optional => {}
            _ => {
                let text = String::from_utf8_lossy(&bytes);
                self.report_outage(&format!("it answered {status}: {text}"));
            }
        }

        if self.client.provider.rejects_credential(status) {
            self.client.provider.forget_credential().await;
            forbid_retry(&mut response);
        }

        self.bill.settle();
        self.answer(response);
        Ok(())
    }

    async fn answer_with_stream(&mut self, response: Builder, body: ReplyBody) -> Result<()> {
        let (mut worker, worker_body) = WorkerStream::open();
        self.answer(response.body(worker_body)?);

        // The outage is recorded before the worker sees the break, since it may then exit at once.
        if let Err(error) = self.relay(body, &mut worker).await {
            self.report_outage(&format!("{error:#}"));
        }
        Ok(())
    }

    /// Passes on whole lines, so that a secret cannot slip through in two halves.
    async fn relay(&mut self, mut body: ReplyBody, worker: &mut WorkerStream) -> Result<()> {
        let mut pending = Vec::new();
        let mut received = 0;

        while let Some(chunk) = next_chunk(&mut body, received).await? {
            received += chunk.len();
            let chunk_start = pending.len();
            pending.extend_from_slice(&chunk);

            if let Some(newline) = memchr::memrchr(b'\n', &chunk) {
                let end = chunk_start + newline + 1;
                let lines = self.read_lines(&pending[..end]);
                pending.drain(..end);
                worker.send(lines).await;
            }
        }

        let last_line = self.read_lines(&pending);
        worker.send(last_line).await;

        ensure!(self.has_ended, "its reply was cut off");
        self.bill.settle();
        worker.finish().await;
        Ok(())
    }

    /// Masks and meters some lines of a stream, and returns what the worker may see of them.
    fn read_lines(&mut self, lines: &[u8]) -> Bytes {
        let lines = mask(&self.secrets, lines);

        let meter = &mut self.bill.meter;
        for line in lines.split(|&byte| byte == b'\n') {
            meter.read_line(line);
        }

        // This comes before the worker sees the last event, since it may then exit at once.
        if meter.is_complete() || meter.error().is_some() {
            self.record_end();
        }
        lines
    }

    /// Records whether the provider failed in a reply that had a good status. Doing it again
    /// changes nothing.
    fn record_end(&mut self) {
        if self.has_ended {
            return;
        }
        self.has_ended = true;

        match self.bill.meter.error() {
            Some(error) if !error.blames_request => {
                self.report_outage(&format!("it failed during a reply: {}", error.text));
            }
            Some(_) | None => self.account.clear_outage(),
        }
    }

    /// Records that the provider failed. Returns the cause as one short line with no secret in it.
    fn report_outage(&self, what: &str) -> String {
        let masked = mask(&self.secrets, what.as_bytes());
        let text = String::from_utf8_lossy(&masked);
        let one_line = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let cause = shorten(&format!("the model's provider failed: {one_line}"), 500);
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

/// Returns the next part of a reply, or `None` at its end. `received` is its length so far.
async fn next_chunk(body: &mut ReplyBody, received: usize) -> Result<Option<Bytes>> {
    ensure!(received <= MAX_REPLY_BYTES, "its reply is too long");

    let frame = timeout(PROVIDER_TIMEOUT, body.frame())
        .await
        .context("it fell silent")?
        .transpose()
        .context("its reply was cut off")?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// The sending side of a streamed response. If it is dropped before `finish`, the worker's
/// connection is broken off, so that half a reply cannot pass for a whole one.
struct WorkerStream {
    /// `None` marks the proper end of the body.
    sender: mpsc::Sender<Option<Bytes>>,
    is_listening: bool,
}

impl WorkerStream {
    fn open() -> (Self, Body) {
        let (sender, receiver) = mpsc::channel(16);

        let frames = stream::unfold(receiver, async |mut receiver| {
            let frame = match receiver.recv().await {
                Some(Some(bytes)) => Ok(Frame::data(bytes)),
                Some(None) => return None,
                None => Err(io::ErrorKind::UnexpectedEof.into()),
            };
            Some((frame, receiver))
        });

        let stream = Self {
            sender,
            is_listening: true,
        };
        (stream, StreamBody::new(frames).boxed_unsync())
    }

    /// Never fails: a worker that has hung up, or stopped reading, is no reason to stop counting.
    async fn send(&mut self, bytes: Bytes) {
        if self.is_listening && !bytes.is_empty() {
            let sent = self.sender.send_timeout(Some(bytes), WORKER_TIMEOUT).await;
            self.is_listening = sent.is_ok();
        }
    }

    async fn finish(&self) {
        if self.is_listening {
            self.sender.send_timeout(None, WORKER_TIMEOUT).await.ok();
        }
    }
}
