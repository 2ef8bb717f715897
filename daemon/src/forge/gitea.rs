//! Gitea and Forgejo. Their API is modelled on GitHub's, so only what differs is here.
//!
//! Most of these differences are silent: the request that GitHub takes succeeds, and does something else.

use std::collections::HashSet;

use async_trait::async_trait;
use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Error, Forge, Repository, Result, Tracker,
    github::{FoundComment, GitHub, User, person},
};
use crate::{
    domain::{
        facts::{
            Comment, Edit, FailedCheck, History, Issue, Labelling, LineComment, PeerReview, Pull,
            same_label,
        },
        ids::{ForgeId, Sha},
        plan::{Action, Receipt},
    },
    git::PrivateGitDir,
};

pub struct Gitea(pub GitHub);

#[derive(Deserialize)]
struct Entry {
    id: u64,
    r#type: String,
    user: Option<User>,
    #[serde(default)]
    label: Value,
    body: Option<String>,
    created_at: Timestamp,
}

#[derive(Deserialize)]
struct FoundLineComment {
    #[serde(flatten)]
    comment: FoundComment,
    path: String,
    /// A line of the new file, or 0.
    position: u64,
    original_position: u64,
    resolver: Option<Value>,
    commit_id: Option<String>,
}

impl Gitea {
    async fn timeline(&self, repo: &Repository, number: u64) -> Result<Vec<Entry>> {
        self.0
            .api
            .list(self.0.url(repo, &format!("issues/{number}/timeline")))
            .await
    }
}

#[async_trait]
impl Forge for Gitea {
    fn id(&self) -> ForgeId {
        self.0.id()
    }

    async fn apply(
        &self,
        repo: &Repository,
        action: &Action,
        objects: &PrivateGitDir,
    ) -> Result<Receipt> {
        match action.clone() {
            Action::OpenPullRequest {
                head,
                base,
                title,
                body,
                draft: true,
            } => {
                let action = Action::OpenPullRequest {
                    head,
                    base,
                    title: format!("WIP: {title}"),
                    body,
                    draft: false,
                };
                self.0.apply(repo, &action, objects).await
            }
            Action::InlineComments {
                number,
                commit,
                body,
                comments,
            } => {
                let comments = comments
                    .iter()
                    .map(|each| json!({ "path": each.path, "new_position": each.line, "body": each.body }));
                self.0
                    .post_review(repo, number, (&commit, &body), comments.collect())
                    .await
            }
            _ => self.0.apply(repo, action, objects).await,
        }
    }

    fn tracker(&self) -> Option<&dyn Tracker> {
        Some(self)
    }

    fn rate_limit_remaining(&self) -> Option<u64> {
        None
    }

    async fn describe(&self) -> Result<Repository> {
        self.0.describe().await
    }

    async fn submodule(&self, name: &str) -> Result<Repository> {
        self.0.submodule(name).await
    }

    async fn find(&self, repo: &Repository, action: &Action) -> Result<Option<Receipt>> {
        self.0.find(repo, action).await
    }
}

#[async_trait]
impl Tracker for Gitea {
    async fn labelling(
        &self,
        repo: &Repository,
        number: u64,
        label: &str,
    ) -> Result<Option<Labelling>> {
        let about_it = |entry: &Entry| {
            entry.r#type == "label"
                && entry.label["name"]
                    .as_str()
                    .is_some_and(|name| same_label(name, label))
        };
        let latest = self
            .timeline(repo, number)
            .await?
            .into_iter()
            .filter(about_it)
            .max_by_key(|entry| entry.id);
        let applied = latest.filter(|entry| entry.body.as_deref() == Some("1"));
        Ok(applied.map(|entry| Labelling {
            id: entry.id,
            by: person(entry.user),
            at: entry.created_at,
        }))
    }

