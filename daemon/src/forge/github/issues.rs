//! Issues, and who did what to them.

use async_trait::async_trait;
use http::{Method, StatusCode};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    GitHub, User,
    api::{Call, Reply},
    by_id, person,
};
use crate::{
    domain::{
        facts::{
            Comment, Edit, FailedCheck, History, Issue, Labelling, LineComment, PeerReview, Person,
            Pull, same_label,
        },
        ids::Sha,
    },
    forge::{Error, Repository, Result, Tracker},
};

/// No REST field or event records an edit of the body.
const EDITS_QUERY: &str = "query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    lastEditedAt editor { __typename login }
    userContentEdits(first: 100, after: $after) {
      nodes { editedAt editor { __typename login } }
      pageInfo { hasNextPage endCursor }
    }
  } }
}";
const MAX_EDIT_PAGES: usize = 20;
const BOT_SUFFIX: &str = "[bot]";

#[derive(Deserialize)]
pub(super) struct FoundIssue {
    number: u64,
    state: String,
    title: Option<String>,
    body: Option<String>,
    user: Option<User>,
    /// Each is a name, or an object with one.
    labels: Option<Vec<Value>>,
    html_url: Option<String>,
    updated_at: Option<Timestamp>,
    pull_request: Option<Value>,
}

#[derive(Deserialize)]
struct FoundEvent {
    id: Option<u64>,
    event: Option<String>,
    actor: Option<User>,
    label: Option<Value>,
    created_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct FoundComment {
    #[serde(default)]
    pub id: u64,
    pub(in crate::forge) user: Option<User>,
    pub body: Option<String>,
    pub html_url: Option<String>,
    /// A review has this instead of the other two.
    submitted_at: Option<Timestamp>,
    created_at: Option<Timestamp>,
    updated_at: Option<Timestamp>,
}

#[async_trait]
impl Tracker for GitHub {
    async fn labelled(&self, repo: &Repository, label: &str) -> Result<Vec<Issue>> {
        let mut url = self.url(repo, "issues");
        url.query_pairs_mut().extend_pairs([
            ("state", "open"),
            ("labels", label),
            ("sort", "created"),
            ("direction", "asc"),
        ]);
        let found = self
            .api
            .list::<FoundIssue>(url)
            .await?
            .into_iter()
            .filter(|found| found.pull_request.is_none());
        let mut issues: Vec<_> = found
            .map(Issue::from)
            .filter(|issue| issue.open && issue.has_label(label))
            .collect();
        // An issue can move between pages while they are read.
        issues.sort_by_key(|issue| issue.number);
        issues.dedup_by_key(|issue| issue.number);
        Ok(issues)
    }

    async fn labels(&self, repo: &Repository) -> Result<Vec<String>> {
        let labels: Vec<serde_json::Value> = self.api.list(self.url(repo, "labels")).await?;
        Ok(labels
            .iter()
            .filter_map(|label| Some(label["name"].as_str()?.into()))
            .collect())
    }

    async fn create_label(&self, repo: &Repository, name: &str, meaning: &str) -> Result<()> {
        self.post_label(repo, name, meaning).await
    }

    async fn issue(&self, repo: &Repository, number: u64) -> Result<Option<Issue>> {
        let path = format!("issues/{number}");
        let reply = self
            .api
            .send_within(&self.url(repo, &path), Call::GET, &by_id(repo, &path))
            .await?;
        // Any other redirect is to the issue's new home.
        if reply.status.is_redirection()
            || matches!(reply.status, StatusCode::NOT_FOUND | StatusCode::GONE)
        {
            return Ok(None);
        }
        Ok(Some(reply.json::<FoundIssue>()?.into()))
    }

    async fn labelling(
        &self,
        repo: &Repository,
        number: u64,
        label: &str,
    ) -> Result<Option<Labelling>> {
        let events = self.events(repo, number).await?.into_iter();
        let about_it = |event: &FoundEvent| {
            event
                .label
                .as_ref()
                .and_then(label_name)
                .is_some_and(|name| same_label(name, label))
        };
        let latest = events
            .filter(about_it)
            .max_by_key(|event| (event.created_at, event.id));
        // If the last word is "unlabeled", the event that applied it again has not shown yet.
        let labelled = latest.filter(|event| event.event.as_deref() == Some("labeled"));
        Ok(labelled.and_then(|event| {
            Some(Labelling {
                id: event.id?,
                at: event.created_at?,
                by: person(event.actor),
            })
        }))
    }

    async fn history(&self, repo: &Repository, number: u64) -> Result<History> {
        let (body_edits, events, comments) = tokio::try_join!(
            self.body_edits(repo, number),
            self.events(repo, number),
            self.discussion(repo, number)
        )?;
        // A missing time counts as the latest, which gives a stranger no benefit of the doubt.
        let renames = events
            .into_iter()
            .filter(|event| event.event.as_deref() == Some("renamed"));
        let renames = renames.map(|event| Edit {
            by: person(event.actor),
            at: event.created_at.unwrap_or(Timestamp::MAX),
        });
        Ok(History {
            edits_complete: body_edits.is_some(),
            changed_at: None,
            edits: body_edits.into_iter().flatten().chain(renames).collect(),
            comments,
        })
    }

    async fn open_pulls(&self, repo: &Repository) -> Result<Vec<Pull>> {
        self.list_pulls(repo).await
    }

    async fn pull(&self, repo: &Repository, number: u64) -> Result<Option<Pull>> {
        self.one_pull(repo, number).await
    }

