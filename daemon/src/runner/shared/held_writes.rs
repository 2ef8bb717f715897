//! The writes on credential routes that wait for an operator.
//!
//! An approval is on record before its write goes out. If the write then does not go out, that is
//! put on record too.

use std::collections::HashMap;

use bytes::Bytes;
use tokio::sync::{Mutex, oneshot};

use crate::{
    domain::{
        ids::JobId,
        job::{Event, Job, held_write::HeldWrite, transition::Refusal},
    },
    store::{self, Actor, Store},
};

/// The held writes of all jobs.
pub struct HeldWrites {
    store: Store,
    /// The lock is kept while an event is stored, so a write's events are stored in order.
    writes: Mutex<HashMap<(JobId, String), Write>>,
}

enum Write {
    Waiting {
        body: Bytes,
        answer: oneshot::Sender<bool>,
    },
    /// The gateway has yet to say whether it sent the write.
    Approved,
}

/// Why an answer had no effect on the write.
#[derive(Debug)]
pub enum AnswerError {
    /// The answer is not on record.
    NotStored(store::Error),
    /// The answer is on record, but the worker no longer waits for it.
    Lapsed,
}

impl HeldWrites {
    /// Makes an empty list. The connections of any earlier writes went with the last daemon.
    pub fn new(store: Store) -> Self {
        Self {
            store,
            writes: Mutex::default(),
        }
    }

    /// Offers a write to the operators. Their decision is sent through `answer`.
    pub async fn hold(
        &self,
        job: JobId,
        request: HeldWrite,
        body: Bytes,
        answer: oneshot::Sender<bool>,
    ) -> store::Result<()> {
        let mut writes = self.writes.lock().await;
        writes.insert((job, request.id.clone()), Write::Waiting { body, answer });

        let held = Event::WriteHeld { request };
        self.store.apply_unless_refused(job, held).await
    }

    /// Returns the body of a write that waits. It is kept only in memory.
    pub async fn body(&self, job: JobId, id: &str) -> Option<Bytes> {
        match self.writes.lock().await.get(&(job, id.into()))? {
            Write::Waiting { body, .. } => Some(body.clone()),
            Write::Approved => None,
        }
    }

    /// Records an operator's answer, and then passes it to the gateway. A write is answered once.
    ///
    /// Do not cancel this: the answer could be on record, and never reach the gateway.
    pub async fn answer(
        &self,
        actor: Actor,
        job: JobId,
        id: &str,
        approved: bool,
    ) -> Result<Job, AnswerError> {
        let key = (job, id.to_owned());
        let mut writes = self.writes.lock().await;
        let is_awaited = match writes.get(&key) {
            Some(Write::Waiting { answer, .. }) => !answer.is_closed(),
            Some(Write::Approved) | None => false,
        };
        if !is_awaited {
            return Err(AnswerError::NotStored(Refusal::NotHeld.into()));
        }

        let answered = Event::WriteAnswered {
            id: id.into(),
            approved,
        };
        let stored = self.store.apply(actor, job, answered).await;
        let job = stored.map_err(AnswerError::NotStored)?;

        let write = if approved {
            writes.insert(key, Write::Approved)
        } else {
            writes.remove(&key)
        };
        if let Some(Write::Waiting { answer, .. }) = write {
            answer.send(approved).map_err(|_| AnswerError::Lapsed)?;
        }
        Ok(job)
    }

    /// Records that the gateway no longer waits for the answer to a write.
    pub async fn end_wait(&self, job: JobId, id: String, was_sent: bool) -> store::Result<()> {
        let mut writes = self.writes.lock().await;
        let event = match writes.remove(&(job, id.clone())) {
            Some(Write::Approved) if was_sent => return Ok(()),
            Some(Write::Approved) => Event::WriteLapsed { id },
            // The store refuses this if an operator has denied the write already.
            Some(Write::Waiting { .. }) | None => Event::WriteAnswered {
                id,
                approved: false,
            },
        };
        self.store.apply_unless_refused(job, event).await
    }
}
