//! Finds out what git is to know about the repository in a run: its address, branches and tags.
//!
//! The forge is asked once, for the agent's checkout. The answer is kept for the run's checks.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::NamedTempFile;
use tokio::time::timeout;

use super::{context::RunContext, remarks};
use crate::{
    domain::{
        job::{Base, Kind},
        plan::Branches,
    },
    forge::Repository,
    git::{PrivateGitDir, Remote, RemoteRefs, Tag, Upstream},
    os::files::{blocking, remove_tree},
};

/// In a mirror, this file has the forge's last answer. In a run, it has what the run may see.
const FILE: &str = "upstream.json";
/// In a run, this file has the branches that could be in the way of its plan's new branch.
const BRANCHES_FILE: &str = "branches.json";
/// A run that has taken longer lists the branches again for its plan.
const BRANCHES_LAST: Duration = Duration::from_secs(60);
/// How long a run waits for the branches and the tags. It holds a slot meanwhile.
const LISTING_TIME: Duration = Duration::from_secs(15);

/// The forge's answer, with the tags of all branches.
pub struct Answer {
    upstream: Upstream,
    /// The way to fetch from the forge, or the reason why the answer is an old one.
    remote: Result<Remote>,
}

/// Asks the forge. A run does not need the forge, so if it fails, its last answer has to do.
pub async fn ask(run: &RunContext<'_>) -> io::Result<Answer> {
    let cache = run.repo.mirror.directory().join(FILE);
    let (mut upstream, remote) = match ask_the_forge(run).await {
        Ok((upstream, remote)) => {
            save(cache, &upstream).await?;
            (upstream, Ok(remote))
        }
        Err(error) => {
            // The branches in the file are those of another job.
            let mut last: Upstream = load(&cache).await.unwrap_or_default();
            last.branches.clear();
            (last, Err(error))
        }
    };

    // A review's base has the commit under review, and not the branch's own.
    if run.job.origin.kind != Kind::Review {
        upstream.branches.insert(0, run.job.progress.base.clone());
    }
    Ok(Answer { upstream, remote })
}

/// Cuts an answer down to what the run may see, and fetches the objects of those tags.
///
/// The run must have its private git directory.
pub async fn settle(run: &RunContext<'_>, answer: Answer) -> Result<Upstream> {
    let Answer {
        mut upstream,
        remote,
    } = answer;
    let git = run.volume.dirs.git_workspace().private_git;

    let mut tips = vec![&run.job.progress.base.commit];
    tips.extend(upstream.branches.iter().map(|base| &base.commit));
    upstream.tags = git.tags_in_history(upstream.tags, &tips).await?;

    let missing = git.missing_annotations(&upstream.tags).await?;
    let fetching = async { anyhow::Ok(run.repo.mirror.fetch_objects(&remote?, &missing).await?) };
    if let Err(error) = fetching.await {
        let remark = format!("The worker's git may have lacked the newest tags: {error:#}");
        remarks::add(run, vec![remark]).await?;
    }

    save(run_file(run), &upstream).await?;
    Ok(upstream)
}

/// Gives a run that has no agent its private git directory, and what git is to know in its checks.
pub async fn learn_afresh(run: &RunContext<'_>) -> Result<()> {
    let RunContext { repo, job, .. } = run;
    let repository = repo.identify().await?;
    repo.fetch(&repository, &job.progress.base.branch).await?;

    let directory = run.volume.dirs.private_git();
    let mirror = repo.mirror.clone();
    blocking(move || {
        remove_tree(&directory)?;
        PrivateGitDir::create(directory, &mirror, None)
    })
    .await?;

    settle(run, ask(run).await?).await?;
    Ok(())
}

/// Returns what [`settle`] gave for this run. A run that an older release began has nothing.
pub async fn of_the_run(run: &RunContext<'_>) -> Upstream {
    load(&run_file(run)).await.unwrap_or_default()
}

/// Returns the repository's branches. If the forge does not answer, they are those that the run
/// began with, or none.
///
/// A plan need not wait for the forge. A clash that is missed here is found at the gate.
pub async fn known_branches(run: &RunContext<'_>) -> Branches {
    let file = run.volume.dirs.private_git().join(BRANCHES_FILE);
    let listed_at = file.metadata().and_then(|file| file.modified());
    let is_recent = listed_at.is_ok_and(|at| at.elapsed().is_ok_and(|age| age < BRANCHES_LAST));

    if !is_recent && let Err(error) = list(run).await {
        tracing::warn!("cannot see which branch names are free: {error:#}");
    }
    load(&file).await.unwrap_or_default()
}

async fn ask_the_forge(run: &RunContext<'_>) -> Result<(Upstream, Remote)> {
    let (repository, tags) = list(run).await?;
    let upstream = Upstream {
        address: Some(repository.remote.address()),
        branches: Vec::from_iter(target(run, &repository).await?),
        tags,
    };
    Ok((upstream, repository.remote))
}

/// Returns the repository and its tags, and keeps its branches for the run.
async fn list(run: &RunContext<'_>) -> Result<(Repository, Vec<Tag>)> {
    let repo = &run.repo;
    let stem = repo.config.workflow.conventions.stem_of_branches();
    let ask_the_api = |repository| async move { repo.forge.refs(&repository, stem).await };

    let asking = async {
        let (repository, named) = repo.identify_while(ask_the_api).await?;
        let last: Option<Upstream> = load(&repo.mirror.directory().join(FILE)).await;
        let known_tags = last.unwrap_or_default().tags;

        let refs = match named.and_then(|named| RemoteRefs::of(named, &known_tags)) {
            Some(refs) => refs,
            None => repo.mirror.silence.watch(repository.remote.refs()).await?,
        };
        save(
            run.volume.dirs.private_git().join(BRANCHES_FILE),
            &refs.branches,
        )
        .await?;
        Ok((repository, refs.tags))
    };
    let answered = timeout(LISTING_TIME, asking).await.ok();
    answered.with_context(|| format!("the forge did not answer in {LISTING_TIME:?}"))?
}

/// Fetches the branch that a review's or a revision's commit is to be merged into.
async fn target(run: &RunContext<'_>, repository: &Repository) -> Result<Option<Base>> {
    let RunContext { repo, job, .. } = run;
    let branch = match job.origin.kind {
        Kind::Fix | Kind::Investigate => None,
        Kind::Review => Some(job.progress.base.branch.clone()),
        Kind::Revise => match repo.forge.tracker().zip(job.origin.number()) {
            Some((tracker, number)) => {
                let pull = tracker.pull(repository, number).await?;
                pull.map(|pull| pull.revision.branch)
            }
            None => None,
        },
    };
    let Some(branch) = branch else {
        return Ok(None);
    };

    let commit = match &job.origin.range_base {
        // A submitted range may start at any revision, and not only at a branch.
        Some(start) => repository.remote.tip(&branch).await?.map(|_| start.clone()),
        None => repo.fetch(repository, &branch).await?,
    };
    Ok(commit.map(|commit| Base { branch, commit }))
}

fn run_file(run: &RunContext<'_>) -> PathBuf {
    run.volume.dirs.private_git().join(FILE)
}

/// Other runs may be reading a mirror's file, so the file is replaced in one step.
async fn save(file: PathBuf, content: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(content)?;
    blocking(move || {
        let directory = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
        let mut draft = NamedTempFile::with_prefix_in("upstream", directory)?;
        draft.write_all(&json)?;
        draft.persist(&file)?;
        Ok(())
    })
    .await
}

async fn load<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&tokio::fs::read(file).await.ok()?).ok()
}
