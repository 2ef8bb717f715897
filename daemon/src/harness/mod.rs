//! What the worker is told, and what it reports.

use std::{
    collections::BTreeMap,
    fs::{
        File, Permissions, {self},
    },
    io::{
        Read, {self},
    },
    os::unix::fs::PermissionsExt,
    path::Path,
};

use bytesize::ByteSize;
use serde_json::json;

use crate::{
    domain::{
        ids::{Digest, Sha},
        job::{Job, Kind},
        plan::worker_result::WorkerResult,
        review::mutation::{How, Mutation},
    },
    os::files::{Unreadable, names_in, open_left_file},
    sandbox::{JOB_FILE, PROMPT_FILE, RESULT_FILE},
};

pub mod events;
pub mod prompt;

const MAX_CONTROL_FILE: ByteSize = ByteSize::gib(1);
const MAX_RESULT: ByteSize = ByteSize::mib(1);

/// Adds the prompt and the job's description to the control files, and returns the digests of them all.
pub fn write_control_files(
    directory: &Path,
    job: &Job,
    merge_base: Option<&Sha>,
    prompt: &str,
) -> io::Result<BTreeMap<String, Digest>> {
    let description = json!({
        "id": job.id,
        "run": job.progress.run,
        "kind": job.origin.kind,
        "repo": job.origin.repo,
        "number": job.origin.number(),
        "title": job.origin.title,
        "sha": job.progress.base.commit,
        "base_branch": job.progress.base.branch,
        "merge_base": merge_base,
    });
    fs::write(directory.join(PROMPT_FILE), prompt)?;
    fs::write(directory.join(JOB_FILE), format!("{description:#}\n"))?;
    let seal = |name: String| {
        fs::set_permissions(directory.join(&name), Permissions::from_mode(0o444))?;
        Ok((
            name.clone(),
            Digest::of_reader(File::open(directory.join(name))?)?,
        ))
    };
    names_in(directory)?.into_iter().map(seal).collect()
}

/// They are mounted read-only, so a difference means that a layer has failed.
pub fn changed_control_files(
    directory: &Path,
    expected: &BTreeMap<String, Digest>,
) -> io::Result<Vec<Mutation>> {
    let mut changed = Vec::new();
    for (name, expected) in expected {
        let found = match open_left_file(directory, name, MAX_CONTROL_FILE) {
            Ok(file) => Some(Digest::of_reader(file)?),
            Err(Unreadable::Io(error)) => return Err(error),
            Err(_) => None,
        };
        if found.as_ref() != Some(expected) {
            changed.push(Mutation {
                path: name.clone(),
                how: How::ControlFile,
                expected: Some(expected.clone()),
                found,
            });
        }
    }
    Ok(changed)
}

/// The inner error is the worker's fault, and says what was wrong.
pub fn read_claim(output: &Path, kind: Kind) -> io::Result<Result<WorkerResult, String>> {
    let claim = match open_left_file(output, RESULT_FILE, MAX_RESULT) {
        Ok(mut file) => {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            WorkerResult::parse(&bytes, kind)
        }
        Err(Unreadable::Io(error)) => return Err(error),
        Err(fault) => Err(fault.to_string()),
    };
    Ok(claim.map_err(|fault| {
        format!("the result file {fault}. The prompt says what to write to $CORDON_RESULT")
    }))
}
