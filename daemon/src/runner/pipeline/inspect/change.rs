//! Makes a commit of what a worker changed, and looks for anything in it that raises an alarm.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::propose::create_draft;
use crate::{
    domain::{
        ids::Sha,
        job::{Event, gate::triage::Outline},
        plan::{
            ChangedFile, Changes, Plan,
            inspection::{Alarm, listed},
        },
    },
    git::{Binary, Capture, CaptureError, GitError, PrivateGitDir},
    runner::{
        pipeline::{context::RunContext, remarks},
        shared::{
            disk,
            inspection::{Inspection, inspect_commit},
            plan_files,
        },
    },
    state::layout::SINCE_FILE,
    store::Actor,
};

/// A worker's changes, as a commit that has been inspected.
pub struct Change {
    pub commit: Sha,
    /// The directory that holds the commit's objects and its patch.
    pub draft: PathBuf,
    pub changes: Changes,
    pub alarms: Vec<Alarm>,
}

/// What came of committing a worker's changes.
pub enum Committed {
    Inspected(Box<Change>),
    /// The diff is too large to read. The text says so.
    TooLarge(String),
}

/// Returns what the worker changed in its workspace, as a git tree.
pub async fn capture_workspace(run: &RunContext<'_>) -> Result<Capture, CaptureError> {
    let progress = &run.job.progress;
    let continues = progress.next_run.starts_from.is_some();
    run.volume
        .dirs
        .git_workspace()
        .capture(&progress.base.commit, continues)
        .await
}

/// Commits `tree` and inspects that commit. `remarks` are those of the capture.
pub async fn commit_and_inspect(
    run: &RunContext<'_>,
    tree: &Sha,
    mut remarks: Vec<String>,
    message: &str,
) -> Result<Committed> {
    let git = run.volume.dirs.git_workspace().private_git;
    let commit =
        plan_files::make_commit(run.shared, &run.repo, &run.job, &git, tree, message).await?;

    let draft = create_draft(run).await?;
    let inspected = inspect_commit(run.shared, &run.repo, &git, &run.job, &commit, &draft).await;
    let Inspection {
        mut changes,
        alarms,
    } = match inspected {
        Err(error @ GitError::TooMuchOutput(..)) => {
            return Ok(Committed::TooLarge(error.to_string()));
        }
        inspected => inspected?,
    };

    let mut since = since_the_last_attempt(run, &git, &commit, &draft).await?;
    let scanner = run.scanner();
    let paths = since.iter_mut().flatten().map(|file| &mut file.path);
    for text in paths.chain(&mut remarks) {
        scanner.mask(text);
    }
    remarks.extend(remarks::read(run).await);
    let conflicts = run.job.progress.next_run.conflicts.iter();
    let conflicts = conflicts.map(|path| path.raw().to_owned());
    remarks.extend(listed("The agent had to resolve conflicts in", conflicts));
    changes.remarks = remarks;
    changes.since = since;

    Ok(Committed::Inspected(Box::new(Change {
        commit,
        draft,
        changes,
        alarms,
    })))
}

/// What a run starts from, if it follows by itself on a run whose work was kept.
#[derive(Clone, Copy, PartialEq)]
pub enum NextStart {
    /// It starts where that run did. Only an operator's retry goes on from the kept work.
    AsBefore,
    FromTheKeptWork,
}

/// Stores the changes of a run that earned no plan, so that a retry can continue from them.
///
/// A failure here is only logged, since it must not change how the run ends.
pub async fn keep_work(run: &RunContext<'_>, next_run: NextStart) {
    if let Err(error) = try_to_keep_work(run, next_run).await {
        tracing::warn!("cannot keep the run's changes: {error:#}");
    }
}

async fn try_to_keep_work(run: &RunContext<'_>, next_run: NextStart) -> Result<()> {
    // The copy would take the room that the database needs to record the run's end.
    if let Some(why) = disk::too_full_to_start(run.shared) {
        bail!(why);
    }

    let capture = match capture_workspace(run).await {
        Err(CaptureError::TooLarge(_) | CaptureError::Unstorable(_)) => return Ok(()),
        capture => capture?,
    };
    let Some(tree) = capture.tree else {
        return Ok(());
    };
    // Another job may make the same change, and a plan belongs to one job.
    let message = format!("Unfinished work of run {}", run.job.run());
    let Committed::Inspected(change) =
        commit_and_inspect(run, &tree, capture.remarks, &message).await?
    else {
        return Ok(());
    };

    if next_run == NextStart::AsBefore && an_earlier_attempt_got_further(run, &change).await? {
        return Ok(());
    }

    let plan = Plan::for_the_operator(&run.job, change.commit);
    let plan = plan_files::seal(run.shared, change.draft, plan).await?;
    let kept = Event::WorkKept {
        plan: plan.digest.clone(),
        clean: change.alarms.is_empty(),
        continues: next_run == NextStart::FromTheKeptWork,
    };
    run.shared
        .store
        .add_plan(Actor::Daemon, run.job.id, plan, change.changes, kept)
        .await?;
    Ok(())
}

/// Returns true if this attempt started afresh by itself, and changed fewer lines than the kept
/// work.
async fn an_earlier_attempt_got_further(run: &RunContext<'_>, change: &Change) -> Result<bool> {
    let progress = &run.job.progress;
    let started_afresh =
        progress.counts.attempts_spent > 0 && progress.next_run.starts_from.is_none();
    let (true, Some(kept)) = (started_afresh, &progress.next_run.work) else {
        return Ok(false);
    };

    let lines = |changes: &Changes| {
        let outline = Outline::of(&changes.files);
        outline.added + outline.removed
    };
    let kept = run.shared.store.changes_of(kept.clone()).await?;
    Ok(kept.is_some_and(|kept| lines(&kept) > lines(&change.changes)))
}

/// Writes the diff from the last attempt's commit, and returns its files.
///
/// Returns `None` if there was no such attempt on the same base.
async fn since_the_last_attempt(
    run: &RunContext<'_>,
    git: &PrivateGitDir,
    commit: &Sha,
    draft: &Path,
) -> Result<Option<Vec<ChangedFile>>> {
    let Some(plan) = &run.job.progress.next_run.work else {
        return Ok(None);
    };
    let earlier = plan_files::commit_of(run.shared, plan).await?;
    let objects = run.shared.layout.plan(plan);
    if earlier.parent != run.job.progress.base.commit || !objects.exists() {
        return Ok(None);
    }

    git.borrow(&objects)?;
    let patch = draft.join(SINCE_FILE);
    Ok(git
        .diff(&earlier.commit, commit, &patch, Binary::Named)
        .await
        .ok())
}