    /// An edit of the body leaves no trace but the issue's time, which is read last.
    async fn history(&self, repo: &Repository, number: u64) -> Result<History> {
        let (timeline, comments) =
            tokio::try_join!(self.timeline(repo, number), self.discussion(repo, number))?;
        let renames = timeline
            .into_iter()
            .filter(|entry| entry.r#type == "change_title");
        Ok(History {
            edits: renames
                .map(|entry| Edit {
                    by: person(entry.user),
                    at: entry.created_at,
                })
                .collect(),
            edits_complete: false,
            changed_at: self
                .issue(repo, number)
                .await?
                .and_then(|issue| issue.updated_at),
            comments,
        })
    }

    /// Only an administrator may ask for another's permission. Others get the list of who can be assigned.
    async fn can_write(&self, repo: &Repository, login: &str) -> Result<bool> {
        let encoded: String = url::form_urlencoded::byte_serialize(login.as_bytes()).collect();
        let reply = self
            .0
            .api
            .get(
                self.0
                    .url(repo, &format!("collaborators/{encoded}/permission")),
            )
            .await?;
        Ok(match reply.status {
            StatusCode::NOT_FOUND => false,
            StatusCode::FORBIDDEN => {
                // Only a person's repository has no teams. An organisation's readers can be assigned too.
                if self.0.api.get(self.0.url(repo, "teams")).await?.status
                    != StatusCode::METHOD_NOT_ALLOWED
                {
                    return Err(Error::Unusable("Gitea tells only an administrator who can write to an organisation's repository. Make the token's account one".into()));
                }
                let assignees: Vec<User> = self.0.api.list(self.0.url(repo, "assignees")).await?;
                assignees
                    .into_iter()
                    .any(|user| person(Some(user)).as_deref() == Some(login))
            }
            _ => matches!(
                reply.json::<Value>()?["permission"].as_str(),
                Some("owner" | "admin" | "write")
            ),
        })
    }

    async fn reopened(&self, repo: &Repository, number: u64) -> Result<Option<Timestamp>> {
        Ok(self
            .timeline(repo, number)
            .await?
            .iter()
            .filter(|entry| entry.r#type == "reopen")
            .map(|entry| entry.created_at)
            .max())
    }

    /// A thread is the comments on one line of one commit, and only its first says that it is resolved.
    async fn unresolved(&self, repo: &Repository, number: u64) -> Result<Vec<LineComment>> {
        let mut all = Vec::new();
        for review in self.reviews(repo, number).await? {
            let url = self.0.url(
                repo,
                &format!("pulls/{number}/reviews/{}/comments", review.comment.id),
            );
            all.extend(
                self.0
                    .api
                    .list::<FoundLineComment>(url)
                    .await?
                    .into_iter()
                    .map(|found| (found, review.comment.body.clone())),
            );
        }
        let thread = |found: &FoundLineComment| {
            (
                found.commit_id.clone(),
                found.path.clone(),
                found.position,
                found.original_position,
            )
        };
        let resolved: HashSet<_> = all
            .iter()
            .filter(|(found, _)| found.resolver.is_some())
            .map(|(found, _)| thread(found))
            .collect();
        let open = all
            .into_iter()
            .filter(|(found, _)| !resolved.contains(&thread(found)));
        Ok(open
            .map(|(found, review)| LineComment {
                line: [found.position, found.original_position]
                    .into_iter()
                    .find(|line| *line > 0),
                path: found.path,
                comment: found.comment.into(),
                review,
            })
            .collect())
    }

    async fn failed_checks(&self, repo: &Repository, commit: &Sha) -> Result<Vec<FailedCheck>> {
        self.0.failed_statuses(repo, commit).await
    }

    async fn labelled(&self, repo: &Repository, label: &str) -> Result<Vec<Issue>> {
        self.0.labelled(repo, label).await
    }

    async fn labels(&self, repo: &Repository) -> Result<Vec<String>> {
        self.0.labels(repo).await
    }

    async fn create_label(&self, repo: &Repository, name: &str, meaning: &str) -> Result<()> {
        self.0.create_label(repo, name, meaning).await
    }

    async fn issue(&self, repo: &Repository, number: u64) -> Result<Option<Issue>> {
        self.0.issue(repo, number).await
    }

    async fn open_pulls(&self, repo: &Repository) -> Result<Vec<Pull>> {
        self.0.open_pulls(repo).await
    }

    async fn pull(&self, repo: &Repository, number: u64) -> Result<Option<Pull>> {
        self.0.pull(repo, number).await
    }

    async fn discussion(&self, repo: &Repository, number: u64) -> Result<Vec<Comment>> {
        self.0.discussion(repo, number).await
    }

    async fn reviews(&self, repo: &Repository, number: u64) -> Result<Vec<PeerReview>> {
        self.0.reviews(repo, number).await
    }
}
