//! What reviewers and checks have said of a pull request.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{FoundComment, GitHub, issues::actor};
use crate::{
    domain::{
        facts::{Comment, FailedCheck, LineComment, PeerReview},
        ids::Sha,
        plan::STATUS_CONTEXT,
    },
    forge::{Error, Repository, Result},
};

/// REST does not say whether a thread is resolved.
const THREADS_QUERY: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) {
    reviewThreads(first: 50, after: $after) {
      nodes { isResolved path line originalLine
        comments(first: 100) { nodes { body state author { __typename login } pullRequestReview { body } } } }
      pageInfo { hasNextPage endCursor }
    }
  } }
}";
const MAX_THREAD_PAGES: usize = 20;

#[derive(Deserialize)]
struct FoundReview {
    #[serde(flatten)]
    comment: FoundComment,
    state: Option<String>,
    dismissed: Option<bool>,
}

impl GitHub {
    pub(super) async fn list_reviews(
        &self,
        repo: &Repository,
        number: u64,
    ) -> Result<Vec<PeerReview>> {
        let found: Vec<FoundReview> = self
            .api
            .list(self.url(repo, &format!("pulls/{number}/reviews")))
            .await?;
        let review = |found: FoundReview| {
            let requests_changes = match found.state.as_deref()? {
                "CHANGES_REQUESTED" | "REQUEST_CHANGES" if found.dismissed != Some(true) => {
                    Some(true)
                }
                "APPROVED" => Some(false),
                "CHANGES_REQUESTED" | "REQUEST_CHANGES" | "DISMISSED" | "COMMENTED" | "COMMENT" => {
                    None
                }
                _ => return None,
            };
            Some(PeerReview {
                comment: found.comment.into(),
                requests_changes,
            })
        };
        Ok(found.into_iter().filter_map(review).collect())
    }

    pub(super) async fn open_threads(
        &self,
        repo: &Repository,
        number: u64,
    ) -> Result<Vec<LineComment>> {
        let (mut found, mut after) = (Vec::new(), Value::Null);
        for _ in 0..MAX_THREAD_PAGES {
            let reply = self.query(THREADS_QUERY, repo, number, &after).await?;
            let answer: Value = reply.json()?;
            let page = &answer["data"]["repository"]["pullRequest"]["reviewThreads"];
            if page.is_null() {
                return Err(Error::unavailable(reply.complaint()));
            }
            for thread in items(&page["nodes"]).filter(|thread| thread["isResolved"] != true) {
                // A token that is a person's also sees what they have yet to submit.
                found.extend(
                    items(&thread["comments"]["nodes"])
                        .filter(|node| node["state"] != "PENDING")
                        .map(|node| LineComment {
                            path: text(&thread["path"]).into(),
                            line: thread["line"].as_u64().or(thread["originalLine"].as_u64()),
                            review: text(&node["pullRequestReview"]["body"]).into(),
                            comment: Comment {
                                id: 0,
                                by_a_bot: node["author"]["__typename"] == "Bot",
                                author: actor(&node["author"]),
                                body: text(&node["body"]).into(),
                                written_at: Timestamp::MAX,
                            },
                        }),
                );
            }
            if page["pageInfo"]["hasNextPage"] != true {
                break;
            }
            after = page["pageInfo"]["endCursor"].clone();
        }
        Ok(found)
    }

    /// The latest of each name.
    pub(super) async fn statuses(&self, repo: &Repository, commit: &Sha) -> Result<Vec<Value>> {
        let mut url = self.url(repo, &format!("commits/{commit}/status"));
        url.set_query(Some("per_page=100&limit=50"));
        Ok(
            items(&self.api.get(url).await?.json::<Value>()?["statuses"])
                .cloned()
                .collect(),
        )
    }

    pub(in crate::forge) async fn failed_statuses(
        &self,
        repo: &Repository,
        commit: &Sha,
    ) -> Result<Vec<FailedCheck>> {
        let has_failed = |status: &&Value| {
            matches!(
                status["state"].as_str().or(status["status"].as_str()),
                Some("failure" | "error")
            ) && !text(&status["context"]).eq_ignore_ascii_case(STATUS_CONTEXT)
        };
        let check = |status: &Value| FailedCheck {
            name: text(&status["context"]).into(),
            report: text(&status["description"]).into(),
        };
        Ok(self
            .statuses(repo, commit)
            .await?
            .iter()
            .filter(has_failed)
            .map(check)
            .collect())
    }

    pub(super) async fn failed_runs(
        &self,
        repo: &Repository,
        commit: &Sha,
    ) -> Result<Vec<FailedCheck>> {
        let mut url = self.url(repo, &format!("commits/{commit}/check-runs"));
        url.set_query(Some("per_page=100"));
        let found: Value = self.api.get(url).await?.json()?;
        let check = |run: &Value| FailedCheck {
            name: text(&run["name"]).into(),
            report: ["title", "summary", "text"]
                .map(|part| text(&run["output"][part]))
                .join("\n")
                .trim()
                .into(),
        };
        Ok(items(&found["check_runs"])
            .filter(|run| matches!(text(&run["conclusion"]), "failure" | "timed_out"))
            .map(check)
            .collect())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
