//! Returns the changes of a running worker, with secrets masked.

use std::fs::File;

use cordon_proto::v1;
use tonic::Status;

use crate::{
    domain::ids::JobId,
    os::files::blocking,
    rpc::{
        convert::each,
        errors::internal,
        masks::{self, Masking},
    },
    runner::Runner,
};

/// A reply must fit into one message.
const MAX_BYTES: u64 = 3 << 20;
const MAX_FILES: usize = 1000;
const MAX_PATH_BYTES: usize = 512 << 10;

/// Returns what the job's agent has changed so far.
pub async fn preview(runner: &Runner, job: JobId) -> Result<v1::PreviewResponse, Status> {
    let mut preview = runner.decisions.preview(job).await?;
    let scanner = runner.shared.config.scanner();

    let mut files: Vec<v1::ChangedFile> = each(std::mem::take(&mut preview.files));
    let count = files.len();
    files.truncate(MAX_FILES);
    let mut path_bytes = 0;
    files.retain_mut(|file| {
        for path in file.old_path.iter_mut().chain([&mut file.path]) {
            scanner.mask(path);
            path_bytes += path.len();
        }
        path_bytes <= MAX_PATH_BYTES
    });

    let reading = blocking(move || {
        // The whole preview moves here, since its directory goes with it.
        let preview = preview;
        let file = File::open(&preview.patch)?;
        let length = file.metadata()?.len();
        let patch = masks::read(&scanner, &file, 0..length.min(MAX_BYTES), Masking::All)?;
        anyhow::Ok((patch, length))
    });
    let (patch, length) = reading.await.map_err(internal)?;

    Ok(v1::PreviewResponse {
        is_cut_short: length > MAX_BYTES || files.len() < count,
        files,
        patch,
    })
}
