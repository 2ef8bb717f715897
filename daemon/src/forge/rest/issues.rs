//! Reads issues, their comments and the repository's labels.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    account::Request,
    client::Client,
    paging::list,
    people::{User, person},
};
use crate::{
    domain::facts::{Comment, Issue},
    forge::{error::Result, repository::Repository},
};

/// Lists the open issues that have this label, by number.
pub async fn labelled(client: &Client, repo: &Repository, label: &str) -> Result<Vec<Issue>> {
    let mut url = client.repo_url(repo, "issues");
    url.query_pairs_mut().extend_pairs([
        ("state", "open"),
        ("labels", label),
        ("sort", "created"),
        ("direction", "asc"),
    ]);

    Ok(open_with_label(list(client, url).await?, label))
}

/// Returns those of the listed issues that are open and have this label, by number.
pub fn open_with_label(found: Vec<FoundIssue>, label: &str) -> Vec<Issue> {
    // The list includes pull requests, and a forge may ignore a label that it does not know.
    let mut issues: Vec<_> = found
        .into_iter()
        .filter(|found| found.pull_request.is_none())
        .map(Issue::from)
        .filter(|issue| issue.open && issue.has_label(label))
        .collect();

    // An issue can move between pages while they are read.
    issues.sort_by_key(|issue| issue.number);
    issues.dedup_by_key(|issue| issue.number);
    issues
}

/// Returns an issue, or `None` if it was deleted or moved to another repository.
pub async fn get(client: &Client, repo: &Repository, number: u64) -> Result<Option<Issue>> {
    let path = format!("issues/{number}");
    let reply = client.send_within(repo, &path, Request::GET).await?;

    let was_moved = reply.status.is_redirection();
    if was_moved || reply.is_missing() {
        return Ok(None);
    }
    Ok(Some(reply.json::<FoundIssue>()?.into()))
}

/// Lists the comments on an issue or a pull request, oldest first.
pub async fn discussion(client: &Client, repo: &Repository, number: u64) -> Result<Vec<Comment>> {
    let url = client.repo_url(repo, &format!("issues/{number}/comments"));
    let found: Vec<FoundComment> = list(client, url).await?;

    Ok(found.into_iter().map(Comment::from).collect())
}

/// A comment in the list of a whole repository's comments.
#[derive(Deserialize)]
pub struct ListedComment {
    #[serde(flatten)]
    comment: FoundComment,
    issue_url: Option<String>,
    /// Gitea gives this in place of `issue_url`, for a comment on a pull request.
    pull_request_url: Option<String>,
}

impl ListedComment {
    /// Returns the comment, after the number of the issue or pull request that it is on.
    pub fn with_its_number(self) -> Option<(u64, Comment)> {
        let mut addresses = [self.issue_url, self.pull_request_url]
            .into_iter()
            .flatten();
        let number = addresses.find_map(|url| url.rsplit('/').next()?.parse().ok())?;
        Some((number, self.comment.into()))
    }
}

/// Lists the names of the repository's labels.
pub async fn labels(client: &Client, repo: &Repository) -> Result<Vec<String>> {
    let labels: Vec<Value> = list(client, client.repo_url(repo, "labels")).await?;
    Ok(label_names(&labels))
}

/// Returns the names of the labels in a reply.
pub fn label_names(labels: &[Value]) -> Vec<String> {
    labels
        .iter()
        .filter_map(label_name)
        .map(String::from)
        .collect()
}

/// Returns the name of a label, which a reply gives as a string or as an object.
pub fn label_name(label: &Value) -> Option<&str> {
    label.as_str().or(label["name"].as_str())
}

/// An issue in a reply. A pull request has these fields too.
#[derive(Deserialize)]
pub struct FoundIssue {
    number: u64,
    state: String,
    title: Option<String>,
    body: Option<String>,
    user: Option<User>,
    labels: Option<Vec<Value>>,
    html_url: Option<String>,
    updated_at: Option<Timestamp>,
    pull_request: Option<Value>,
}

impl From<FoundIssue> for Issue {
    fn from(found: FoundIssue) -> Self {
        let labels = found.labels.iter().flatten().filter_map(label_name);

        Self {
            number: found.number,
            open: found.state == "open",
            labels: labels.map(String::from).collect(),
            title: found.title.unwrap_or_default().into(),
            body: found.body.unwrap_or_default().into(),
            author: person(found.user),
            url: found.html_url,
            updated_at: found.updated_at,
        }
    }
}

/// A comment in a reply. A review has these fields too.
#[derive(Deserialize)]
pub struct FoundComment {
    #[serde(default)]
    pub id: u64,
    pub user: Option<User>,
    pub body: Option<String>,
    pub html_url: Option<String>,
    /// A review has this time instead of the other two.
    submitted_at: Option<Timestamp>,
    created_at: Option<Timestamp>,
    updated_at: Option<Timestamp>,
}

impl From<FoundComment> for Comment {
    fn from(found: FoundComment) -> Self {
        let times = [found.submitted_at, found.created_at, found.updated_at];
        let latest = times.into_iter().flatten().max();

        Self {
            id: found.id,
            by_a_bot: found.user.as_ref().is_some_and(User::is_a_bot),
            author: person(found.user),
            body: found.body.unwrap_or_default().into(),
            written_at: latest.unwrap_or(Timestamp::MAX),
        }
    }
}
