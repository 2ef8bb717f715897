//! Looks for anything in a commit that raises an alarm, and writes the files of the commit's plan.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::Path,
};

use super::{
    merging::start_of_change,
    plan_files::{self, TemporaryGit},
    repo::Repo,
    state::Shared,
};
use crate::{
    domain::{
        ids::Sha,
        job::{Job, Reason},
        plan::{Changes, Plan, SealedPlan, inspection::Alarm},
        text::untrusted::Untrusted,
    },
    git::{Binary, GitError, PrivateGitDir},
    os::files::blocking,
    state::layout::PATCH_FILE,
};

/// How many conflicting files the agent is told of.
const MAX_CONFLICTS: usize = 200;

/// What a commit changes, and what is alarming about that.
pub struct Inspection {
    /// The commit's files. It has no remarks yet.
    pub changes: Changes,
    pub alarms: Vec<Alarm>,
}

/// Inspects what the job's `commit` changes, and puts its objects and its patch into `draft`.
///
/// A diff that is too large to read gives [`GitError::TooMuchOutput`].
pub async fn inspect_commit(
    shared: &Shared,
    repo: &Repo,
    git: &PrivateGitDir,
    job: &Job,
    commit: &Sha,
    draft: &Path,
) -> Result<Inspection, GitError> {
    let start = &start_of_change(git, &job.progress).await?;
    let patch = draft.join(PATCH_FILE);
    let (mut files, ()) = tokio::try_join!(
        git.diff(start, commit, &patch, Binary::Whole),
        git.save(&job.progress.base.commit, commit, draft)
    )?;

    let scanner = shared.config.scanner();
    let (mut secrets, mut links) = tokio::try_join!(
        git.new_secrets(start, commit, &files, &patch, scanner.clone()),
        git.new_escapes(start, commit, &files)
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

/// Files with git's markers in them, as work that a run can start from.
pub struct MarkedWork {
    /// Its files are stored, and its row is not.
    pub plan: SealedPlan,
    pub changes: Changes,
    /// The first of the paths that are in conflict.
    pub conflicts: Vec<Untrusted>,
}

/// Commits `tree` on top of the base of `job`. It has conflicts in these `paths`.
pub async fn keep_with_conflicts(
    shared: &Shared,
    repo: &Repo,
    job: &Job,
    objects: &TemporaryGit,
    tree: &Sha,
    paths: Vec<String>,
) -> anyhow::Result<MarkedWork> {
    let git = &objects.git;
    let message = format!("The conflicts of run {}", job.run());
    let commit = plan_files::make_commit(shared, repo, job, git, tree, &message).await?;
    let draft = objects.directory.path().join("plan");
    fs::create_dir(&draft)?;
    let inspection = inspect_commit(shared, repo, git, job, &commit, &draft).await?;

    let scanner = shared.config.scanner();
    let masked = |mut path: String| {
        scanner.mask(&mut path);
        path.into()
    };
    Ok(MarkedWork {
        plan: plan_files::seal(shared, draft, Plan::for_the_operator(job, commit)).await?,
        changes: inspection.changes,
        conflicts: paths.into_iter().take(MAX_CONFLICTS).map(masked).collect(),
    })
}

/// Returns true if the job had conflicts to resolve, and its `commit` still has one of git's
/// markers. `draft` has that commit's patch.
pub async fn has_unresolved_conflicts(
    job: &Job,
    git: &PrivateGitDir,
    commit: &Sha,
    draft: &Path,
) -> anyhow::Result<bool> {
    let next_run = &job.progress.next_run;
    // A merge's patch starts from its markers, so those that are left are not in the patch.
    if let Some(merges) = &next_run.merges {
        for marker in [
            format!("<<<<<<< {}", merges.commit),
            format!(">>>>>>> {}", job.progress.base.commit),
        ] {
            if git.has_text(commit, &marker).await? {
                return Ok(true);
            }
        }
    }
    Ok(!next_run.conflicts.is_empty() && adds_a_marker(draft).await?)
}

async fn adds_a_marker(draft: &Path) -> io::Result<bool> {
    let patch = draft.join(PATCH_FILE);
    blocking(move || {
        let mut lines = BufReader::new(File::open(patch)?).split(b'\n');
        lines.try_fold(false, |found, line| {
            Ok(found || line?.starts_with(b"+<<<<<<< "))
        })
    })
    .await
}
