//! GitHub and GitHub Enterprise Server.

mod api;
mod app;
mod feedback;
mod issues;
mod limits;
mod pages;
mod pulls;
mod writes;

use std::{sync::Arc, time::Duration};

pub use api::Api;
use api::Credential;
use app::Installation;
use async_trait::async_trait;
use http::StatusCode;
pub(super) use issues::FoundComment;
use serde::Deserialize;
use url::Url;

use super::{Error, Forge, Ledger, Repository, Result, Tracker};
use crate::{
    config::{
        GitHubApi, Identity, is_protected_url, {self},
    },
    domain::{
        facts::Person,
        ids::{ForgeId, JobId, Sha},
        plan::{Action, Receipt},
    },
    git::{PrivateGitDir, Remote},
};

pub struct GitHub {
    pub(super) api: Api,
    installation: Option<Arc<Installation>>,
    /// As the config has it.
    name: String,
    write_interval: Duration,
    submodules: Vec<Self>,
}

/// Replies are read into structs of our own, since real ones lack fields that the schema requires.
#[derive(Default, Deserialize)]
pub(super) struct User {
    id: Option<i64>,
    login: Option<String>,
    r#type: Option<String>,
}

/// What a deleted account made passes to `ghost`.
pub(super) fn person(user: Option<User>) -> Person {
    user?
        .login
        .filter(|login| !login.eq_ignore_ascii_case("ghost"))
}

/// How the address of `path` ends after the repository is renamed.
fn by_id(repo: &Repository, path: &str) -> String {
    format!("/repositories/{}/{path}", repo.id.unwrap_or_default())
}

impl GitHub {
    pub fn new(
        api: &Api,
        settings: &GitHubApi,
        repo: &config::Repo,
        ledger: &Arc<dyn Ledger>,
    ) -> Self {
        let connect = |name: &String, needs| {
            let installation = match &settings.identity {
                Identity::App { id, private_key } => Some(Arc::new(Installation::new(
                    api.clone(),
                    *id,
                    private_key.clone(),
                    name.clone(),
                    needs,
                    ledger.clone(),
                ))),
                Identity::Token(_) => None,
            };
            let api = installation.clone().map_or(api.clone(), |installation| {
                api.with(Credential::Reader(installation))
            });
            Self {
                api,
                installation,
                name: name.clone(),
                write_interval: settings.write_interval,
                submodules: Vec::new(),
            }
        };
        let submodules = repo
            .workflow
            .submodules
            .iter()
            .map(|name| connect(name, [("contents", "read")].into()))
            .collect();
        Self {
            submodules,
            ..connect(&repo.name, app::needs(&repo.workflow))
        }
    }

    fn installations(&self) -> impl Iterator<Item = &Arc<Installation>> {
        self.submodules
            .iter()
            .chain([self])
            .filter_map(|each| each.installation.as_ref())
    }

    async fn own_id(&self) -> Result<i64> {
        if let Some(installation) = &self.installation {
            return installation.bot_id(&self.api).await;
        }
        let us: User = self.api.get(self.api.url("user")).await?.json()?;
        us.id
            .ok_or_else(|| Error::unavailable("the forge does not say whose token this is"))
    }

    pub(super) fn url(&self, repo: &Repository, path: &str) -> Url {
        self.api.url(&format!("repos/{}/{path}", repo.name))
    }
}

#[async_trait]
impl Forge for GitHub {
    fn id(&self) -> ForgeId {
        ForgeId::of_server(&self.api.dialect.to_string(), &self.api.host())
    }

