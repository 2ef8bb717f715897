//! Reads back the end of a step's log.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::PathBuf,
};

use crate::{domain::ids::StepId, os::files::blocking, runner::pipeline::context::RunContext};

/// Returns up to `bytes` from the end of a step's log, with secrets masked, if the log is there.
pub async fn end_of_log(run: &RunContext<'_>, step: StepId, bytes: u64) -> Option<String> {
    end_of_file(run, run.shared.layout.log(step), bytes).await
}

/// Does the same for the log at `path`.
pub async fn end_of_file(run: &RunContext<'_>, path: PathBuf, bytes: u64) -> Option<String> {
    let read_the_end = move || {
        let mut log = File::open(path)?;
        let start = log.metadata()?.len().saturating_sub(bytes);
        log.seek(SeekFrom::Start(start))?;

        let mut end = Vec::new();
        log.read_to_end(&mut end)?;
        io::Result::Ok(end)
    };
    let end = blocking(read_the_end).await.ok()?;

    let mut text = String::from_utf8_lossy(&end).replace('\0', "");
    run.scanner().mask(&mut text);
    Some(text)
}
