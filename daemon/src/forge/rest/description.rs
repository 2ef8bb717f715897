//! Asks a forge to describe a repository.

use http::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::client::Client;
use crate::{
    config::is_protected_url,
    forge::{
        error::{Error, Result},
        repository::Repository,
    },
    git::Remote,
};

/// A forge's description of a repository, with a clone address that the token may be sent to.
pub struct Description {
    found: FoundRepository,
    clone_url: Url,
}

#[derive(Deserialize)]
struct FoundRepository {
    id: u64,
    full_name: String,
    clone_url: String,
    default_branch: Option<String>,
    archived: Option<bool>,
    private: Option<bool>,
    /// The repository is not private itself, but its owner is. Not every forge has this.
    internal: Option<bool>,
    #[serde(default)]
    owner: Value,
    #[serde(default)]
    permissions: Value,
}

impl Description {
    /// Reads the description of the repository that has, or once had, this name.
    pub async fn fetch(client: &Client, name: &str) -> Result<Self> {
        let account = &client.account;

        let url = account.url(&format!("repos/{name}"));
        let reply = client.get_cut_down(url, drop_links).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Err(Error::Unusable(format!(
                "{} has no such repository, or the token cannot see it. \
                 Check the name and the token's access",
                account.conventions.name
            )));
        }
        let found: FoundRepository = reply.json()?;

        match found.clone_url.parse() {
            Ok(clone_url) if may_get_the_token(&clone_url, account.host()) => {
                Ok(Self { found, clone_url })
            }
            _ => Err(Error::Unusable(
                "the repository's clone_url is on another host or not https, \
                 where the token must not go. Check `api_url`"
                    .into(),
            )),
        }
    }

    /// Returns whether the repository is archived, so that nobody can write to it.
    pub fn is_archived(&self) -> bool {
        self.found.archived == Some(true)
    }

    /// Returns a message if the description shows that the token's account cannot write.
    pub fn read_only_reason(&self) -> Option<&'static str> {
        if self.is_archived() {
            Some("the repository is archived. Unarchive it, or take it out of the config")
        } else if self.found.permissions["push"] == false {
            Some("the token's account cannot push. Give it write access")
        } else {
            None
        }
    }

    /// Returns the repository, with a remote that carries the client's token.
    pub async fn into_repository(
        self,
        client: &Client,
        read_only: Option<&'static str>,
    ) -> Result<Repository> {
        let public = self.is_public();
        let Self { found, clone_url } = self;
        if found.default_branch.is_none() {
            return Err(Error::empty_repository());
        }

        Ok(Repository {
            identity: client.account.repository_identity(found.id),
            id: Some(found.id),
            name: found.full_name,
            default_branch: found.default_branch,
            read_only,
            public,
            remote: Remote::Http {
                url: clone_url,
                token: client.token().await?,
            },
        })
    }

    fn is_public(&self) -> bool {
        let owner_visibility = self.found.owner["visibility"].as_str();
        let owner_is_public = owner_visibility.is_none_or(|visibility| visibility == "public");

        self.found.private == Some(false) && self.found.internal != Some(true) && owner_is_public
    }
}

/// Most of a description is links to the API, and a fork's has two more whole descriptions.
fn drop_links(description: &mut Value) {
    if let Some(fields) = description.as_object_mut() {
        fields.retain(|name, _| {
            let is_a_link = name.ends_with("_url") && name != "clone_url";
            !is_a_link && name != "parent" && name != "source"
        });
        fields.values_mut().for_each(drop_links);
    }
}

/// Returns whether an address is protected, and is on the API's host, with or without `api.`.
fn may_get_the_token(url: &Url, api_host: &str) -> bool {
    let web_host = api_host.trim_start_matches("api.");
    let is_the_forge = url.host_str() == Some(api_host) || url.host_str() == Some(web_host);

    is_the_forge && is_protected_url(url)
}
