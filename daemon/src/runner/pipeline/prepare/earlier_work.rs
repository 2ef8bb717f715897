//! Gathers what a reviser or a reviewer is told of the earlier jobs on its pull request.

use std::{collections::HashSet, path::PathBuf};

use crate::{
    domain::{ids::Sha, job::Kind, review::Review},
    git::Binary,
    harness::prompt::Round,
    runner::{
        pipeline::context::RunContext,
        shared::history::{PastReview, authors_of, latest_review},
    },
    state::layout::SINCE_FILE,
    store::{self, SubjectKey},
};

/// Returns the latest review of the pull request that came before this run's job.
pub async fn last_review(run: &RunContext<'_>) -> store::Result<Option<PastReview>> {
    let Some(pull) = SubjectKey::of(&run.job.origin) else {
        return Ok(None);
    };
    latest_review(&run.shared.store, pull, |other| other.id < run.job.id).await
}

/// Writes what the author has changed since the `earlier` review, and returns that file.
///
/// Returns `None` if nothing has changed, or if that cannot be told. The review is then a whole
/// one.
pub async fn diff_since(
    run: &RunContext<'_>,
    earlier: &PastReview,
    merge_base: &Sha,
) -> Option<PathBuf> {
    let RunContext { repo, job, .. } = run;
    let git = run.volume.dirs.git_workspace().private_git;
    let old_merge_base = &earlier.review.merge_base;

    // After a forced push the forge may still have the old head. A fork's must stay out of the
    // mirror.
    let missing: HashSet<_> = git.missing([&earlier.commit]).await.ok()?;
    if !missing.is_empty() && !job.origin.is_fork() {
        let remote = repo.identify().await.ok()?.remote;
        repo.mirror.fetch_objects(&remote, &missing).await.ok()?;
    }

    // What a merge or a rebase has brought in from the base is not the author's change.
    let mut before = earlier.commit.clone();
    if old_merge_base != merge_base {
        let moved = git.apply_change(old_merge_base, &before, merge_base).await;
        before = moved.ok()?.tree()?;
    }

    let file = git.directory.join(SINCE_FILE);
    let head = &job.progress.base.commit;
    let files = git.diff(&before, head, &file, Binary::Named).await.ok()?;
    (!files.is_empty()).then_some(file)
}

/// Returns Cordon's own review of the commit that a revision starts from, or else its second
/// opinion.
pub async fn own_review(run: &RunContext<'_>) -> store::Result<Option<Review>> {
    let store = &run.shared.store;
    let Some(pull) = pull_to_revise(run) else {
        return Ok(None);
    };
    let head = &run.job.progress.base.commit;
    let of_the_head = latest_review(store, pull.clone(), |it| it.progress.base.commit == *head);
    if let Some(past) = of_the_head.await? {
        return Ok(Some(past.review));
    }

    let Some(first_job) = store.opener_of(pull.clone()).await? else {
        return Ok(None);
    };
    for job in authors_of(store, pull, first_job).await? {
        if let Some(digest) = job.progress.gate.plan
            && let Some(plan) = store.open_plan(digest.clone()).await?
            && plan.commit() == Some(head)
            && let Some(opinion) = store
                .changes_of(digest)
                .await?
                .and_then(|it| it.second_opinion)
        {
            return Ok(opinion.review().cloned());
        }
    }
    Ok(None)
}

/// Returns the revisions of the pull request that were published, newest first.
pub async fn earlier_rounds(run: &RunContext<'_>) -> store::Result<Vec<Round>> {
    let store = &run.shared.store;
    let Some(pull) = pull_to_revise(run) else {
        return Ok(Vec::new());
    };

    let scanner = run.scanner();
    let mut rounds = Vec::new();
    for job in store.jobs_on(pull, Kind::Revise, u32::MAX).await? {
        if job.progress.gate.writes == 0 || job.origin.merges_the_base {
            continue;
        }

        let mut request = store.request(job.id).await?;
        for comment in &mut request.comments {
            comment.body.mask(&scanner);
        }
        let summary = job.progress.latest_run.summary.unwrap_or_default();
        rounds.push(Round { request, summary });
    }
    Ok(rounds)
}

fn pull_to_revise(run: &RunContext<'_>) -> Option<SubjectKey> {
    let origin = &run.job.origin;
    SubjectKey::of(origin).filter(|_| origin.kind == Kind::Revise && !origin.merges_the_base)
}
