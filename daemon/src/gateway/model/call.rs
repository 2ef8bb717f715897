//! One call to the provider, from the request to its entry in the ledger.

use std::{io, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::stream;
use http::{HeaderValue, Response, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::client::legacy::Error as SendError;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{Provider, Wire, failure, filter::Checked, meter::Meter};
use crate::{
    domain::{policy::spend::Spend, text::shorten::shorten},
    gateway::{Body, Gateway, Note, evidence::Entry, whole},
};

/// A healthy model may think this long before its next byte.
const SILENCE: Duration = Duration::from_secs(15 * 60);
const WORKER_TIME: Duration = Duration::from_secs(60);
/// A shorter key is a placeholder, such as `EMPTY`, and masking it would corrupt what the model writes.
const SHORTEST_SECRET: usize = 12;
const MAX_REPLY: usize = 64 << 20;
const PASSED_BACK: [&str; 5] = [
    "content-type",
    "retry-after",
    "request-id",
    "x-request-id",
    "x-should-retry",
];

pub async fn make(
    gateway: Arc<Gateway>,
    provider: Arc<Provider>,
    wire: Wire,
    head: Parts,
    request: Checked,
    reply: oneshot::Sender<Response<Body>>,
) {
    gateway.evidence.add(request.context);
    let mut call = Call {
        gateway,
        provider,
        model: request.model,
        meter: Meter::new(wire, request.text_bytes),
        billable: wire != Wire::CountTokens,
        concluded: false,
        began: Timestamp::now(),
        reserved: Spend::default(),
        key: None,
        reply: Some(reply),
    };
    // If the daemon dies during the call, this guess stands.
    call.reserved = call.cost();
    call.book(call.reserved);

    let outcome = call.exchange(&head, request.body).await;
    if let Err(error) = outcome {
        let cause = call.report(&format!("{error:#}"));
        call.answer(failure(StatusCode::BAD_GATEWAY, &cause));
    }
}

/// Dropping it settles the account, so a call that is cut short at any point is still counted.
struct Call {
    gateway: Arc<Gateway>,
    provider: Arc<Provider>,
    model: String,
    meter: Meter,
    billable: bool,
    concluded: bool,
    began: Timestamp,
    reserved: Spend,
    key: Option<SecretString>,
    reply: Option<oneshot::Sender<Response<Body>>>,
}

impl Call {
    async fn exchange(&mut self, head: &Parts, body: Bytes) -> Result<()> {
        let provider = self.provider.clone();
        if let Some(key) = &provider.model.key {
            self.key = Some(
                key.get()
                    .await
                    .inspect_err(|_| self.billable = false)
                    .context("model.key")?,
            );
        }
        let sent = timeout(SILENCE, provider.send(head, body, self.key.as_ref()))
            .await
            .context("it did not answer")?;
        let (parts, mut body) = sent
            .inspect_err(|error| {
                self.billable &= error
                    .downcast_ref::<SendError>()
                    .is_some_and(|error| !error.is_connect())
            })
            .context("it cannot be reached")?
            .into_parts();
        let status = parts.status;
        // When something in between gives up, the model may well have worked on.
        self.billable &= status.is_success() || matches!(status.as_u16(), 504 | 524);
        let mut response = Response::builder().status(status);
        for name in PASSED_BACK {
            if let Some(value) = parts.headers.get(name) {
                response = response.header(
                    name,
                    HeaderValue::from_bytes(&self.masked(value.as_bytes()))?,
                );
            }
        }
        if status.is_success()
            && parts
                .headers
                .get(header::CONTENT_TYPE)
                .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            let (lines, body_for_the_worker) = channel();
            self.answer(response.body(body_for_the_worker)?);
            // The outage is noted before the worker sees the break, since it may then exit at once.
            if let Err(error) = self.relay(body, &lines).await {
                self.report(&format!("{error:#}"));
            }
            return Ok(());
        }

        let mut bytes = Vec::new();
        while let Some(chunk) = next(&mut body, bytes.len()).await? {
            bytes.extend_from_slice(&chunk);
        }
        let bytes = self.masked(&bytes);
        let mut response = response.body(whole(bytes.clone()))?;
        match status.as_u16() {
            200..300 => {
                self.meter.read_whole(&bytes);
                self.conclude();
            }
            // The request was at fault, and the worker is told so in the provider's words.
            400 | 413 | 422 => self.gateway.set_outage(None),
            // Many servers lack these, and agents do without.
            404 if ["/compact", "/count_tokens"]
                .iter()
                .any(|extra| head.uri.path().ends_with(extra)) => {}
            _ => {
                self.report(&format!(
                    "it answered {status}: {}",
                    String::from_utf8_lossy(&bytes)
                ));
                if status == StatusCode::UNAUTHORIZED {
                    if let Some(key) = &provider.model.key {
                        key.forget().await;
                    }
                    response
                        .headers_mut()
                        .insert("x-should-retry", HeaderValue::from_static("false"));
                }
            }
        }
        self.settle();
        self.answer(response);
        Ok(())
    }

    /// Passes on whole lines, so that the key cannot slip through in two halves.
    async fn relay(
        &mut self,
        mut body: Incoming,
        worker: &mpsc::Sender<Option<Bytes>>,
    ) -> Result<()> {
        let (mut pending, mut total, mut listening) = (Vec::new(), 0, true);
        loop {
            let chunk = next(&mut body, total).await?;
            let fresh = chunk.as_deref().unwrap_or_default();
            let end = fresh
                .iter()
                .rposition(|&byte| byte == b'\n')
                .map_or(0, |at| pending.len() + at + 1);
            pending.extend_from_slice(fresh);
            total += fresh.len();
            let end = if chunk.is_some() { end } else { pending.len() };
            let lines = self.masked(pending.drain(..end).as_slice());
            lines
                .split(|&byte| byte == b'\n')
                .for_each(|line| self.meter.read_line(line));
            // Before the worker sees the last event, since it may then exit at once.
            if self.meter.complete || self.meter.error.is_some() {
                self.conclude();
            }
            // A worker that has hung up, or stopped reading, is no reason to stop counting.
            if listening && !lines.is_empty() {
                listening = worker.send_timeout(Some(lines), WORKER_TIME).await.is_ok();
            }
            if chunk.is_none() {
                break;
            }
        }
        ensure!(self.concluded, "its reply was cut off");
        self.settle();
        if listening {
            worker.send_timeout(None, WORKER_TIME).await.ok();
        }
        Ok(())
    }

    /// For a reply that began well and has ended. Doing it again changes nothing.
    fn conclude(&mut self) {
        if std::mem::replace(&mut self.concluded, true) {
            return;
        }
        match &self.meter.error {
            Some(error)
                if error.contains("invalid_request") || error.contains("context_length") =>
            {
                self.gateway.set_outage(None)
            }
            Some(error) => drop(self.report(&format!("it failed during a reply: {error}"))),
            None => self.gateway.set_outage(None),
        }
    }

    fn report(&self, what: &str) -> String {
        let what = String::from_utf8_lossy(&self.masked(what.as_bytes())).into_owned();
        let cause = shorten(
            &format!(
                "the model's provider failed: {}",
                what.split_whitespace().collect::<Vec<_>>().join(" ")
            ),
            500,
        );
        self.gateway.evidence.add(Entry::ProviderError {
            cause: cause.clone(),
        });
        self.gateway.set_outage(Some(cause.clone()));
        cause
    }

    fn answer(&mut self, response: Response<Body>) {
        // The worker may have hung up.
        self.reply
            .take()
            .and_then(|reply| reply.send(response).ok());
    }

    fn masked(&self, bytes: &[u8]) -> Bytes {
        let text = String::from_utf8_lossy(bytes);
        match &self.key {
            Some(key)
                if key.expose_secret().len() >= SHORTEST_SECRET
                    && text.contains(key.expose_secret()) =>
            {
                text.replace(key.expose_secret(), "[secret]").into()
            }
            _ => Bytes::copy_from_slice(bytes),
        }
    }

    fn cost(&self) -> Spend {
        if self.billable {
            self.provider.model.tariff.of(self.meter.usage().0)
        } else {
            Spend::default()
        }
    }

    fn book(&self, change: Spend) {
        if change != Spend::default() {
            self.gateway.note(Note::Spend(self.began, change));
        }
    }

    /// Replaces the guess with the count. Doing it again changes nothing.
    fn settle(&mut self) {
        let (cost, reserved) = (self.cost(), std::mem::take(&mut self.reserved));
        self.book(cost.minus(reserved));
        self.gateway.count(cost.tokens);
        for (name, arguments) in std::mem::take(&mut self.meter.tool_calls).into_values() {
            self.gateway
                .evidence
                .add(Entry::ToolCall { name, arguments });
        }
        if std::mem::take(&mut self.billable) {
            let (usage, estimated) = self.meter.usage();
            self.gateway.evidence.add(Entry::Usage {
                model: self.model.clone(),
                usage,
                estimated,
            });
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        self.settle();
    }
}

async fn next(body: &mut Incoming, so_far: usize) -> Result<Option<Bytes>> {
    ensure!(so_far <= MAX_REPLY, "its reply is too long");
    let frame = timeout(SILENCE, body.frame())
        .await
        .context("it fell silent")?
        .transpose()
        .context("its reply was cut off")?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// A body that ends well only if `None` is sent. If the sender just goes, the connection is broken off.
fn channel() -> (mpsc::Sender<Option<Bytes>>, Body) {
    let (sender, receiver) = mpsc::channel::<Option<Bytes>>(16);
    let frames = stream::unfold(receiver, async |mut receiver| {
        let frame = match receiver.recv().await {
            Some(bytes) => Ok(Frame::data(bytes?)),
            None => Err(io::ErrorKind::UnexpectedEof.into()),
        };
        Some((frame, receiver))
    });
    (sender, StreamBody::new(frames).boxed_unsync())
}
