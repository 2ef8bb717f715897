//! Reads who did what to an issue from GitHub's list of events.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::facts::{Edit, Labelling, same_label},
    forge::{
        error::Result,
        repository::Repository,
        rest::{
            client::Client,
            issues::label_name,
            paging::list,
            people::{User, person},
        },
    },
};

/// Returns who last applied a label and when, or `None` if GitHub does not show that yet.
pub async fn labelling(
    client: &Client,
    repo: &Repository,
    number: u64,
    label: &str,
) -> Result<Option<Labelling>> {
    let latest = events(client, repo, number)
        .await?
        .into_iter()
        .filter(|event| event.is_about_label(label))
        .max_by_key(|event| (event.created_at, event.id));

    Ok(latest.and_then(Event::into_labelling))
}

/// Lists the changes to an issue's title.
pub async fn title_edits(client: &Client, repo: &Repository, number: u64) -> Result<Vec<Edit>> {
    let events = events(client, repo, number).await?;
    let renames = events.into_iter().filter(|event| event.is("renamed"));

    // A missing time counts as the latest, which gives a stranger no benefit of the doubt.
    let edits = renames.map(|event| Edit {
        by: person(event.actor),
        at: event.created_at.unwrap_or(Timestamp::MAX),
    });
    Ok(edits.collect())
}

/// Returns when an issue was last reopened, if it ever was.
pub async fn reopened(
    client: &Client,
    repo: &Repository,
    number: u64,
) -> Result<Option<Timestamp>> {
    let events = events(client, repo, number).await?;
    let reopenings = events.iter().filter(|event| event.is("reopened"));

    Ok(reopenings.filter_map(|event| event.created_at).max())
}

#[derive(Deserialize)]
struct Event {
    id: Option<u64>,
    #[serde(rename = "event")]
    kind: Option<String>,
    actor: Option<User>,
    #[serde(default)]
    label: Value,
    created_at: Option<Timestamp>,
}

impl Event {
    fn is(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }

    fn is_about_label(&self, label: &str) -> bool {
        label_name(&self.label).is_some_and(|name| same_label(name, label))
    }

    fn into_labelling(self) -> Option<Labelling> {
        // If the latest event is "unlabeled", the one that applied the label again is yet to show.
        if !self.is("labeled") {
            return None;
        }

        Some(Labelling {
            id: self.id?,
            by: person(self.actor),
            at: self.created_at?,
        })
    }
}

async fn events(client: &Client, repo: &Repository, number: u64) -> Result<Vec<Event>> {
    let path = format!("issues/{number}/events");
    list(&client.within(repo, &path), client.repo_url(repo, &path)).await
}
