//! Makes the requests that `cordon init` needs, to the forge and to the model's server.

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use http::{Request, header};
use secrecy::SecretString;
use serde_json::Value;
use url::Url;

use super::offline::with_forge;
use crate::{
    config::{Api, Repo},
    domain::{facts::same_label, job::Kind},
    gateway::list_models,
    os::outbound,
};

/// Returns true if a site answers as Gitea or Forgejo does. No credential is sent.
///
/// `site` must end with a slash.
pub async fn is_gitea(site: &Url) -> bool {
    let request = Request::get(format!("{site}api/v1/version"))
        .header(header::USER_AGENT, outbound::USER_AGENT);
    let Ok((_status, body)) = outbound::fetch(request).await else {
        return false;
    };
    serde_json::from_slice::<Value>(&body).is_ok_and(|reply| reply["version"].is_string())
}

/// Returns the names of the models that the server at `root` offers, newest first.
pub async fn offered_models(
    api: Api,
    root: &str,
    key: Option<SecretString>,
) -> Result<Vec<String>> {
    let (status, reply) = list_models(api, root, key.as_ref()).await?;
    ensure!(status.is_success(), "it answered {status}");

    let reply: Value = serde_json::from_slice(&reply)?;
    let mut models: Vec<_> = reply["data"].as_array().into_iter().flatten().collect();
    models.sort_by_key(|model| Reverse(model["created"].as_i64()));
    Ok(models
        .into_iter()
        .filter_map(|model| Some(model["id"].as_str()?.into()))
        .collect())
}

/// Creates the labels that ask Cordon for work, and returns the names of those that it created.
///
/// `agree` gets the names that the repository lacks. Nothing is created unless it returns true.
pub async fn create_labels(
    repo: &Repo,
    agree: impl FnOnce(&[&str]) -> Result<bool>,
) -> Result<Vec<&str>> {
    with_forge(repo, async |forge| {
        let repository = forge.describe().await?;
        let Some(tracker) = forge.tracker() else {
            return Ok(Vec::new());
        };

        let existing = tracker.labels(&repository).await?;
        let mut missing = repo.workflow.labels().to_vec();
        missing.retain(|(_, label)| !existing.iter().any(|name| same_label(name, label)));
        let names: Vec<_> = missing.iter().map(|(_, label)| *label).collect();
        if names.is_empty() || !agree(&names)? {
            return Ok(Vec::new());
        }

        for (kind, label) in missing {
            let meaning = if kind == Kind::Fix {
                "Asks Cordon for a pull request"
            } else {
                "Asks Cordon for an analysis"
            };
            tracker.create_label(&repository, label, meaning).await?;
        }
        Ok(names)
    })
    .await
}