    async fn describe(&self) -> Result<Repository> {
        #[derive(Deserialize)]
        struct Found {
            id: u64,
            full_name: String,
            clone_url: String,
            default_branch: Option<String>,
            archived: Option<bool>,
            private: Option<bool>,
            /// At Gitea: it is not private itself, but its owner is.
            internal: Option<bool>,
            #[serde(default)]
            owner: serde_json::Value,
            #[serde(default)]
            permissions: serde_json::Value,
        }

        let reply = self
            .api
            .get(self.api.url(&format!("repos/{}", self.name)))
            .await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Err(Error::Unusable(format!(
                "{} has no such repository, or the token cannot see it. Check the name and the token's access",
                self.api.dialect
            )));
        }
        let found: Found = reply.json()?;
        let hosts = [self.api.host(), self.api.host().trim_start_matches("api.")];
        let ours = |url: &Url| {
            is_protected_url(url) && url.host_str().is_some_and(|host| hosts.contains(&host))
        };
        let url = found.clone_url.parse().ok().filter(ours).ok_or_else(|| {
            Error::Unusable(
                "its clone_url is on another host or not https, where the token must not go".into(),
            )
        })?;
        let read_only = if found.archived == Some(true) {
            Some("the repository is archived. Unarchive it, or take it out of the config")
        } else if let Some(installation) = &self.installation {
            installation.lacks_permissions().await?.then_some("the App cannot write. Give it write access to contents, issues, pull requests and, for reviews, commit statuses. `revise_on_failed_check` reads checks and statuses")
        } else {
            (found.permissions["push"] == false)
                .then_some("the token's account cannot push. Give it write access")
        };
        Ok(Repository {
            identity: self.id().repository(found.id),
            id: Some(found.id),
            name: found.full_name,
            default_branch: Some(found.default_branch.ok_or_else(Error::empty)?),
            read_only,
            public: found.private == Some(false)
                && found.internal != Some(true)
                && found.owner["visibility"]
                    .as_str()
                    .is_none_or(|seen_by| seen_by == "public"),
            remote: Remote::Http {
                url,
                token: self.api.token().await?,
            },
        })
    }

    async fn submodule(&self, name: &str) -> Result<Repository> {
        let found = self.submodules.iter().find(|each| each.name == name);
        found
            .ok_or_else(|| Error::Unusable("it is not in `submodules`".into()))?
            .describe()
            .await
    }

    async fn tip(&self, repo: &Repository, branch: &str) -> Option<Sha> {
        let reply = self
            .api
            .get(self.url(repo, &format!("git/ref/heads/{branch}")))
            .await
            .ok()?;
        let found = reply
            .json::<serde_json::Value>()
            .ok()
            .filter(|found| found["ref"] == format!("refs/heads/{branch}"))?;
        found["object"]["sha"].as_str()?.to_owned().try_into().ok()
    }

    fn tracker(&self) -> Option<&dyn Tracker> {
        Some(self)
    }

    async fn find(&self, repo: &Repository, action: &Action) -> Result<Option<Receipt>> {
        self.find_write(repo, action).await
    }

    async fn apply(
        &self,
        repo: &Repository,
        action: &Action,
        objects: &PrivateGitDir,
    ) -> Result<Receipt> {
        self.make_write(repo, action, objects).await
    }

    async fn authorize(
        &self,
        repo: &mut Repository,
        job: JobId,
        actions: &[Action],
        on_a_pull: bool,
    ) -> Result<()> {
        if let (Some(installation), Remote::Http { token, .. }) =
            (&self.installation, &mut repo.remote)
        {
            // In a task of its own, so that a token is on record even if the publisher is stopped meanwhile.
            let (installation, actions) = (installation.clone(), actions.to_vec());
            let minting =
                tokio::spawn(
                    async move { installation.write_token(job, &actions, on_a_pull).await },
                );
            *token = minting
                .await
                .map_err(|error| Error::unavailable(error.to_string()))??;
        }
        Ok(())
    }

    async fn revoke(&self, job: Option<JobId>) -> Result<()> {
        futures_util::future::join_all(
            self.installations()
                .map(|installation| installation.revoke(job)),
        )
        .await
        .into_iter()
        .collect()
    }

    fn minted(&self) -> Vec<secrecy::SecretString> {
        self.installations()
            .flat_map(|installation| installation.recent().clone())
            .collect()
    }

    fn rate_limit_remaining(&self) -> Option<u64> {
        self.api.limits().remaining
    }
}
