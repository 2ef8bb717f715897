//! Reads a pull request's reviews from Gitea.

use std::collections::HashSet;

use super::timeline;
use crate::{
    domain::facts::PeerReview,
    forge::{
        error::Result,
        repository::Repository,
        rest::{client::Client, pulls},
    },
};

/// Lists the submitted reviews, oldest first.
///
/// Gitea marks a reviewer's earlier verdicts as dismissed when the reviewer gives another. That
/// takes nothing back. So an earlier request for changes stands as long as the later one does,
/// unless a person dismissed it.
pub async fn standing(client: &Client, repo: &Repository, number: u64) -> Result<Vec<PeerReview>> {
    let mut listed = pulls::listed_reviews(client, repo, number).await?;

    let mut dismissed_by_people = HashSet::new();
    if listed.iter().any(|each| each.is_a_dismissed_request) {
        dismissed_by_people = timeline::dismissed_reviews(client, repo, number).await?;
    }

    let mut still_asking = HashSet::new();
    for each in listed.iter_mut().rev() {
        let review = &mut each.review;
        let author = &review.comment.author;

        if review.requests_changes == Some(true) {
            still_asking.insert(author.clone());
        } else if each.is_a_dismissed_request
            && still_asking.contains(author)
            && !dismissed_by_people.contains(&review.comment.id)
        {
            review.requests_changes = Some(true);
        } else if each.is_a_dismissed_request {
            // What was taken back along with this request does not return with a later one.
            still_asking.remove(author);
        }
    }
    Ok(listed.into_iter().map(|each| each.review).collect())
}
