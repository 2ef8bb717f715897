//! The daemon's connection to a running step.

use std::{io, time::Duration};

use bytes::Bytes;
use cordon_helper::{MAX_FRAME, Report};
use futures_util::{StreamExt, future::BoxFuture, stream::BoxStream};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, join, sink},
    sync::mpsc,
};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::io::StreamReader;

use super::ending::HelperReport;

/// All that comes out of a running step.
pub struct Link {
    /// Resolves when the helper has called. After a restart of the daemon, the helper calls only
    /// once it has something to send, so the gateway must be served meanwhile.
    pub log: BoxFuture<'static, io::Result<LogStream>>,
    pub gateway: Connections,
    /// Does what else the backend needs of the daemon, such as to carry the worker's connections to
    /// its services. It must be polled while the step runs, and resolves only if the step is lost.
    pub backend: BoxFuture<'static, anyhow::Error>,
}

/// The connections that a worker makes to its gateway, as they arrive.
pub type Connections = BoxStream<'static, io::Result<Box<dyn Io>>>;

/// A byte stream in both directions, whatever carries it.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// A step's output, as it arrives from the helper.
pub struct LogStream {
    stream: BufReader<Box<dyn Io>>,
    frame: Vec<u8>,
    /// The offset of the first byte. It is past the cursor if the helper no longer has the rest.
    pub start: u64,
}

/// Feeds a [`LogStream`] for output that no helper sends.
pub(super) struct LogFeed(mpsc::Sender<Bytes>);

/// One piece of a [`LogStream`].
pub enum Frame<'a> {
    /// Something that the worker printed.
    Log(&'a [u8]),
    /// The worker is dead, and nothing follows.
    End(HelperReport),
}

impl LogStream {
    /// Greets a helper that has proved who it is. The first greeting releases the worker.
    pub(super) async fn greet(
        mut helper: Box<dyn Io>,
        cursor: u64,
        time: Duration,
    ) -> io::Result<Self> {
        let milliseconds = time.as_millis() as u64;
        let greeting = [cursor.to_be_bytes(), milliseconds.to_be_bytes()].concat();
        helper.write_all(&greeting).await?;

        let start = helper.read_u64().await?;
        Ok(Self {
            stream: BufReader::new(helper),
            frame: Vec::new(),
            start,
        })
    }

    /// Makes a stream that goes on from `cursor` with whatever it is fed.
    pub(super) fn fed(cursor: u64) -> (LogFeed, Self) {
        let (feed, frames) = mpsc::channel(1);
        let frames = StreamReader::new(ReceiverStream::new(frames).map(io::Result::Ok));
        let stream = Self {
            stream: BufReader::new(Box::new(join(frames, sink()))),
            frame: Vec::new(),
            start: cursor,
        };
        (LogFeed(feed), stream)
    }

    /// Waits for the next frame. An error means that the stream has broken off.
    pub async fn next(&mut self) -> io::Result<Frame<'_>> {
        let length = self.stream.read_u32().await? as usize;
        if length == 0 {
            return Ok(Frame::End(HelperReport(self.stream.read_u8().await?)));
        }
        if length > MAX_FRAME {
            return Err(io::ErrorKind::InvalidData.into());
        }

        self.frame.resize(length, 0);
        self.stream.read_exact(&mut self.frame).await?;
        Ok(Frame::Log(&self.frame))
    }

    /// Tells the helper that the whole log is stored, which lets the helper exit.
    pub async fn acknowledge(mut self) -> io::Result<()> {
        self.stream.write_u8(0).await
    }
}

impl LogFeed {
    /// Adds output. It is dropped if nobody reads the stream any more.
    pub async fn add(&self, output: &[u8]) {
        for piece in output.chunks(MAX_FRAME) {
            let frame = [&(piece.len() as u32).to_be_bytes(), piece].concat();
            self.0.send(frame.into()).await.ok();
        }
    }

    /// Ends the stream with `report`, and returns when its reader is done.
    pub async fn end_with(&self, report: Report) {
        self.0
            .send(vec![0, 0, 0, 0, report as u8].into())
            .await
            .ok();
        self.until_unread().await;
    }

    /// Returns once the stream has been dropped.
    pub async fn until_unread(&self) {
        self.0.closed().await;
    }
}
