//! Keeps a write from going out until a person has approved it. No answer means no.

use std::mem;

use bytes::Bytes;
use http::{HeaderMap, request::Parts};
use tokio::{
    sync::{Semaphore, oneshot},
    time::timeout,
};

use super::client::REQUEST_HEADERS;
use crate::{
    config::CredentialRoute,
    domain::{ids::Digest, job::held_write::HeldWrite},
    gateway::{event::GatewayEvent, shared::Shared},
};

const MAX_WAITING: usize = 4;
/// Each write takes a person's attention, and two entries of the audit log.
const MAX_PER_RUN: usize = 100;
/// A write's URL and headers must come to less than this.
const MAX_HEAD_BYTES: usize = 4 << 10;

/// Asks for approval of one run's writes, and limits how many the run may ask for.
pub struct WriteApprovals {
    /// Has a permit for each further write that may wait now.
    waiting: Semaphore,
    /// Has a permit for each write that the run may still ask for.
    remaining: Semaphore,
}

impl WriteApprovals {
    /// Starts a run's allowance of writes, which is empty unless `may_write` is set.
    pub fn new(may_write: bool) -> Self {
        let allowance = if may_write { MAX_PER_RUN } else { 0 };

        Self {
            waiting: Semaphore::new(MAX_WAITING),
            remaining: Semaphore::new(allowance),
        }
    }

    /// Hands a write to the runner, and waits for a person to approve it. The error tells the
    /// worker why the write is not sent.
    pub async fn ask(
        &self,
        shared: &Shared,
        route: &CredentialRoute,
        head: &Parts,
        url: &str,
        body: &Bytes,
    ) -> Result<(), &'static str> {
        let headers = header_lines(&head.headers);
        if url.len() + headers.concat().len() >= MAX_HEAD_BYTES {
            return Err(
                "a write's URL and headers must be under 4 KiB, so that a person can read them",
            );
        }

        let Ok(_turn) = self.waiting.try_acquire() else {
            return Err("too many writes are waiting for the operator");
        };
        match self.remaining.try_acquire() {
            Ok(permit) => permit.forget(),
            Err(_) => return Err("this run may ask for no more writes"),
        }

        let id = random_id()?;
        let request = HeldWrite {
            id: id.clone(),
            method: head.method.to_string(),
            url: url.into(),
            headers,
            body: Digest::of(body),
        };
        let (answer, answered) = oneshot::channel();
        shared.report(GatewayEvent::Held {
            request,
            body: body.clone(),
            answer,
        });

        let mut wait = Wait {
            shared,
            id,
            was_sent: false,
        };
        match timeout(route.approval_timeout, answered).await {
            Ok(Ok(true)) => {
                wait.was_sent = true;
                Ok(())
            }
            Ok(Ok(false)) => Err("the operator did not approve this write"),
            Ok(Err(_)) => Err("a write with a secret in it is never sent"),
            Err(_) => Err("nobody approved this write in time"),
        }
    }
}

/// Returns the worker's headers that would be sent, as lines that are safe to show.
fn header_lines(headers: &HeaderMap) -> Vec<String> {
    let mut lines = Vec::new();

    for name in REQUEST_HEADERS {
        if let Some(value) = headers.get(name) {
            lines.push(format!("{name}: {}", value.as_bytes().escape_ascii()));
        }
    }
    lines
}

/// Returns twelve random hex digits.
fn random_id() -> Result<String, &'static str> {
    let random = getrandom::u64().map_err(|_| "the host has no randomness")?;
    Ok(format!("{:012x}", random >> 16))
}

/// Tells the runner when the wait for an answer ends, also if the worker has hung up.
struct Wait<'a> {
    shared: &'a Shared,
    id: String,
    was_sent: bool,
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.shared.report(GatewayEvent::WaitEnded {
            id: mem::take(&mut self.id),
            was_sent: self.was_sent,
        });
    }
}
