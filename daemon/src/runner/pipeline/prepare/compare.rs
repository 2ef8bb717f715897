//! Fetches what a review is about, and fixes the review's merge base and diff for the run.

use std::path::PathBuf;

use crate::{
    domain::{
        ids::Sha,
        job::{Event, Reason},
        plan::ChangedFile,
    },
    git::{Binary, Fetched, GitError, PrivateGitDir, Remote},
    runner::{
        pipeline::{
            context::RunContext,
            stage_error::{StageError, StageResult},
        },
        shared::withdrawal::withdrawal,
    },
    sandbox::DIFF_FILE,
};

/// The change that a review is about.
pub struct Comparison {
    pub merge_base: Sha,
    pub files: Vec<ChangedFile>,
    /// The control file that holds the diff.
    pub patch: PathBuf,
}

/// Fetches both sides of a review, and writes the diff between them.
pub async fn compare(run: &RunContext<'_>) -> StageResult<Comparison> {
    let RunContext { repo, job, .. } = run;
    if let Some(why) = run.shared.config.refusal_of_reviews() {
        return Err(StageError::ends(Event::Withdrawn { why }));
    }
    let repository = repo.open().await?;
    if job.progress.next_run.renew_base
        && let Some(event) = withdrawal(repo, &repository, job).await?
    {
        return Err(StageError::ends(event));
    }

    let target = fetch_target(run, &repository.remote).await?;
    let git = fetch_revision(run, &repository.remote, &target).await?;

    let revision = &job.progress.base;
    let Some(merge_base) = git.merge_base(&target, &revision.commit).await? else {
        return Err(unusable(format!(
            "it has no history in common with {}",
            revision.branch
        )));
    };

    let patch = run.volume.dirs.control().join(DIFF_FILE);
    let files = match git
        .diff(&merge_base, &revision.commit, &patch, Binary::Named)
        .await
    {
        Err(error @ GitError::TooMuchOutput(..)) => return Err(unusable(error.to_string())),
        files => files?,
    };
    if files.is_empty() {
        return Err(StageError::ends(Event::NothingChanged {
            summary: Default::default(),
            remarks: vec![format!("it does not differ from {}", revision.branch)],
        }));
    }
    Ok(Comparison {
        merge_base,
        files,
        patch,
    })
}

/// Fetches the commit that the revision is to be merged into.
async fn fetch_target(run: &RunContext<'_>, remote: &Remote) -> StageResult<Sha> {
    let RunContext { repo, job, .. } = run;
    let target = match &job.origin.range_base {
        Some(commit) => {
            let exists = repo.mirror.fetch_commit(remote, job.id, commit).await?;
            exists.then(|| commit.clone())
        }
        None => repo.mirror.fetch(remote, &job.progress.base.branch).await?,
    };
    target.ok_or_else(|| gone("its base"))
}

/// Fetches the commit under review, and returns a git directory that can read both sides.
async fn fetch_revision(
    run: &RunContext<'_>,
    remote: &Remote,
    target: &Sha,
) -> StageResult<PrivateGitDir> {
    let RunContext { repo, job, .. } = run;
    let commit = &job.progress.base.commit;
    let create_git = || PrivateGitDir::create(run.volume.dirs.private_git(), &repo.mirror, None);

    if !job.origin.is_fork() {
        if !repo.mirror.fetch_commit(remote, job.id, commit).await? {
            return Err(gone("its commit"));
        }
        return Ok(create_git()?);
    }

    // A fork's objects go into the run's own git directory, and never into the mirror.
    let git = create_git()?;
    let limit = repo.config.workflow.review.max_fork_bytes;
    match git.fetch_fork(remote, commit, target, limit).await? {
        Fetched::Taken => Ok(git),
        Fetched::Missing => Err(gone("its commit")),
        Fetched::Rejected(why) => Err(unusable(why)),
        Fetched::Unusable(error) => {
            Err(run.blame_unless_damaged(unusable(error.to_string()), &error))
        }
    }
}

fn gone(what: &str) -> StageError {
    StageError::needs_attention(
        Reason::Stale,
        format!("{what} is no longer in the repository"),
    )
}

fn unusable(why: String) -> StageError {
    StageError::needs_attention(Reason::UnusableCommit, why)
}
