//! What `cordon init` asks of the forge and of the model's server.

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use http::{Request, header};
use secrecy::SecretString;
use serde_json::Value;
use url::Url;

use super::offline::at_the_forge;
use crate::{
    config::{Api, Repo},
    domain::{facts::same_label, job::Kind},
    gateway::list_models,
    os::outbound,
};

/// It sends no credential. `site` ends with a slash.
pub async fn is_gitea(site: &Url) -> bool {
    let request = Request::get(format!("{site}api/v1/version"))
        .header(header::USER_AGENT, outbound::USER_AGENT);
    let reply = outbound::fetch(request)
        .await
        .ok()
        .and_then(|(_, body)| serde_json::from_slice::<Value>(&body).ok());
    reply.is_some_and(|reply| reply["version"].is_string())
}

/// Newest first.
pub async fn offered_models(api: Api, url: &Url, key: Option<SecretString>) -> Result<Vec<String>> {
    let (status, reply) = list_models(api, url, key.as_ref()).await?;
    ensure!(status.is_success(), "it answered {status}");
    let reply: Value = serde_json::from_slice(&reply)?;
    let mut models: Vec<_> = reply["data"].as_array().into_iter().flatten().collect();
    models.sort_by_key(|model| Reverse(model["created"].as_i64()));
    Ok(models
        .into_iter()
        .filter_map(|model| Some(model["id"].as_str()?.into()))
        .collect())
}

/// Makes the labels that ask for work and that the repository lacks, if somebody will `agree` to those. Returns them.
pub async fn create_labels(
    repo: &Repo,
    agree: impl FnOnce(&[&str]) -> Result<bool>,
) -> Result<Vec<&str>> {
    at_the_forge(repo, async |forge| {
        let (repository, Some(tracker)) = (forge.describe().await?, forge.tracker()) else {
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
