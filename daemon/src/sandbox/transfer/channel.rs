//! The daemon's end of one transfer's stream.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

use anyhow::Result;
use cordon_helper::{
    transfer::{Answer, FileKind, FileRecord, Order},
    wire::copy_exactly,
};

use crate::domain::text::printable::printable;

const BUFFER_BYTES: usize = 64 << 10;

/// Takes orders to the other end, and brings its replies.
pub struct Channel {
    pub(super) orders: BufWriter<Box<dyn Write + Send>>,
    pub(super) replies: BufReader<Box<dyn Read + Send>>,
}

/// The error for a volume that has no room for the files that it was sent.
#[derive(Debug, thiserror::Error)]
#[error("the disk is too small for the files")]
pub struct Full;

/// The error for anything else that the other end could not do. It has that end's words.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

impl Channel {
    /// Makes a channel from the two directions of a stream.
    pub fn new(replies: impl Read + Send + 'static, orders: impl Write + Send + 'static) -> Self {
        Self {
            orders: BufWriter::with_capacity(BUFFER_BYTES, Box::new(orders)),
            replies: BufReader::with_capacity(BUFFER_BYTES, Box::new(replies)),
        }
    }

    /// Sends an order that has no reply.
    pub fn send(&mut self, order: &Order) -> io::Result<()> {
        order.write_to(&mut self.orders)
    }

    /// Sends an order whose reply is to be read next.
    pub(super) fn ask(&mut self, order: &Order) -> io::Result<()> {
        self.send(order)?;
        self.orders.flush()
    }

    /// Has the other end make what `record` describes.
    pub(super) fn put(&mut self, record: FileRecord, content: impl Read) -> io::Result<()> {
        let length = record.length;
        self.send(&Order::Put(record))?;
        copy_exactly(content, &mut self.orders, length)
    }

    /// Sends a copy of one of the daemon's own files, which root then owns.
    pub fn put_file(&mut self, file: &Path, name: &Path) -> io::Result<()> {
        let file = File::open(file)?;
        let metadata = file.metadata()?;
        let record = FileRecord {
            kind: FileKind::File,
            mode: metadata.mode() & 0o777,
            uid: 0,
            gid: 0,
            modified: 0,
            path: name.as_os_str().as_bytes().into(),
            length: metadata.len(),
        };
        self.put(record, file)
    }

    /// Ends the transfer, and returns how it went. The error may be [`Full`] or [`Refused`].
    pub fn finish(mut self) -> Result<()> {
        self.ask(&Order::Done)?;
        match Answer::read_from(&mut self.replies)? {
            Answer::Done => Ok(()),
            Answer::Full => Err(Full.into()),
            Answer::Failed(text) => Err(Refused(printable(&text)).into()),
        }
    }
}
