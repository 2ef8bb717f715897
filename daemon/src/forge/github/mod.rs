//! GitHub and GitHub Enterprise Server.

mod api;
mod issues;
mod limits;
mod pages;
mod pulls;
mod writes;

use std::{sync::Arc, time::Duration};

pub use api::Api;
use async_trait::async_trait;
use http::StatusCode;
use serde::Deserialize;
use url::Url;

use super::{Error, Forge, Repository, Result, Tracker};
use crate::{
    config::is_protected_url,
    domain::{
        facts::Person,
        plan::{Action, Receipt},
    },
    git::{Remote, Scratch},
};

pub struct GitHub {
    api: Arc<Api>,
    /// As the config has it.
    name: String,
    write_interval: Duration,
}

/// Replies are read into structs of our own, since real ones lack fields that the schema requires.
#[derive(Deserialize)]
struct User {
    id: Option<u64>,
    login: Option<String>,
}

/// What a deleted account made passes to `ghost`.
fn person(user: Option<User>) -> Person {
    user?.login.filter(|login| login != "ghost")
}

/// How the address of `path` ends after the repository is renamed.
fn by_id(repo: &Repository, path: &str) -> String {
    format!("/repositories/{}/{path}", repo.id.unwrap_or_default())
}

impl GitHub {
    pub fn new(api: Arc<Api>, name: String, write_interval: Duration) -> Self {
        Self { api, name, write_interval }
    }

    fn url(&self, repo: &Repository, path: &str) -> Url {
        self.api.url(&format!("repos/{}/{path}", repo.name))
    }
}

#[async_trait]
impl Forge for GitHub {
    async fn describe(&self) -> Result<Repository> {
        #[derive(Deserialize)]
        struct Found {
            id: u64,
            full_name: String,
            clone_url: String,
            default_branch: Option<String>,
            archived: Option<bool>,
            #[serde(default)]
            permissions: serde_json::Value,
        }

        let reply = self.api.get(self.api.url(&format!("repos/{}", self.name))).await?;
        if reply.status == StatusCode::NOT_FOUND {
            let cause = "GitHub has no such repository, or the token cannot see it. Check the name and the token's access";
            return Err(Error::Unusable(cause.into()));
        }
        let found: Found = reply.json()?;
        let hosts = [self.api.host(), self.api.host().trim_start_matches("api.")];
        let ours =
            |url: &Url| is_protected_url(url) && url.host_str().is_some_and(|host| hosts.contains(&host));
        let url = found.clone_url.parse().ok().filter(ours).ok_or_else(|| {
            Error::Unusable(
                "its clone_url is on another host or not https, where the token must not go".into(),
            )
        })?;
        let read_only = if found.archived == Some(true) {
            Some("the repository is archived. Unarchive it, or take it out of the config")
        } else {
            (found.permissions["push"] == false)
                .then_some("the token's account cannot push. Give it write access")
        };
        Ok(Repository {
            identity: format!("github:{}/{}", self.api.host(), found.id),
            id: Some(found.id),
            name: found.full_name,
            default_branch: Some(found.default_branch.ok_or_else(Error::empty)?),
            read_only,
            remote: Remote::Http { url, token: self.api.token().await? },
        })
    }

    fn tracker(&self) -> Option<&dyn Tracker> {
        Some(self)
    }

    async fn find(&self, repo: &Repository, action: &Action) -> Result<Option<Receipt>> {
        self.find_write(repo, action).await
    }

    async fn apply(&self, repo: &Repository, action: &Action, objects: &Scratch) -> Result<Receipt> {
        self.make_write(repo, action, objects).await
    }

    fn rate_limit_remaining(&self) -> Option<u64> {
        self.api.limits().remaining
    }
}
