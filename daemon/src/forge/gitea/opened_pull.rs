//! Finds the pull request of a branch on Gitea, whose list cannot be filtered by branch.

use crate::forge::{
    error::Result,
    repository::Repository,
    rest::{
        client::{Client, path_segment},
        writes::OpenedPull,
    },
};

const PAGE_SIZE: usize = 50;
/// How many pages of the newest pull requests are looked through.
const RECENT_PAGES: usize = 4;

/// Returns the pull request from the branch `head`, which was opened against `base`.
///
/// The number of requests does not grow with the number of pull requests.
pub async fn find(
    client: &Client,
    repo: &Repository,
    head: &str,
    base: &str,
) -> Result<Option<OpenedPull>> {
    // Asking by name finds the oldest of several, and misses one whose base has been changed.
    match among_the_newest(client, repo, head).await? {
        Some(pull) => Ok(Some(pull)),
        None => by_name(client, repo, head, base).await,
    }
}

async fn among_the_newest(
    client: &Client,
    repo: &Repository,
    head: &str,
) -> Result<Option<OpenedPull>> {
    for page in 1..=RECENT_PAGES {
        let mut url = client.repo_url(repo, "pulls");
        url.set_query(Some(&format!("state=all&limit={PAGE_SIZE}&page={page}")));
        let reply = client.get(url).await?;
        // The repository has turned pull requests off.
        if reply.is_missing() {
            break;
        }

        let pulls: Option<Vec<OpenedPull>> = reply.json()?;
        let pulls = pulls.unwrap_or_default();
        if pulls.is_empty() {
            break;
        }
        if let Some(pull) = pulls.into_iter().find(|pull| pull.is_from(repo, head)) {
            return Ok(Some(pull));
        }
    }
    Ok(None)
}

async fn by_name(
    client: &Client,
    repo: &Repository,
    head: &str,
    base: &str,
) -> Result<Option<OpenedPull>> {
    let path = format!("pulls/{}/{}", path_segment(base), path_segment(head));
    let reply = client.get(client.repo_url(repo, &path)).await?;
    if reply.is_missing() {
        return Ok(None);
    }

    let pull: OpenedPull = reply.json()?;
    Ok(pull.is_from(repo, head).then_some(pull))
}
