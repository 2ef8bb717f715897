//! Reads who did what to an issue from Gitea's timeline.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::facts::{Edit, History, Labelling, same_label},
    forge::{
        error::Result,
        repository::Repository,
        rest::{
            client::Client,
            issues::{self, label_name},
            paging::{Layout, required, try_list},
            people::{User, person},
        },
    },
};

/// The body of a label's entry if the label was applied, and not removed.
const APPLIED: &str = "1";

/// Returns who last applied a label and when, or `None` if the label was last removed.
pub async fn labelling(
    client: &Client,
    repo: &Repository,
    number: u64,
    label: &str,
) -> Result<Option<Labelling>> {
    let latest = entries(client, repo, number)
        .await?
        .into_iter()
        .filter(|entry| entry.is_about_label(label))
        .max_by_key(|entry| entry.id);

    match latest {
        Some(entry) if entry.body.as_deref() == Some(APPLIED) => Ok(Some(Labelling {
            id: entry.id,
            by: person(entry.user),
            at: entry.created_at,
        })),
        _ => Ok(None),
    }
}

/// Returns an issue's comments and the edits of its title. Gitea records no edit of the body.
pub async fn history(client: &Client, repo: &Repository, number: u64) -> Result<History> {
    let (entries, comments) = tokio::try_join!(
        entries(client, repo, number),
        issues::discussion(client, repo, number)
    )?;
    let renames = entries
        .into_iter()
        .filter(|entry| entry.r#type == "change_title")
        .map(|entry| Edit {
            by: person(entry.user),
            at: entry.created_at,
        });

    // An edit of the body leaves no trace but the issue's time, so that time is read last.
    let issue = issues::get(client, repo, number).await?;

    Ok(History {
        edits: renames.collect(),
        edits_complete: false,
        changed_at: issue.and_then(|issue| issue.updated_at),
        comments,
    })
}

/// Returns when an issue was last reopened, if it ever was.
pub async fn reopened(
    client: &Client,
    repo: &Repository,
    number: u64,
) -> Result<Option<Timestamp>> {
    let entries = entries(client, repo, number).await?;
    let reopenings = entries.iter().filter(|entry| entry.r#type == "reopen");

    Ok(reopenings.map(|entry| entry.created_at).max())
}

/// Returns the ids of the reviews of a pull request that a person has dismissed.
pub async fn dismissed_reviews(
    client: &Client,
    repo: &Repository,
    number: u64,
) -> Result<HashSet<u64>> {
    let entries = entries(client, repo, number).await?;
    let dismissals = entries
        .iter()
        .filter(|entry| entry.r#type == "dismiss_review");

    Ok(dismissals.filter_map(|entry| entry.review_id).collect())
}

#[derive(Deserialize)]
struct Entry {
    id: u64,
    r#type: String,
    user: Option<User>,
    #[serde(default)]
    label: Value,
    body: Option<String>,
    review_id: Option<u64>,
    created_at: Timestamp,
}

impl Entry {
    fn is_about_label(&self, label: &str) -> bool {
        let name = label_name(&self.label);
        self.r#type == "label" && name.is_some_and(|name| same_label(name, label))
    }
}

async fn entries(client: &Client, repo: &Repository, number: u64) -> Result<Vec<Entry>> {
    let url = client.repo_url(repo, &format!("issues/{number}/timeline"));
    required(try_list(client, url, Layout::WithGaps).await?)
}

#[cfg(test)]
mod tests {
    use http::Response;
    use serde_json::json;

    use super::*;
    use crate::forge::{
        gitea::open_account,
        rest::test_server::{repository, serve},
    };

    /// Counts what is read of a timeline that has one entry on each of `pages`, and no others.
    async fn entries_read(pages: &'static [u64]) -> usize {
        let client = serve(open_account, move |request| {
            let query = request.uri().query().unwrap();
            let page = query.split_once("page=");
            let page: u64 = page.map_or(1, |(_, number)| number.parse().unwrap());

            let entry = json!({
                "id": page,
                "type": "comment",
                "created_at": "2020-01-01T00:00:00Z",
            });
            let listed = pages.contains(&page).then_some([entry]);
            Response::new(json!(listed).to_string())
        });
        let read = entries(&client.await, &repository(), 1).await;
        read.unwrap().len()
    }

    #[tokio::test]
    async fn a_timeline_ends_at_the_second_empty_page_in_a_row() {
        assert_eq!(entries_read(&[1, 3, 5]).await, 3);
        assert_eq!(entries_read(&[1, 4]).await, 1);
    }
}
