//! Carries a streamed reply to the worker.

use std::{io, time::Duration};

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use tokio::sync::mpsc;

use crate::gateway::response::Body;

/// How long a worker may leave a streamed reply unread before it gets no more of it.
const WORKER_TIMEOUT: Duration = Duration::from_secs(60);

/// The sending side of a streamed response. If it is dropped before `finish`, the worker's
/// connection is broken off, so that half a reply cannot pass for a whole one.
pub struct WorkerStream {
    /// `None` marks the proper end of the body.
    sender: mpsc::Sender<Option<Bytes>>,
    is_listening: bool,
}

impl WorkerStream {
    /// Returns the stream, and the body that the worker reads it from.
    pub fn open() -> (Self, Body) {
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
    pub async fn send(&mut self, bytes: Bytes) {
        if self.is_listening && !bytes.is_empty() {
            let sent = self.sender.send_timeout(Some(bytes), WORKER_TIMEOUT).await;
            self.is_listening = sent.is_ok();
        }
    }

    /// Marks the proper end of the response.
    pub async fn finish(&self) {
        if self.is_listening {
            self.sender.send_timeout(None, WORKER_TIMEOUT).await.ok();
        }
    }
}
