//! Makes the writes that publish a review, after its run or after an operator's edit.

use super::{history::posted_inline, repo::Repo, state::Shared};
use crate::{
    domain::{
        job::Job,
        plan::{Action, ChangedFile},
        review::{Review, report::Report},
        text::untrusted::Untrusted,
    },
    store::{self, SubjectKey},
};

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
    let Some(pull) = SubjectKey::of(&job.origin) else {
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
    let number = pull.number;
    let posted = posted_inline(&shared.store, pull).await?;
    let posted = posted.into_iter().map(|comment| comment.key).collect();
    Ok(report.actions(number, workflow.review.comment, &posted))
}
