//! Reads the result file that a worker leaves behind.

use std::{
    io::{self, Read},
    path::Path,
};

use bytesize::ByteSize;

use crate::{
    domain::{job::Kind, plan::worker_result::WorkerResult},
    os::files::{Unreadable, open_left_file},
    sandbox::RESULT_FILE,
};

const MAX_RESULT_FILE: ByteSize = ByteSize::mib(1);

/// Reads the result of a job of this `kind` from the directory `output`. The worker must be dead.
///
/// The outer error is a failure of the host. The inner error is the worker's fault, and says what
/// was wrong with the file.
pub fn read_result(output: &Path, kind: Kind) -> io::Result<Result<WorkerResult, String>> {
    let result = match open_left_file(output, RESULT_FILE, MAX_RESULT_FILE) {
        Ok(mut file) => {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            WorkerResult::parse(&bytes, kind)
        }
        Err(Unreadable::Io(error)) => return Err(error),
        Err(fault) => Err(fault.to_string()),
    };

    Ok(result.map_err(|fault| {
        format!("the result file {fault}. The prompt says what to write to $CORDON_RESULT")
    }))
}
