//! Makes the writes that publish a review, after its run or after an operator's edit.

use std::collections::HashSet;

use super::{repo::Repo, state::Shared};
use crate::{
    domain::{
        ids::Digest,
        job::{Job, State},
        plan::{Action, ChangedFile},
        review::{Review, report::Report},
        text::untrusted::Untrusted,
    },
    store::{self, Store},
};

/// How many reviews of a pull request are searched for inline comments that were posted before.
const EARLIER_REVIEWS: u32 = 200;

/// A review, with what its posts say besides.
pub struct ReviewToPost<'a> {
    pub review: &'a Review,
    pub summary: &'a Untrusted,
    /// The reviewer changed files that it must leave alone.
    pub mutated: bool,
    /// The files of the change that was reviewed.
    pub files: &'a [ChangedFile],
}

/// Returns the writes that publish the review. A review of a local range has none.
pub async fn writes_of(
    shared: &Shared,
    repo: &Repo,
    job: &Job,
    to_post: ReviewToPost<'_>,
) -> store::Result<Vec<Action>> {
    let Some(number) = job.origin.number() else {
        return Ok(Vec::new());
    };

    let workflow = &repo.config.workflow;
    let report = Report {
        job,
        review: to_post.review,
        summary: to_post.summary,
        mutated: to_post.mutated,
        binary_files: to_post.files.iter().filter(|it| it.is_unreadable()).count(),
        installation: &shared.store.installation,
        closing: &workflow.conventions.closing(job),
    };
    let posted = posted_inline(&shared.store, job).await?;
    Ok(report.actions(number, workflow.review.comment, &posted))
}

/// Returns the keys of the findings that other reviews have posted inline, or are about to post.
async fn posted_inline(store: &Store, job: &Job) -> store::Result<HashSet<Digest>> {
    let mut keys = HashSet::new();
    for other in store.reviews_of_the_same_pull(job, EARLIER_REVIEWS).await? {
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
                keys.extend(comments.into_iter().map(|comment| comment.key));
            }
        }
    }
    Ok(keys)
}
