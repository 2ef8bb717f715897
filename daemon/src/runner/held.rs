//! The writes on credential routes that wait for a person.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard},
};

use bytes::Bytes;
use tokio::sync::oneshot;

use super::{Runner, decide::Result};
use crate::{
    domain::{
        ids::JobId,
        job::{Event, Job, held_write::HeldWrite, transition::Refusal},
    },
    store::{
        Actor, {self},
    },
};

type Requests = HashMap<(JobId, String), (Bytes, oneshot::Sender<bool>)>;

/// Whoever takes a request out of this answers it, so each is answered once.
#[derive(Default)]
pub struct Waiting(Mutex<Requests>);

impl Waiting {
    pub fn body(&self, job: JobId, id: &str) -> Option<Bytes> {
        self.requests()
            .get(&(job, id.into()))
            .map(|(body, _)| body.clone())
    }

    fn requests(&self) -> MutexGuard<'_, Requests> {
        self.0.lock().expect("no holder panics")
    }
}

impl Runner {
    /// The approval is on record before the request goes out.
    pub async fn answer(&self, actor: Actor, job: JobId, id: &str, approved: bool) -> Result<Job> {
        let taken = self.held.requests().remove(&(job, id.trim().into()));
        let Some((_, answer)) = taken else {
            return Err(self.refusal(job, "answer", Refusal::NotHeld).await);
        };
        let stored = self
            .store
            .apply(
                actor,
                job,
                Event::WriteAnswered {
                    id: id.trim().into(),
                    approved,
                },
            )
            .await;
        let decided = self.decided(job, "answer", stored).await?;
        answer.send(approved).map_err(|_| {
            super::DecisionError::NotNow(
                "the request lapsed just now, and was not sent\nThe worker may ask again.".into(),
            )
        })?;
        Ok(decided)
    }

    pub(super) async fn hold_write(
        &self,
        job: &Job,
        request: HeldWrite,
        body: Bytes,
        answer: oneshot::Sender<bool>,
    ) -> store::Result<()> {
        // It would be shown masked, and sent whole. Dropping `answer` refuses it.
        let scanner = self.scanner();
        if request
            .headers
            .iter()
            .chain([&request.url])
            .map(String::as_bytes)
            .chain([&body[..]])
            .any(|part| !scanner.find(part).is_empty())
        {
            return Ok(());
        }
        self.held
            .requests()
            .insert((job.id, request.id.clone()), (body, answer));
        self.record(job, Event::WriteHeld { request }).await
    }

    /// Changes nothing if the request has had its answer.
    pub(super) async fn lapse(&self, job: &Job, id: String) -> store::Result<()> {
        self.held.requests().remove(&(job.id, id.clone()));
        self.record(
            job,
            Event::WriteAnswered {
                id,
                approved: false,
            },
        )
        .await
    }
}
