//! Looks up what Cordon's earlier jobs on an issue or a pull request have found and posted.

use std::collections::BTreeSet;

use crate::{
    domain::{
        ids::{JobId, Sha},
        job::{Job, Kind, State},
        plan::{Action, InlineComment},
        review::Review,
    },
    store::{self, Store, SubjectKey},
};

/// How many reviews of a pull request are searched.
const EARLIER_REVIEWS: u32 = 200;

/// A review, with the commit that it was about.
pub struct PastReview {
    pub commit: Sha,
    pub review: Review,
}

/// Returns the latest review that `fits`, and that is neither discarded nor in quarantine.
pub async fn latest_review(
    store: &Store,
    pull: SubjectKey,
    fits: impl Fn(&Job) -> bool,
) -> store::Result<Option<PastReview>> {
    for job in store.jobs_on(pull, Kind::Review, EARLIER_REVIEWS).await? {
        let progress = &job.progress;
        let is_sound = !progress.is_quarantined() && progress.state != State::Discarded;
        let Some(plan) = progress
            .gate
            .plan
            .clone()
            .filter(|_| is_sound && fits(&job))
        else {
            continue;
        };

        let review = store.changes_of(plan).await?.and_then(|it| it.review);
        return Ok(review.map(|review| PastReview {
            commit: job.progress.base.commit,
            review,
        }));
    }
    Ok(None)
}

/// Returns the jobs that may have pushed to a pull request: its revisions, newest first, and then
/// the job that it was `opened_by`.
pub async fn authors_of(
    store: &Store,
    pull: SubjectKey,
    opened_by: JobId,
) -> store::Result<Vec<Job>> {
    let mut jobs = store.jobs_on(pull, Kind::Revise, u32::MAX).await?;
    jobs.push(store.job(opened_by).await?);
    jobs.retain(|job| job.progress.gate.writes > 0);
    Ok(jobs)
}

/// Returns true if a review or a second opinion has published that `commit` passes.
pub async fn has_passed(store: &Store, pull: SubjectKey, commit: &Sha) -> store::Result<bool> {
    let mut jobs = store
        .jobs_on(pull.clone(), Kind::Review, EARLIER_REVIEWS)
        .await?;
    if let Some(opener) = store.opener_of(pull.clone()).await? {
        jobs.extend(authors_of(store, pull, opener).await?);
    }

    // Reviews come first, and the newest of them has the last word.
    for job in jobs.into_iter().filter(|job| job.progress.gate.writes > 0) {
        if let Some(digest) = job.progress.gate.plan
            && let Some(plan) = store.open_plan(digest).await?
            && plan.sets_the_status_of(commit)
        {
            return Ok(plan.passes(commit));
        }
    }
    Ok(false)
}

/// Returns the findings that reviews of a pull request have put on lines, or are about to.
pub async fn posted_inline(store: &Store, pull: SubjectKey) -> store::Result<Vec<InlineComment>> {
    let mut posted = Vec::new();
    for other in store.jobs_on(pull, Kind::Review, EARLIER_REVIEWS).await? {
        let is_publishing = other.progress.state == State::Publishing;
        let gate = other.progress.gate;
        let Some(digest) = gate.plan.filter(|_| is_publishing || gate.writes > 0) else {
            continue;
        };
        let writes = store.writes(digest.clone()).await?;
        let Some(plan) = store.open_plan(digest).await? else {
            continue;
        };

        for (index, action) in plan.actions.into_iter().enumerate() {
            let write = writes.iter().find(|write| write.action == index);
            let is_posted = match write.and_then(|write| write.receipt.as_ref()) {
                Some(receipt) => !receipt.forgone,
                None => is_publishing,
            };
            if is_posted && let Action::InlineComments { comments, .. } = action {
                posted.extend(comments);
            }
        }
    }
    Ok(posted)
}

/// Returns the strangers who had a say in the analyses that were posted on an issue.
///
/// A job on that issue quotes those analyses, so they have a say in that job too.
pub async fn strangers_in_analyses(
    store: &Store,
    issue: SubjectKey,
) -> store::Result<BTreeSet<String>> {
    let mut analyses = store.jobs_on(issue, Kind::Investigate, u32::MAX).await?;
    analyses.retain(|job| job.progress.gate.writes > 0);
    let strangers = analyses.into_iter().flat_map(|job| job.origin.strangers);
    Ok(strangers.collect())
}
