//! Each write to GitHub, and how to find it again.

use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    GitHub,
    api::{Call, Credential, Reply},
    by_id,
    issues::FoundComment,
};
use crate::{
    domain::{
        facts::same_label,
        ids::Sha,
        plan::{Action, Receipt, STATUS_CONTEXT, STICKY_MARKER, marker_of},
    },
    forge::{Error, Repository, Result, Tracker, branch},
    git::{PrivateGitDir, Remote},
};

#[derive(Deserialize)]
struct FoundPull {
    number: u64,
    html_url: Option<String>,
    #[serde(default)]
    head: Value,
}

impl GitHub {
    pub(super) async fn find_write(
        &self,
        repo: &Repository,
        action: &Action,
    ) -> Result<Option<Receipt>> {
        match action {
            Action::Push { branch, commit, .. } => branch::find(repo, branch, commit).await,
            Action::OpenPullRequest { head, .. } => {
                let (owner, _) = repo.name.split_once('/').unwrap_or_default();
                let mut url = self.url(repo, "pulls");
                url.query_pairs_mut()
                    .append_pair("head", &format!("{owner}:{head}"))
                    .append_pair("state", "all");
                // A fork can have a branch of the same name.
                let ours = |pull: &FoundPull| {
                    pull.head["ref"] == **head && pull.head["repo"]["id"].as_u64() == repo.id
                };
                Ok(self
                    .api
                    .list(url)
                    .await?
                    .into_iter()
                    .find(ours)
                    .map(pull_receipt))
            }
            Action::Comment { number, body } | Action::StickyComment { number, body } => {
                let found = self
                    .marked(repo, &format!("issues/{number}/comments"), marker_of(body))
                    .await?;
                Ok(found.map(|comment| post_receipt("comment", comment)))
            }
            Action::InlineComments { number, body, .. } => {
                let found = self
                    .marked(repo, &format!("pulls/{number}/reviews"), marker_of(body))
                    .await?;
                Ok(found.map(|review| post_receipt("inline comments", review)))
            }
            Action::SetStatus {
                commit,
                passing,
                description,
            } => {
                let ours = |status: &Value| {
                    status["context"] == STATUS_CONTEXT && status["description"] == **description
                };
                Ok(self
                    .statuses(repo, commit)
                    .await?
                    .iter()
                    .any(ours)
                    .then(|| status_receipt(commit, *passing)))
            }
            // Making one of these again changes nothing.
            Action::AddLabels { .. }
            | Action::RequestReviews { .. }
            | Action::ReopenIssue { .. } => Ok(None),
            Action::CloseIssue { number } => Ok(self
                .issue(repo, *number)
                .await?
                .is_none_or(|issue| !issue.open)
                .then(|| closed_receipt(*number))),
        }
    }

    pub(super) async fn make_write(
        &self,
        repo: &Repository,
        action: &Action,
        objects: &PrivateGitDir,
    ) -> Result<Receipt> {
        let post = async |path: &str, fields| self.write(Method::POST, repo, path, fields).await;
        match action {
            Action::Push {
                branch,
                commit,
                onto,
                ..
            } => branch::push(repo, branch, commit, onto.as_ref(), objects).await,
            Action::AddLabels { number, labels } => {
                let now: Vec<Value> = post(
                    &format!("issues/{number}/labels"),
                    json!({ "labels": labels }),
                )
                .await?
                .accepted()?;
                // Gitea passes over a label that the repository lacks.
                let is_there = |label: &&String| {
                    now.iter().any(|each| {
                        each["name"]
                            .as_str()
                            .is_some_and(|name| same_label(name, label))
                    })
                };
                match labels.iter().find(|label| !is_there(label)) {
                    Some(label) => Err(Error::Refused(format!(
                        "the repository has no label {label}"
                    ))),
                    None => Ok(Receipt::of(format!("labels {}", labels.join(", ")))),
                }
            }
            Action::RequestReviews { number, reviewers } => {
                let people: Vec<_> = reviewers
                    .iter()
                    .filter(|name| !name.contains('/'))
                    .collect();
                let teams: Vec<_> = reviewers
                    .iter()
                    .filter_map(|name| Some(name.split_once('/')?.1))
                    .collect();
                post(
                    &format!("pulls/{number}/requested_reviewers"),
                    json!({ "reviewers": people, "team_reviewers": teams }),
                )
                .await?
                .accepted::<Value>()?;
                Ok(Receipt::of(format!("reviewers {}", reviewers.join(", "))))
            }
            Action::ReopenIssue { number } => {
                self.write(
                    Method::PATCH,
                    repo,
                    &format!("issues/{number}"),
                    json!({ "state": "open" }),
                )
                .await?
                .accepted::<Value>()?;
                Ok(Receipt::of(format!("reopened #{number}")))
            }
            Action::OpenPullRequest {
                head,
                base,
                title,
                body,
                draft,
            } => {
                let fields = json!({ "head": head, "base": base, "title": title, "body": body, "draft": draft });
                post("pulls", fields).await?.accepted().map(pull_receipt)
            }
            Action::Comment { number, body } | Action::StickyComment { number, body } => {
                let (path, fields) = (format!("issues/{number}/comments"), json!({ "body": body }));
                let mut reply = None;
                if matches!(action, Action::StickyComment { .. })
                    && let Some(old) = self.marked(repo, &path, STICKY_MARKER).await?
                {
                    let edited = self
                        .write(
                            Method::PATCH,
                            repo,
                            &format!("issues/comments/{}", old.id),
                            fields.clone(),
                        )
                        .await?;
                    // It may have been deleted since it was listed.
                    reply = Some(edited).filter(|edited| edited.status != StatusCode::NOT_FOUND);
                }
                let reply = match reply {
                    Some(reply) => reply,
                    None => post(&path, fields).await?,
                };
                Ok(post_receipt("comment", reply.accepted()?))
            }
            Action::InlineComments {
                number,
                commit,
                body,
                comments,
            } => {
                let comments = comments.iter().map(|each| json!({ "path": each.path, "line": each.line, "side": "RIGHT", "body": each.body }));
                self.post_review(repo, *number, (commit, body), comments.collect())
                    .await
            }
            Action::SetStatus {
                commit,
                passing,
                description,
            } => {
                let fields = json!({ "state": state(*passing), "context": STATUS_CONTEXT, "description": description });
                post(&format!("statuses/{commit}"), fields)
                    .await?
                    .accepted::<Value>()?;
                Ok(status_receipt(commit, *passing))
            }
            Action::CloseIssue { number } => {
                let fields = json!({ "state": "closed", "state_reason": "completed" });
                self.write(Method::PATCH, repo, &format!("issues/{number}"), fields)
                    .await?
                    .accepted::<Value>()?;
                Ok(closed_receipt(*number))
            }
        }
    }