    async fn discussion(&self, repo: &Repository, number: u64) -> Result<Vec<Comment>> {
        let found: Vec<FoundComment> = self
            .api
            .list(self.url(repo, &format!("issues/{number}/comments")))
            .await?;
        Ok(found.into_iter().map(Into::into).collect())
    }

    async fn can_write(&self, repo: &Repository, login: &str) -> Result<bool> {
        let login: String = url::form_urlencoded::byte_serialize(login.as_bytes()).collect();
        let reply = self
            .api
            .get(self.url(repo, &format!("collaborators/{login}/permission")))
            .await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(false);
        }
        Ok(matches!(
            reply.json::<Value>()?["permission"].as_str(),
            Some("admin" | "write")
        ))
    }

    async fn reopened(&self, repo: &Repository, number: u64) -> Result<Option<Timestamp>> {
        let events = self.events(repo, number).await?.into_iter();
        Ok(events
            .filter(|event| event.event.as_deref() == Some("reopened"))
            .filter_map(|event| event.created_at)
            .max())
    }

    async fn reviews(&self, repo: &Repository, number: u64) -> Result<Vec<PeerReview>> {
        self.list_reviews(repo, number).await
    }

    async fn unresolved(&self, repo: &Repository, number: u64) -> Result<Vec<LineComment>> {
        self.open_threads(repo, number).await
    }

    async fn failed_checks(&self, repo: &Repository, commit: &Sha) -> Result<Vec<FailedCheck>> {
        let (statuses, runs) = tokio::try_join!(
            self.failed_statuses(repo, commit),
            self.failed_runs(repo, commit)
        )?;
        Ok([statuses, runs].concat())
    }
}

impl GitHub {
    async fn events(&self, repo: &Repository, number: u64) -> Result<Vec<FoundEvent>> {
        self.api
            .list(self.url(repo, &format!("issues/{number}/events")))
            .await
    }

    /// One page of a GraphQL query about an issue or a pull request.
    pub(super) async fn query(
        &self,
        query: &str,
        repo: &Repository,
        number: u64,
        after: &Value,
    ) -> Result<Reply> {
        let (owner, name) = repo.name.split_once('/').unwrap_or_default();
        let body = json!({ "query": query, "variables": { "owner": owner, "name": name, "number": number, "after": after } });
        self.api
            .follow(
                self.api.graphql_url(),
                Call {
                    method: &Method::POST,
                    body: Some(&body),
                    etag: None,
                },
            )
            .await
    }

    /// `None` if this server or this token will never say.
    async fn body_edits(&self, repo: &Repository, number: u64) -> Result<Option<Vec<Edit>>> {
        let (mut edits, mut after) = (Vec::new(), Value::Null);
        for _ in 0..MAX_EDIT_PAGES {
            let reply = self.query(EDITS_QUERY, repo, number, &after).await?;
            if reply.status.is_client_error() {
                return Ok(None);
            }
            let answer: Value = reply.json()?;
            let (issue, error) = (&answer["data"]["repository"]["issue"], &answer["errors"][0]);
            if matches!(
                error["type"].as_str(),
                Some("FORBIDDEN" | "INSUFFICIENT_SCOPES")
            ) {
                return Ok(None);
            }
            if issue.is_null() || !error.is_null() {
                return Err(Error::unavailable(reply.complaint()));
            }
            let page = &issue["userContentEdits"];
            edits.extend((!issue["lastEditedAt"].is_null()).then(|| edit(issue, "lastEditedAt")));
            edits.extend(
                page["nodes"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|node| edit(node, "editedAt")),
            );
            if page["pageInfo"]["hasNextPage"] != true {
                return Ok(Some(edits));
            }
            after = page["pageInfo"]["endCursor"].clone();
        }
        Ok(None)
    }
}

fn edit(node: &Value, time: &str) -> Edit {
    Edit {
        by: actor(&node["editor"]),
        at: node[time]
            .as_str()
            .and_then(|time| time.parse().ok())
            .unwrap_or(Timestamp::MAX),
    }
}

/// Unlike REST, GraphQL gives an App's login without the suffix that tells it from a person's.
pub(super) fn actor(node: &Value) -> Person {
    let suffix = if node["__typename"] == "Bot" {
        BOT_SUFFIX
    } else {
        ""
    };
    person(Some(User {
        login: node["login"]
            .as_str()
            .map(|login| format!("{login}{suffix}")),
        ..User::default()
    }))
}

impl From<FoundComment> for Comment {
    fn from(found: FoundComment) -> Self {
        let is_a_bot = |user: &User| {
            user.r#type.as_deref() == Some("Bot")
                || user
                    .login
                    .as_ref()
                    .is_some_and(|login| login.ends_with(BOT_SUFFIX))
        };
        Self {
            id: found.id,
            by_a_bot: found.user.as_ref().is_some_and(is_a_bot),
            author: person(found.user),
            body: found.body.unwrap_or_default().into(),
            written_at: found
                .updated_at
                .max(found.created_at)
                .max(found.submitted_at)
                .unwrap_or(Timestamp::MAX),
        }
    }
}

fn label_name(label: &Value) -> Option<&str> {
    label.as_str().or(label["name"].as_str())
}

impl From<FoundIssue> for Issue {
    fn from(found: FoundIssue) -> Self {
        Self {
            number: found.number,
            open: found.state == "open",
            labels: found
                .labels
                .iter()
                .flatten()
                .filter_map(label_name)
                .map(Into::into)
                .collect(),
            title: found.title.unwrap_or_default().into(),
            body: found.body.unwrap_or_default().into(),
            author: person(found.user),
            url: found.html_url,
            updated_at: found.updated_at,
        }
    }
}
