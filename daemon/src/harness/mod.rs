//! What the worker is told, and what it reports.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use bytesize::ByteSize;
use serde_json::json;

use crate::{
    domain::{claim::Claim, ids::Digest, job::Job},
    files::{Unreadable, read_left_file},
    sandbox::{JOB_FILE, PROMPT_FILE, RESULT_FILE},
};

pub mod prompt;

const MAX_RESULT: ByteSize = ByteSize::mib(1);

/// Writes the control files, and returns the prompt's digest.
pub fn write_control_files(directory: &Path, job: &Job, prompt: &str) -> io::Result<Digest> {
    let description = json!({
        "id": job.id,
        "run": job.progress.run,
        "kind": job.origin.kind,
        "repo": job.origin.repo,
        "number": job.origin.number(),
        "title": job.origin.title,
        "sha": job.progress.base.commit,
        "base_branch": job.progress.base.branch,
    });
    for (name, text) in [(PROMPT_FILE, prompt), (JOB_FILE, &format!("{description:#}\n"))] {
        fs::write(directory.join(name), text)?;
        fs::set_permissions(directory.join(name), Permissions::from_mode(0o444))?;
    }
    Ok(Digest::of(prompt))
}

/// The inner error is the worker's fault, and says what was wrong.
pub fn read_claim(output: &Path) -> io::Result<Result<Claim, String>> {
    let claim = match read_left_file(output, RESULT_FILE, MAX_RESULT) {
        Ok(bytes) => Claim::parse(&bytes),
        Err(Unreadable::Io(error)) => return Err(error),
        Err(fault) => Err(fault.to_string()),
    };
    Ok(claim.map_err(|fault| {
        format!(
            r#"the result file {fault}. A worker writes {{"status": "success"}}, or more, to $CORDON_RESULT"#
        )
    }))
}