    /// Forges differ in how each of `comments` names its line.
    pub(in crate::forge) async fn post_review(
        &self,
        repo: &Repository,
        number: u64,
        (commit, body): (&Sha, &str),
        comments: Value,
    ) -> Result<Receipt> {
        let fields =
            json!({ "commit_id": commit, "event": "COMMENT", "body": body, "comments": comments });
        let reply = self
            .write(
                Method::POST,
                repo,
                &format!("pulls/{number}/reviews"),
                fields,
            )
            .await?;
        Ok(post_receipt("inline comments", reply.accepted()?))
    }

    pub(super) async fn post_label(
        &self,
        repo: &Repository,
        name: &str,
        meaning: &str,
    ) -> Result<()> {
        let mut repo = repo.clone();
        if let (Some(installation), Remote::Http { token, .. }) =
            (&self.installation, &mut repo.remote)
        {
            *token = installation.label_token().await?;
        }
        let fields = json!({ "name": name, "color": "f9a825", "description": meaning });
        self.write(Method::POST, &repo, "labels", fields)
            .await?
            .accepted::<Value>()
            .map(drop)
    }

    /// Our latest comment or review in a list whose marker starts so. Anyone can copy a marker, so the author counts too.
    async fn marked(
        &self,
        repo: &Repository,
        path: &str,
        start: &str,
    ) -> Result<Option<FoundComment>> {
        let us = self.own_id().await?;
        let ours = |post: &FoundComment| {
            post.user.as_ref().is_some_and(|user| user.id == Some(us))
                && marker_of(post.body.as_deref().unwrap_or_default()).starts_with(start)
        };
        Ok(self
            .api
            .list(self.url(repo, path))
            .await?
            .into_iter()
            .rfind(ours))
    }

    async fn write(
        &self,
        method: Method,
        repo: &Repository,
        path: &str,
        fields: Value,
    ) -> Result<Reply> {
        let call = Call {
            method: &method,
            body: Some(&fields),
            etag: None,
        };
        let api = match (&self.installation, &repo.remote) {
            (Some(_), Remote::Http { token, .. }) => {
                self.api.with(Credential::Fixed(token.clone()))
            }
            _ => self.api.clone(),
        };
        api.write(
            call,
            self.url(repo, path),
            &by_id(repo, path),
            self.write_interval,
        )
        .await
    }
}

fn state(passing: bool) -> &'static str {
    if passing { "success" } else { "failure" }
}

fn pull_receipt(pull: FoundPull) -> Receipt {
    let made = format!(
        "pull request {}",
        pull.html_url.unwrap_or(format!("#{}", pull.number))
    );
    Receipt {
        pull_request: Some(pull.number),
        ..Receipt::of(made)
    }
}

fn post_receipt(what: &str, post: FoundComment) -> Receipt {
    Receipt::of(format!("{what} {}", post.html_url.unwrap_or_default()))
}

fn status_receipt(commit: &Sha, passing: bool) -> Receipt {
    Receipt::of(format!(
        "status {STATUS_CONTEXT} of {commit:.10}: {}",
        state(passing)
    ))
}

fn closed_receipt(number: u64) -> Receipt {
    Receipt::of(format!("closed #{number}"))
}
