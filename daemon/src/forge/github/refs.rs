//! Reads branches and tags from GitHub's API. That takes one round trip, where git takes three.
//!
//! Any doubt about an answer gives `None`, and the caller then asks git.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::ids::Sha,
    forge::{repository::Repository, rest::client::Client},
    git::NamedRef,
};

#[derive(Deserialize)]
struct FoundRef {
    r#ref: String,
    object: FoundObject,
}

#[derive(Deserialize)]
struct FoundObject {
    sha: Sha,
    r#type: Option<String>,
}

/// Returns the commit at the tip of a branch.
pub async fn tip(client: &Client, repo: &Repository, branch: &str) -> Option<Sha> {
    let url = client.repo_url(repo, &format!("git/ref/heads/{branch}"));
    let found: FoundRef = client.get(url).await.ok()?.json().ok()?;

    (found.r#ref == format!("refs/heads/{branch}")).then_some(found.object.sha)
}

/// Lists the tags, and the branches whose names start with `stem`.
pub async fn list(client: &Client, repo: &Repository, stem: &str) -> Option<Vec<NamedRef>> {
    let branches = format!("heads/{stem}");
    let (tags, branches) = tokio::join!(
        starting_with(client, repo, "tags"),
        starting_with(client, repo, &branches)
    );

    let named = |found: FoundRef| {
        Some(NamedRef {
            name: found.r#ref,
            object: found.object.sha,
            is_annotated: found.object.r#type? == "tag",
        })
    };
    tags?.into_iter().chain(branches?).map(named).collect()
}

async fn starting_with(client: &Client, repo: &Repository, start: &str) -> Option<Vec<FoundRef>> {
    let url = client.repo_url(repo, &format!("git/matching-refs/{start}"));
    let reply = client.get_cut_down(url, drop_links).await.ok()?;

    let is_whole = reply.header("link").is_none();
    reply.json().ok().filter(|_| is_whole)
}

fn drop_links(refs: &mut Value) {
    for found in refs.as_array_mut().into_iter().flatten() {
        if let Some(fields) = found.as_object_mut() {
            fields.retain(|name, _| name == "ref" || name == "object");
        }
    }
}
