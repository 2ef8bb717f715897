//! Each write to GitHub, and how to find it again.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    GitHub, User,
    api::{Call, Reply},
    by_id,
    issues::FoundComment,
};
use crate::{
    domain::plan::{Action, Receipt},
    forge::{Repository, Result, Tracker, branch},
    git::Scratch,
};

#[derive(Deserialize)]
struct FoundPull {
    number: u64,
    html_url: Option<String>,
    #[serde(default)]
    head: Value,
}

impl GitHub {
    pub(super) async fn find_write(&self, repo: &Repository, action: &Action) -> Result<Option<Receipt>> {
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
                Ok(self.api.list(url).await?.into_iter().find(ours).map(pull_receipt))
            }
            Action::Comment { number, body } => {
                let us: User = self.api.get(self.api.url("user")).await?.json()?;
                let marker = body.lines().next_back();
                // Anyone can copy a marker.
                let ours = |comment: &FoundComment| {
                    comment.user.as_ref().is_some_and(|user| user.id.is_some() && user.id == us.id)
                        && comment.body.as_deref().and_then(|body| body.trim_end().lines().next_back())
                            == marker
                };
                Ok(self.comments(repo, *number).await?.into_iter().find(ours).map(comment_receipt))
            }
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
        objects: &Scratch,
    ) -> Result<Receipt> {
        match action {
            Action::Push { branch, commit, .. } => branch::create(repo, branch, commit, objects).await,
            Action::OpenPullRequest { head, base, title, body } => {
                let fields = json!({ "head": head, "base": base, "title": title, "body": body });
                self.write(Method::POST, repo, "pulls", fields).await?.json().map(pull_receipt)
            }
            Action::Comment { number, body } => {
                let path = format!("issues/{number}/comments");
                self.write(Method::POST, repo, &path, json!({ "body": body }))
                    .await?
                    .json()
                    .map(comment_receipt)
            }
            Action::CloseIssue { number } => {
                let fields = json!({ "state": "closed", "state_reason": "completed" });
                self.write(Method::PATCH, repo, &format!("issues/{number}"), fields)
                    .await?
                    .json::<Value>()?;
                Ok(closed_receipt(*number))
            }
        }
    }

    async fn write(&self, method: Method, repo: &Repository, path: &str, fields: Value) -> Result<Reply> {
        let call = Call { method: &method, body: Some(&fields), etag: None };
        self.api.write(call, self.url(repo, path), &by_id(repo, path), self.write_interval).await
    }
}

fn pull_receipt(pull: FoundPull) -> Receipt {
    let made = format!("pull request {}", pull.html_url.unwrap_or(format!("#{}", pull.number)));
    Receipt { made, pull_request: Some(pull.number) }
}

fn comment_receipt(comment: FoundComment) -> Receipt {
    Receipt { made: format!("comment {}", comment.html_url.unwrap_or_default()), pull_request: None }
}

fn closed_receipt(number: u64) -> Receipt {
    Receipt { made: format!("closed #{number}"), pull_request: None }
}
