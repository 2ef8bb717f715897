//! Keeps a write from going out until a person has approved it. No answer means no.

use bytes::Bytes;
use http::request::Parts;
use tokio::{
    sync::{Semaphore, oneshot},
    time::timeout,
};

use super::PASSED_ON;
use crate::{
    config::CredentialRoute,
    domain::{ids::Digest, job::held_write::HeldWrite},
    gateway::{Gateway, Note},
};

const AT_ONCE: usize = 4;
/// Each takes a person's attention, and two entries of the audit log.
const PER_RUN: usize = 100;
const MAX_HEAD: usize = 4 << 10;

pub struct WriteApprovals {
    waiting: Semaphore,
    left: Semaphore,
}

impl WriteApprovals {
    pub fn new(may_write: bool) -> Self {
        Self {
            waiting: Semaphore::new(AT_ONCE),
            left: Semaphore::new(if may_write { PER_RUN } else { 0 }),
        }
    }

    /// The error says why the write is not sent.
    pub async fn approval(
        &self,
        gateway: &Gateway,
        route: &CredentialRoute,
        head: &Parts,
        url: &str,
        body: &Bytes,
    ) -> Result<(), &'static str> {
        let header = |name: &str| {
            Some(format!(
                "{name}: {}",
                head.headers.get(name)?.as_bytes().escape_ascii()
            ))
        };
        let headers: Vec<_> = PASSED_ON.into_iter().filter_map(header).collect();
        if url.len() + headers.concat().len() > MAX_HEAD {
            return Err(
                "a write's URL and headers must be under 4 KiB, so that a person can read them",
            );
        }
        let _turn = self
            .waiting
            .try_acquire()
            .map_err(|_| "too many writes are waiting for the operator")?;
        self.left
            .try_acquire()
            .map_err(|_| "this run may ask for no more writes")?
            .forget();
        let id = format!(
            "{:012x}",
            getrandom::u64().map_err(|_| "the host has no randomness")? >> 16
        );
        let request = HeldWrite {
            id: id.clone(),
            method: head.method.to_string(),
            url: url.into(),
            headers,
            body: Digest::of(body),
        };
        let (answer, answered) = oneshot::channel();
        gateway.note(Note::Held {
            request,
            body: body.clone(),
            answer,
        });
        let mut wait = Wait {
            gateway,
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

/// Tells the runner when the wait for an answer ends, also if the worker has hung up.
struct Wait<'a> {
    gateway: &'a Gateway,
    id: String,
    was_sent: bool,
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        self.gateway.note(Note::WaitEnded {
            id: std::mem::take(&mut self.id),
            was_sent: self.was_sent,
        });
    }
}
