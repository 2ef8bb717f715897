//! Sends a log or a patch to a client, in masked chunks.

use std::{io, ops::Range, path::PathBuf, sync::Arc};

use cordon_proto::v1;
use tonic::Status;

use crate::{
    domain::text::secrets::Scanner,
    os::files::blocking,
    rpc::{
        masks::{self, Masking},
        streams::Sink,
    },
};

/// How many bytes of a file are read at a time.
pub const CHUNK: u64 = 64 << 10;
/// The `part` of a source that is all of its file, however long the file grows.
pub const WHOLE_FILE: Range<u64> = 0..u64::MAX;

/// A file, or a part of a file, that a client has asked for.
pub struct Source {
    pub path: PathBuf,
    /// The client's offsets count from the start of this range.
    pub part: Range<u64>,
    pub masking: Masking,
}

impl Source {
    /// Sends as much of `wanted` as the file has now. Returns the offset at which it stopped.
    pub async fn send(
        &self,
        sink: &Sink<v1::Chunk>,
        scanner: Arc<Scanner>,
        wanted: Range<u64>,
    ) -> Result<u64, Status> {
        let unreadable = |error: io::Error| {
            Status::internal(format!("cannot read {}: {error}", self.path.display()))
        };
        let file = Arc::new(std::fs::File::open(&self.path).map_err(unreadable)?);
        let file_length = file.metadata().map_err(unreadable)?.len();
        let total = file_length
            .min(self.part.end)
            .saturating_sub(self.part.start);

        let end = wanted.end.min(total);
        let mut offset = wanted.start;
        while offset < end {
            let start = self.part.start + offset;
            let length = CHUNK.min(end - offset);
            let file = file.clone();
            let scanner = scanner.clone();
            let masking = self.masking;
            let read = move || masks::read(&scanner, &file, start..start + length, masking);
            let data = blocking(read).await.map_err(unreadable)?;

            sink.send(v1::Chunk {
                offset,
                data,
                total,
            })
            .await?;
            offset += length;
        }
        Ok(offset)
    }
}

/// Returns the range that a request means. Without a length, the range has no end.
pub fn requested_range(offset: u64, length: Option<u64>) -> Range<u64> {
    offset..offset.saturating_add(length.unwrap_or(u64::MAX))
}

/// Returns the status for files that `retention` has removed.
pub fn expired(what: &str) -> Status {
    Status::not_found(format!(
        "`retention` has cleared {what}\n\
         The audit log still has the job's history: see `cordon audit replay JOB`."
    ))
}
