//! Reads pull requests and their reviews.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    client::Client,
    conventions::Conventions,
    issues::{FoundComment, FoundIssue},
    json::text,
    paging::list,
};
use crate::{
    domain::{
        facts::{PeerReview, Pull},
        job::Base,
    },
    forge::{error::Result, repository::Repository},
};

/// GitHub's list of a pull request's files ends here.
const MOST_FILES_LISTED: usize = 3000;

/// Lists the open pull requests, by number.
pub async fn list_open(client: &Client, repo: &Repository) -> Result<Vec<Pull>> {
    let mut url = client.repo_url(repo, "pulls");
    url.query_pairs_mut().extend_pairs([
        ("state", "open"),
        ("sort", "created"),
        ("direction", "asc"),
    ]);
    let found: Vec<FoundPull> = list(client, url).await?;

    let mut pulls: Vec<_> = found
        .into_iter()
        .filter_map(|found| found.into_pull(repo))
        .filter(|pull| pull.issue.open)
        .collect();

    // A pull request can move between pages while they are read.
    pulls.sort_by_key(|pull| pull.issue.number);
    pulls.dedup_by_key(|pull| pull.issue.number);
    Ok(pulls)
}

/// Returns a pull request, open or not, or `None` if the forge has none with this number.
pub async fn get(client: &Client, repo: &Repository, number: u64) -> Result<Option<Pull>> {
    let url = client.repo_url(repo, &format!("pulls/{number}"));
    let reply = client.get(url).await?;
    if reply.is_missing() {
        return Ok(None);
    }

    match reply.json::<FoundPull>()?.into_pull(repo) {
        Some(pull) => Ok(Some(pull)),
        None => Err(reply.unexpected("it names no head or no base")),
    }
}

/// Lists the paths that a pull request changes, or `None` if the forge may have left some out.
pub async fn changed_paths(
    client: &Client,
    repo: &Repository,
    number: u64,
) -> Result<Option<Vec<String>>> {
    let url = client.repo_url(repo, &format!("pulls/{number}/files"));
    let files: Vec<FoundFile> = list(client, url).await?;
    if files.len() >= MOST_FILES_LISTED {
        return Ok(None);
    }

    let both_names = |file: FoundFile| [Some(file.filename), file.previous_filename];
    let paths = files.into_iter().flat_map(both_names).flatten();
    Ok(Some(paths.filter(|path| !path.is_empty()).collect()))
}

/// Lists the submitted reviews of a pull request, oldest first.
pub async fn reviews(client: &Client, repo: &Repository, number: u64) -> Result<Vec<PeerReview>> {
    let listed = listed_reviews(client, repo, number).await?;
    Ok(listed.into_iter().map(|listed| listed.review).collect())
}

/// A submitted review, as the forge lists it.
pub struct ListedReview {
    pub review: PeerReview,
    /// The review requested changes, and only comments now because it is marked as dismissed.
    pub is_a_dismissed_request: bool,
}

/// Does what [`reviews`] does, and also says which requests for changes were dismissed.
pub async fn listed_reviews(
    client: &Client,
    repo: &Repository,
    number: u64,
) -> Result<Vec<ListedReview>> {
    let url = client.repo_url(repo, &format!("pulls/{number}/reviews"));
    let found: Vec<FoundReview> = list(client, url).await?;

    let reviews = found
        .into_iter()
        .filter_map(|found| found.into_review(client.account.conventions));
    Ok(reviews.collect())
}

#[derive(Deserialize)]
struct FoundPull {
    #[serde(flatten)]
    issue: FoundIssue,
    draft: Option<bool>,
    merged_at: Option<Timestamp>,
    created_at: Option<Timestamp>,
    #[serde(default)]
    head: Value,
    #[serde(default)]
    base: Value,
}

impl FoundPull {
    /// Returns `None` if the reply names no head commit or no base branch.
    fn into_pull(self, repo: &Repository) -> Option<Pull> {
        // `base.sha` is not read: it is neither the merge base nor reliably the branch's tip.
        let revision = Base {
            branch: self.base["ref"].as_str()?.into(),
            commit: self.head["sha"].as_str()?.to_owned().try_into().ok()?,
        };
        let head_branch = text(&self.head["ref"]).to_owned();

        // A deleted fork is null, which counts as another repository.
        let is_from_elsewhere = self.head["repo"]["id"].as_u64() != repo.id;
        // Some forges let anybody push a head to a ref of the repository that is not a branch.
        let is_not_a_branch = head_branch.starts_with("refs/");

        Some(Pull {
            issue: self.issue.into(),
            revision,
            draft: self.draft.unwrap_or(false),
            fork: is_from_elsewhere || is_not_a_branch,
            head_branch,
            merged: self.merged_at.is_some(),
            opened_at: self.created_at,
        })
    }
}

#[derive(Deserialize)]
struct FoundFile {
    filename: String,
    previous_filename: Option<String>,
}

#[derive(Deserialize)]
struct FoundReview {
    #[serde(flatten)]
    comment: FoundComment,
    state: Option<String>,
    dismissed: Option<bool>,
}

impl FoundReview {
    /// Returns `None` for a review that is not submitted, or whose state is unknown.
    fn into_review(self, conventions: &Conventions) -> Option<ListedReview> {
        let state = self.state.as_deref()?;
        let asked_for_changes = state == conventions.review_requests_changes;

        let requests_changes = if state == "APPROVED" {
            Some(false)
        } else if asked_for_changes && self.dismissed != Some(true) {
            Some(true)
        } else if asked_for_changes || state == "DISMISSED" || state == conventions.review_comments
        {
            None
        } else {
            return None;
        };

        Some(ListedReview {
            is_a_dismissed_request: asked_for_changes && requests_changes.is_none(),
            review: PeerReview {
                comment: self.comment.into(),
                requests_changes,
                is_dismissed: state == "DISMISSED" || self.dismissed == Some(true),
            },
        })
    }
}
