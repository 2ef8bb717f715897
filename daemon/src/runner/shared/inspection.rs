//! Looks for anything in a commit that raises an alarm, and writes the files of the commit's plan.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use super::{repo::Repo, state::Shared};
use crate::{
    domain::{
        ids::Sha,
        job::{Job, Reason},
        plan::{Changes, inspection::Alarm},
    },
    git::{Binary, GitError, PrivateGitDir},
    os::files::blocking,
    state::layout::PATCH_FILE,
};

/// What a commit changes, and what is alarming about that.
pub struct Inspection {
    /// The commit's files. It has no remarks yet.
    pub changes: Changes,
    pub alarms: Vec<Alarm>,
}

/// Inspects what `commit` changes in `parent`, and puts its objects and its patch into `draft`.
///
/// A diff that is too large to read gives [`GitError::TooMuchOutput`].
pub async fn inspect_commit(
    shared: &Shared,
    repo: &Repo,
    git: &PrivateGitDir,
    parent: &Sha,
    commit: &Sha,
    draft: &Path,
) -> Result<Inspection, GitError> {
    let patch = draft.join(PATCH_FILE);
    let (mut files, ()) = tokio::try_join!(
        git.diff(parent, commit, &patch, Binary::Whole),
        git.save(parent, commit, draft)
    )?;

    let scanner = shared.config.scanner();
    let (mut secrets, mut links) = tokio::try_join!(
        git.new_secrets(parent, commit, &files, &patch, scanner.clone()),
        git.new_escapes(parent, commit, &files)
    )?;

    // These texts go into the database and the audit log, for good. Even a path can hold a secret.
    let paths = files.iter_mut().map(|file| &mut file.path);
    for text in paths.chain(&mut secrets).chain(&mut links) {
        scanner.mask(text);
    }

    let adds_a_secret = !secrets.is_empty();
    let mut alarms = Vec::new();
    alarms.extend(Alarm::at(Reason::SecretFound, "it adds a secret", secrets));
    alarms.extend(Alarm::at(
        Reason::UnsafeLink,
        "links lead out of the tree",
        links,
    ));
    alarms.extend(repo.config.rules.alarms(&files));

    let changes = Changes {
        files,
        adds_a_secret,
        clean: Some(alarms.is_empty()),
        ..Changes::default()
    };
    Ok(Inspection { changes, alarms })
}

/// Returns true if the job was to resolve conflicts, and the patch in `draft` adds one of git's
/// markers.
pub async fn has_unresolved_conflicts(job: &Job, draft: &Path) -> io::Result<bool> {
    if job.progress.next_run.conflicts.is_empty() {
        return Ok(false);
    }

    let patch = draft.join(PATCH_FILE);
    blocking(move || {
        let mut lines = BufReader::new(File::open(patch)?).split(b'\n');
        lines.try_fold(false, |found, line| {
            Ok(found || line?.starts_with(b"+<<<<<<< "))
        })
    })
    .await
}
