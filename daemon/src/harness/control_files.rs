//! Writes the files that tell a worker its job, and checks afterwards that they are unchanged.

use std::{
    collections::BTreeMap,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use bytesize::ByteSize;
use serde_json::json;

use crate::{
    domain::{
        ids::{Digest, Sha},
        job::Job,
        review::mutation::{How, Mutation},
    },
    os::files::{Unreadable, names_in, open_left_file},
    sandbox::{JOB_FILE, PROMPT_FILE},
};

const MAX_CONTROL_FILE: ByteSize = ByteSize::gib(1);

/// Adds the prompt and the job's description to the control files in `directory`.
///
/// Makes every file there read-only, and returns the digest of each by its name. This blocks.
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

    let mut digests = BTreeMap::new();
    for name in names_in(directory)? {
        let path = directory.join(&name);
        fs::set_permissions(&path, Permissions::from_mode(0o444))?;
        digests.insert(name, Digest::of_reader(File::open(path)?)?);
    }
    Ok(digests)
}

/// Returns the control files that no longer have their `expected` digests. This blocks.
///
/// The files are mounted read-only, so a difference means that a layer of the sandbox has failed.
pub fn changed_control_files(
    directory: &Path,
    expected: &BTreeMap<String, Digest>,
) -> io::Result<Vec<Mutation>> {
    let mut changed = Vec::new();
    for (name, expected) in expected {
        let found = match open_left_file(directory, name, MAX_CONTROL_FILE) {
            Ok(file) => Some(Digest::of_reader(file)?),
            Err(Unreadable::Io(error)) => return Err(error),
            Err(Unreadable::Missing | Unreadable::NotRegular | Unreadable::TooLarge(_)) => None,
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
