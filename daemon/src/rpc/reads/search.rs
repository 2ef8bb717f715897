//! Finds text in a log or a patch, so that a client need not download the file to search it.

use std::{fs::File, io, path::Path};

use cordon_proto::v1::{self, search_request::Source};
use memchr::memmem;
use tonic::Status;

use super::{log::find_log, patch::find_patch, source::CHUNK};
use crate::{
    domain::text::secrets::Scanner,
    os::files::blocking,
    rpc::masks::{self, Masking},
    runner::Runner,
};

const MAX_TEXT: usize = 1 << 10;

/// Returns the offset of the nearest match, if there is one. The case of ASCII letters is ignored.
pub async fn search(
    runner: &Runner,
    request: v1::SearchRequest,
) -> Result<v1::SearchResponse, Status> {
    if !(1..=MAX_TEXT).contains(&request.text.len()) {
        return Err(Status::invalid_argument(format!(
            "search for 1 to {MAX_TEXT} bytes"
        )));
    }
    let (path, from) = match &request.source {
        Some(Source::Log(log)) => {
            let (_step, path) = find_log(runner, log).await?;
            (path, log.offset)
        }
        Some(Source::Diff(diff)) if diff.file.is_none() => {
            (find_patch(runner, diff).await?.path, diff.offset)
        }
        Some(Source::Diff(_)) | None => {
            return Err(Status::invalid_argument(
                "name a log or a whole patch to search",
            ));
        }
    };

    let text = request.text.to_ascii_lowercase();
    let scanner = runner.shared.config.scanner();
    let find = move || find_text(&scanner, &path, text.as_bytes(), from, request.backward);
    let offset = match blocking(find).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        found => found?,
    };
    Ok(v1::SearchResponse { offset })
}

/// Returns the first match that starts at `from` or later. Going backward, it returns the last
/// match that starts before `from`.
fn find_text(
    scanner: &Scanner,
    path: &Path,
    text: &[u8],
    from: u64,
    backward: bool,
) -> io::Result<Option<u64>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    // Reads a block, and enough beyond it to see the whole of a match that starts in the block.
    let read_block = |start: u64, end: u64| {
        let end = length.min(end + text.len() as u64 - 1);
        // Without the mask, a search could guess a secret a letter at a time.
        let mut block = masks::read(scanner, &file, start..end, Masking::All)?;
        block.make_ascii_lowercase();
        io::Result::Ok(block)
    };

    if backward {
        let mut end = from.min(length);
        while end > 0 {
            let start = end.saturating_sub(CHUNK);
            if let Some(at) = memmem::rfind(&read_block(start, end)?, text) {
                return Ok(Some(start + at as u64));
            }
            end = start;
        }
    } else {
        let mut start = from;
        while start < length {
            let end = length.min(start + CHUNK);
            if let Some(at) = memmem::find(&read_block(start, end)?, text) {
                return Ok(Some(start + at as u64));
            }
            start = end;
        }
    }
    Ok(None)
}
