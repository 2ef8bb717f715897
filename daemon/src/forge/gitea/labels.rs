//! Finds labels and labelled issues on Gitea, where an organisation has labels of its own.

use serde::Deserialize;
use serde_json::Value;

use super::teams::belongs_to_an_organisation;
use crate::{
    domain::facts::Issue,
    forge::{
        error::Result,
        repository::Repository,
        rest::{
            client::Client,
            issues::{self, FoundIssue},
            paging::{Layout, list, try_list},
        },
    },
};

/// Lists the names of the repository's labels, and of its organisation's if the token may.
pub async fn usable(client: &Client, repo: &Repository) -> Result<Vec<String>> {
    let mut names = issues::labels(client, repo).await?;

    // This is refused if the owner is a person, or if the token lacks `read:organization`.
    let url = client.account.url(&format!("orgs/{}/labels", repo.owner()));
    let shared = try_list(client, url, Layout::Plain).await?;
    names.extend(issues::label_names(&shared.unwrap_or_default()));
    Ok(names)
}

/// Lists the open issues that have the repository's or the organisation's label of this name.
///
/// A repository's own list knows only the repository's labels. The search knows both kinds, but it
/// answers with all of the organisation's issues if no label has the name.
pub async fn labelled(client: &Client, repo: &Repository, label: &str) -> Result<Vec<Issue>> {
    if belongs_to_an_organisation(client, repo).await? {
        let names = usable(client, repo).await?;
        if names.iter().any(|name| name == label) {
            return search(client, repo, label).await;
        }
    }
    issues::labelled(client, repo, label).await
}

/// An issue in any of an organisation's repositories.
#[derive(Deserialize)]
struct Hit {
    #[serde(flatten)]
    issue: FoundIssue,
    repository: Value,
}

async fn search(client: &Client, repo: &Repository, label: &str) -> Result<Vec<Issue>> {
    let mut url = client.account.url("repos/issues/search");
    url.query_pairs_mut().extend_pairs([
        ("owner", repo.owner()),
        ("type", "issues"),
        ("state", "open"),
        ("labels", label),
    ]);
    let hits: Vec<Hit> = list(client, url).await?;

    let ours = hits
        .into_iter()
        .filter(|hit| hit.repository["id"].as_u64() == repo.id)
        .map(|hit| hit.issue);
    Ok(issues::open_with_label(ours.collect(), label))
}
